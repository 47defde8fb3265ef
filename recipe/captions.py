"""The base ESIM: a student of the public labels, then of a teacher who answers where the student is weakest."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import model
from model.scoring.scorer import Scorer
from recipe.corpus import Corpus, Pair, write_pairs
from recipe.new_pairs import look_alikes, plain_cases, variations
from recipe.selection import Quota, for_teacher
from recipe.wordnet import WordNet
from recipe.workshop import Workshop

TEACHER = "cross-encoder/nli-deberta-v3-xsmall"


class Round(NamedTuple):
    new_pairs: Callable[[list[Pair], Scorer, random.Random], list[Pair]]
    quotas: dict[str, Quota]
    epochs: int
    learning_rate: float


def make_base_esim(work: Workshop, corpus: Corpus, wordnet: WordNet, start: str, dev: Path) -> str:
    """Gives the name of the finished bundle, which keeps the encoder of `start`."""
    rounds = [
        Round(
            lambda gold, encoder, rng: variations(gold, wordnet, encoder, rng),
            {
                "captions": Quota(searched=0.6, doubtful=0.2, disputed=0.12),
                "prose": Quota(unselected=0.21, searched=0.42, doubtful=0.13, disputed=0.17),
            },
            epochs=4,
            learning_rate=2e-3,
        ),
        Round(
            look_alikes,
            {
                "captions": Quota(searched=3, doubtful=0.815, disputed=0.2),
                "prose": Quota(disputed=0.12),
            },
            epochs=4,
            learning_rate=1.5e-3,
        ),
    ]
    plain = work.pairs("plain.parquet", lambda: plain_cases(corpus, random.Random(0)))
    student = "student0"
    work.train(student, ["gold"], start, objectives="labels", epochs=2, learning_rate=2e-3, dev=dev)
    for number, lesson in enumerate(rounds, 1):
        questions, answers, rest = f"questions{number}.parquet", f"answers{number}", f"undisputed{number}"
        if not (work / questions).exists():
            asked = _ask(lesson, corpus, work / student, work / rest, random.Random(number))
            write_pairs(asked, work / questions)
        work.label(answers, questions, model=work / student, nli_model=TEACHER, embeddings="none")
        work.train(
            f"student{number}",
            [rest, answers, plain],
            start=student,
            objectives="labels,teacher_scores=2",
            epochs=lesson.epochs,
            batch_size=128,
            learning_rate=lesson.learning_rate,
            set=["esim.dropout=0.1", "esim.classifier_dropout=0.1"],
            dev=dev,
        )
        student = f"student{number}"
    return student


def _ask(lesson: Round, corpus: Corpus, bundle: Path, rest: Path, rng: random.Random) -> list[Pair]:
    """The teacher's questions. The public pairs that are not among them are written to `rest`."""
    student, encoder = (model.load(bundle, embeddings=sides) for sides in ("none", "premise"))
    questions = []
    for domain, quota in lesson.quotas.items():
        gold = corpus.gold_of(domain)
        asked, not_asked = for_teacher(student, gold, corpus.allowed(lesson.new_pairs(gold, encoder, rng)), quota)
        write_pairs(not_asked, rest / f"{domain}.parquet")
        questions += asked
    return questions
