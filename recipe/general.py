"""The general ESIM: the base one, taught general text without forgetting captions."""

import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import model
from model.bundle.files import read_bundle, write_bundle
from recipe.captions import TEACHER
from recipe.corpus import MORE_PROSE, Corpus, Pair, half_by_premise, read_pairs, write_pairs
from recipe.new_pairs import look_alikes, variations
from recipe.rule_pairs import among_others, by_rule
from recipe.selection import Quota, for_teacher, most_doubtful
from recipe.wordnet import WordNet
from recipe.workshop import Workshop

_UNLABELLED = {"generated_unlabelled": 36_000, "wikisplit_unlabelled": 5_000, "creak_unlabelled": 4_000}
_PROSE_QUOTA = Quota(searched=2, doubtful=0.55, disputed=0.33)
_CAPTION_QUOTA = Quota(searched=1.5, doubtful=0.3, disputed=0.17)
_PASSAGES = 24_000
_LONGEST_WORDS = 70
# Going back towards the base costs little on general text, and regains much on captions.
_BASE_SHARE = 0.3


class Lesson(NamedTuple):
    number: int
    by_rule: float
    """As a share of the usual number of such pairs."""
    dropout: float
    flags: dict[str, object]


_FIRST = Lesson(1, 1.0, 0.15, {"epochs": 2, "batch_size": 128, "learning_rate": 2e-3, "weight_decay": 0.05})
_SECOND = Lesson(2, 0.35, 0.07, {"epochs": 2, "batch_size": 128, "learning_rate": 9e-4, "weight_decay": 0.01})
_THIRD = Lesson(3, 0.35, 0.07, {"epochs": 3, "batch_size": 256, "learning_rate": 1e-3, "weight_decay": 0.05})


class Course:
    """Its lessons keep the word vectors and the encoder of `base`."""

    def __init__(self, work: Workshop, corpus: Corpus, wordnet: WordNet, base: str) -> None:
        self._work, self._corpus, self._wordnet, self._base = work, corpus, wordnet, base
        self._captions = corpus.gold_of("captions")
        prose = [*corpus.gold_of("prose"), *(pair for name in MORE_PROSE for pair in corpus.read(name))]
        self._prose = [pair for pair in prose if pair.words <= _LONGEST_WORDS]

    def run(self) -> str:
        """Gives the name of the finished bundle."""
        prose = self._work.pairs("prose.parquet", lambda: self._prose)
        with ThreadPoolExecutor(1) as beside:
            teaching = beside.submit(self._taught, "general", self._doubtful_unlabelled)
            first = self._learn(_FIRST, self._base, [prose, self._some_captions(1, 90_000)])
            unlabelled = teaching.result()
        start = _drawn_back(self._work, first, self._base)
        second = self._learn(_SECOND, start, [prose, self._some_captions(2, 180_000), unlabelled])
        weaknesses = [
            self._taught("prose", partial(self._weaknesses, second, "prose")),
            self._taught("captions", partial(self._weaknesses, second, "captions")),
        ]
        undisputed = "undisputed_prose.parquet", self._remembered("remembered3", "undisputed_captions.parquet")
        passages = self._work.pairs("passages.parquet", lambda: among_others(self._prose, _PASSAGES, random.Random(0)))
        return self._learn(_THIRD, second, [*undisputed, *weaknesses, unlabelled, passages])

    def _learn(self, lesson: Lesson, start: str, sources: list[str]) -> str:
        work, name, matched = self._work, f"general{lesson.number}", self._corpus.folder / "mnli_dev_matched.parquet"
        made = work.pairs(
            f"by_rule{lesson.number}.parquet",
            lambda: self._corpus.allowed(
                by_rule(self._prose, self._captions, lesson.by_rule, random.Random(lesson.number))
            ),
        )
        work.train(
            name,
            [sources[0], made, *sources[1:]],
            start,
            objectives="labels,teacher_scores=2",
            set=[f"esim.dropout={lesson.dropout}", f"esim.classifier_dropout={lesson.dropout}"],
            seed=lesson.number - 1,
            dev=work / work.pairs("choosing.parquet", lambda: half_by_premise(read_pairs(matched), 0)),
            **lesson.flags,
        )
        return name

    def _taught(self, name: str, questions: Callable[[], list[Pair]]) -> str:
        asked = self._work.pairs(f"{name}_questions.parquet", questions)
        self._work.label(f"{name}_answers", asked, nli_model=TEACHER, embeddings="none")
        return f"{name}_answers"

    def _some_captions(self, number: int, count: int) -> str:
        chosen = self._work.pairs(
            f"captions{number}.parquet", lambda: random.Random(number).sample(self._captions, count)
        )
        return self._remembered(f"remembered{number}", chosen)

    def _remembered(self, name: str, captions: str) -> str:
        """The base's own scores on captions carry over what its teacher taught it there."""
        self._work.label(name, captions, model=self._work / self._base, embeddings="none", precision="float32")
        return name

    def _doubtful_unlabelled(self) -> list[Pair]:
        student = model.load(self._work / self._base, embeddings="none")
        return [
            pair
            for name, count in _UNLABELLED.items()
            for pair in most_doubtful(student, self._corpus.read(name), count)
        ]

    def _weaknesses(self, bundle: str, domain: str) -> list[Pair]:
        """Public pairs whose label the student disputes, and new ones that it is unsure of. The rest is written."""
        student, encoder = (model.load(self._work / bundle, embeddings=sides) for sides in ("none", "premise"))
        rng = random.Random(0)
        if domain == "prose":
            gold, new, quota = self._prose, variations(self._prose, self._wordnet, encoder, rng), _PROSE_QUOTA
        else:
            gold, new, quota = self._captions, look_alikes(self._captions, encoder, rng), _CAPTION_QUOTA
        asked, rest = for_teacher(student, gold, self._corpus.allowed(new), quota)
        write_pairs(rest, self._work / f"undisputed_{domain}.parquet")
        return asked


def _drawn_back(work: Workshop, student: str, base: str) -> str:
    own, earlier = (read_bundle(str(work / name)).unpack() for name in (student, base))
    mean = {name: value + _BASE_SHARE * (earlier.esim[name] - value) for name, value in own.esim.items()}
    write_bundle(replace(own, esim=mean), str(work / f"{student}_drawn_back"))
    return f"{student}_drawn_back"
