"""Finds the few sentences of a source that bear on a claim."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model.scoring.tasks.support.splitting import sentences

MOST_WORDS = 120
# Only these are embedded, so a long source costs little more than reading it.
_CANDIDATES = 24
_COSINE_WEIGHT = 0.5
_STEM_LETTERS = 5
# Chinese and Japanese have no spaces, so each character counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|\d+(?:[.,]\d+)*|[^\W\d_\u3040-\u30ff\u3400-\u9fff]+")


class Place(NamedTuple):
    passage: int
    start: int
    end: int


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def stem(word: str) -> str:
    return word.replace(",", "") if word[0].isdigit() else word.removesuffix("s")[:_STEM_LETTERS]


class Passage:
    """Split and indexed once, however many rows have it."""

    def __init__(self, text: str) -> None:
        self.spans = sentences(text)
        self.texts = [text[start:end] for start, end in self.spans]
        self.lengths: list[int] = []
        self.holding: defaultdict[str, list[int]] = defaultdict(list)
        for at, sentence in enumerate(self.texts):
            own = words(sentence)
            self.lengths.append(max(len(own), len(sentence.split())))
            for term in set(map(stem, own)):
                self.holding[term].append(at)


class Candidates(NamedTuple):
    sentences: np.ndarray
    shares: np.ndarray
    """(term of the claim, candidate): the term's share of the claim's weight, where the sentence has it."""
    lengths: np.ndarray

    def choose(self, cosines: np.ndarray) -> list[int]:
        """Greedily, by the claim's rare words that are still uncovered and by meaning. The best comes first."""
        uncovered, meaning = self.shares.copy(), _COSINE_WEIGHT * cosines
        chosen: list[int] = []
        room, free = MOST_WORDS, np.ones(len(self.sentences), bool)
        while free.any():
            best = int(np.where(free, uncovered.sum(axis=0) + meaning, -np.inf).argmax())
            chosen.append(int(self.sentences[best]))
            uncovered[self.shares[:, best] > 0] = 0
            room -= self.lengths[best]
            free &= self.lengths <= room
            free[best] = False
        return chosen


class Source:
    """One row's passages, with their sentences numbered through."""

    def __init__(self, passages: Sequence[tuple[int, Passage]]) -> None:
        self._passages = [passage for _, passage in passages]
        self._firsts = np.cumsum([0, *(len(passage.spans) for passage in self._passages)])
        self.places = [Place(index, *span) for index, passage in passages for span in passage.spans]
        self.texts = [text for passage in self._passages for text in passage.texts]
        self._lengths = np.array([length for passage in self._passages for length in passage.lengths])

    def candidates(self, claim: str) -> Candidates:
        """The sentences that have most of the claim's words, each weighed by its rarity in the source."""
        terms = sorted(set(map(stem, words(claim))))
        has = np.zeros((len(terms), len(self.texts)), np.float32)
        for passage, first in zip(self._passages, self._firsts, strict=False):
            for row, term in enumerate(terms):
                if found := passage.holding.get(term):
                    has[row, first:][found] = 1
        rarity = np.log((len(self.texts) + 1) / (has.sum(axis=1, keepdims=True) + 0.5))
        shares = has * rarity / max(rarity.sum(), 1e-9)
        best = np.sort(np.argsort(-shares.sum(axis=0), kind="stable")[:_CANDIDATES])
        return Candidates(best, shares[:, best], self._lengths[best])
