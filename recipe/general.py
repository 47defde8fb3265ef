"""The embedded ESIM: the base one, taught general text without forgetting captions."""

import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import model
from model.bundle.files import read_bundle, write_bundle
from recipe.captions import TEACHER
from recipe.corpus import MORE_PROSE, Corpus, Pair, half_by_premise, read_pairs, write_pairs
from recipe.rule_pairs import Edits, unrelated
from recipe.selection import most_doubtful
from recipe.workshop import Workshop

_QUESTIONS = {"generated_unlabelled": 36_000, "wikisplit_unlabelled": 5_000, "creak_unlabelled": 4_000}
_UNRELATED, _SWAPS, _NUMBERS, _NAMES = 14_000, 12_000, 4_000, 4_000
_KEPT_TWINS = 0.6
_LONGEST_WORDS = 70
# Going back towards the base costs little on general text, and regains much on captions.
_BASE_SHARE = 0.3


class Lesson(NamedTuple):
    number: int
    captions: int
    by_rule: float
    """As a share of the counts above."""
    learning_rate: float
    weight_decay: float
    dropout: float


_LESSONS = Lesson(1, 90_000, 1.0, 2e-3, 0.05, 0.15), Lesson(2, 180_000, 0.35, 9e-4, 0.01, 0.07)


def make_general_esim(work: Workshop, corpus: Corpus, base: str) -> str:
    """Gives the name of the finished bundle, which keeps the word vectors and the encoder of `base`."""
    captions, prose = corpus.gold_of("captions"), corpus.gold_of("prose")
    prose += [pair for name in MORE_PROSE for pair in corpus.read(name)]
    prose = [pair for pair in prose if len(f"{pair.premise} {pair.hypothesis}".split()) <= _LONGEST_WORDS]

    def made(name: str, make: Callable[[], list[Pair]]) -> str:
        if not (work / name).exists():
            write_pairs(make(), work / name)
        return name

    def doubtful() -> list[Pair]:
        student = model.load(work / base, embeddings="none")
        return [pair for name, count in _QUESTIONS.items() for pair in most_doubtful(student, corpus.read(name), count)]

    def teach() -> None:
        questions = made("general_questions.parquet", doubtful)
        work.label("general_answers", questions, nli_model=TEACHER, embeddings="none")

    def learn(lesson: Lesson, start: str, more: list[str]) -> str:
        number, matched = lesson.number, corpus.folder / "mnli_dev_matched.parquet"
        # The base's own scores on captions carry over what its teacher taught it there.
        chosen = made(f"captions{number}.parquet", lambda: random.Random(number).sample(captions, lesson.captions))
        work.label(f"remembered{number}", chosen, model=work / base, embeddings="none", precision="float32")
        by_rule = made(f"by_rule{number}.parquet", lambda: corpus.allowed(_by_rule(prose, captions, lesson)))
        work.train(
            f"general{number}",
            [made("prose.parquet", lambda: prose), by_rule, f"remembered{number}", *more],
            start,
            objectives="labels,teacher_scores=2",
            epochs=2,
            batch_size=128,
            learning_rate=lesson.learning_rate,
            weight_decay=lesson.weight_decay,
            set=[f"esim.dropout={lesson.dropout}", f"esim.classifier_dropout={lesson.dropout}"],
            seed=number - 1,
            dev=work / made("choosing.parquet", lambda: half_by_premise(read_pairs(matched), 0)),
        )
        return f"general{number}"

    with ThreadPoolExecutor(1) as beside:
        teaching = beside.submit(teach)
        first = learn(_LESSONS[0], base, [])
        teaching.result()
    return learn(_LESSONS[1], _drawn_back(work, first, base), ["general_answers"])


def _drawn_back(work: Workshop, student: str, base: str) -> str:
    own, earlier = (read_bundle(str(work / name)).unpack() for name in (student, base))
    mean = {name: value + _BASE_SHARE * (earlier.esim[name] - value) for name, value in own.esim.items()}
    write_bundle(replace(own, esim=mean), str(work / f"{student}_drawn_back"))
    return f"{student}_drawn_back"


def _by_rule(prose: list[Pair], captions: list[Pair], lesson: Lesson) -> list[Pair]:
    rng = random.Random(lesson.number)
    edits = Edits(prose + rng.sample(captions, len(captions) // 10), rng)

    def some(twins: Iterator[list[Pair]], count: int) -> list[Pair]:
        chosen = islice(twins, round(lesson.by_rule * count))
        return [pair for both in chosen for pair in both[: 1 + (rng.random() < _KEPT_TWINS)]]

    return [
        *unrelated(prose, round(lesson.by_rule * _UNRELATED), rng),
        *some(edits.swapped_roles(), _SWAPS),
        *some(edits.changed_numbers(), _NUMBERS),
        *some(edits.changed_names(), _NAMES),
    ]
