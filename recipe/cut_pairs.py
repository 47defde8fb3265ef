"""Public pairs with phrases cut out or a word exchanged. The teacher's answers show which words a label rests on."""

import random
import re

import numpy as np
from tokenizers import Tokenizer

from model.bundle.files import Bundle
from recipe.corpus import Pair

_OPENERS = (
    "about after and as at because before but by during for from if in of on or since so that to when where which "
    "while who with"
)
_BETWEEN_PHRASES = re.compile(rf"(?<=[,;:.?!]) | (?=(?:{'|'.join(_OPENERS.split())}) )")
_WORD = re.compile(r"\b[a-z]{3,}\b(?!')")
_FEWEST_WORDS, _NEIGHBOURS, _COMPARED_TOGETHER = 3, 8, 2000
_CROPPED, _SHORTENED, _EXCHANGED, _TURNED_ROUND = 0.75, 0.4, 0.6, 0.25


class Cutter:
    def __init__(self, bundle: Bundle, rng: random.Random) -> None:
        self._rng, self._neighbours = rng, _neighbours(bundle)

    def new_pairs(self, gold: list[Pair], tries: int) -> list[Pair]:
        """In random order, and none of them in `gold`."""
        new = {self._changed(pair) for pair in gold for _ in range(tries)} - {Pair(*pair[:2]) for pair in gold}
        return self._rng.sample(sorted(new), len(new))

    def _changed(self, pair: Pair) -> Pair:
        chance, sides = self._rng.random, [pair.premise, pair.hypothesis]
        if chance() < _CROPPED:
            sides[0] = self._cropped(pair.premise, pair.hypothesis)
        if chance() < _SHORTENED:
            sides[1] = self._shortened(pair.hypothesis)
        if chance() < _EXCHANGED:
            side = int(chance() < 2 / 3)
            sides[side] = self._exchanged(sides[side])
        return Pair(*reversed(sides)) if chance() < _TURNED_ROUND else Pair(*sides)

    def _cropped(self, premise: str, hypothesis: str) -> str:
        """Of a few random runs of phrases, the one that is most like the hypothesis."""
        phrases, wanted = _BETWEEN_PHRASES.split(premise), set(_WORD.findall(hypothesis.lower()))

        def likeness(text: str) -> float:
            own = set(_WORD.findall(text.lower()))
            return len(own & wanted) / (len(own | wanted) + 1)

        runs = [" ".join(phrases[slice(*sorted(self._rng.sample(range(len(phrases) + 1), 2)))]) for _ in range(3)]
        return max(filter(_is_long_enough, runs), key=likeness, default=premise)

    def _shortened(self, text: str) -> str:
        phrases = _BETWEEN_PHRASES.split(text)
        if len(phrases) == 1:
            phrases = text.split()
        del phrases[self._rng.randrange(len(phrases) > 1, len(phrases))]
        return shorter if _is_long_enough(shorter := " ".join(phrases)) else text

    def _exchanged(self, text: str) -> str:
        """Longer words more often, since they carry more of the meaning."""
        words = [word for word in _WORD.finditer(text) if word[0] in self._neighbours]
        if not words:
            return text
        (word,) = self._rng.choices(words, [len(word[0]) - 2.7 for word in words])
        return text[: word.start()] + self._rng.choice(self._neighbours[word[0]]) + text[word.end() :]


def _is_long_enough(text: str) -> bool:
    return len(text.split()) >= _FEWEST_WORDS


def _neighbours(bundle: Bundle) -> dict[str, list[str]]:
    """The words whose vectors are nearest, but for a word's own forms: synonyms, opposites and others of its kind."""
    ids = Tokenizer.from_str(bundle.tokenizer).get_vocab()
    words = sorted(filter(_WORD.fullmatch, ids))
    vectors = bundle.esim["embedding/table"][[ids[word] for word in words]]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    stems = np.unique([word[:4].rstrip("es") for word in words], return_inverse=True)[1]
    nearest = []
    for rows in np.array_split(np.arange(len(words)), len(words) // _COMPARED_TOGETHER + 1):
        distances = np.where(stems[rows, None] == stems, np.inf, -vectors[rows] @ vectors.T)
        nearest += np.sort(np.argpartition(distances, _NEIGHBOURS)[:, :_NEIGHBOURS]).tolist()
    return {word: [words[at] for at in own] for word, own in zip(words, nearest, strict=True)}
