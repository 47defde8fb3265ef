"""Makes pairs that the public data lacks, for a teacher to label, and plain cases that need no teacher."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from model.scoring.scorer import Scorer
from recipe.corpus import Corpus, Pair
from recipe.wordnet import WordNet

_NUMBERS = ["one", "two", "three", "four", "five", "six", "ten", "several", "many", "few", "all", "some", "no"]
_AUXILIARY = re.compile(r"\b(is|are|was|were|can|could|will|would|should|has|have|had|does|did|do)\b( not\b|n't\b)?")
_NEIGHBOURS, _SEARCHED_TOGETHER = 3, 8000
_SENTENCES_PER_PIVOT, _COMPARED_TOGETHER = 4000, 2000
_SAME_MEANING = 0.97
_LONGEST_WORDS = 45
_PLAIN_SHARE = 0.01


def plain_cases(corpus: Corpus, rng: random.Random) -> list[Pair]:
    """A sentence entails itself."""
    sentences = sorted({text for pairs in corpus.gold.values() for pair in pairs for text in pair[:2] if text})
    return [Pair(text, text, "entailment") for text in rng.sample(sentences, int(_PLAIN_SHARE * len(sentences)))]


def variations(gold: list[Pair], wordnet: WordNet, encoder: Scorer, rng: random.Random) -> list[Pair]:
    """Public pairs turned round, re-paired or edited, in random order."""
    new = {
        *(Pair(pair.hypothesis, pair.premise) for pair in rng.sample(gold, len(gold) // 4)),
        *_re_paired(gold, encoder, rng),
        *(edited for pair in gold for edited in _edits(pair, wordnet, rng)),
    }
    return _short_and_shuffled(new, gold, rng)


def look_alikes(gold: list[Pair], encoder: Scorer, rng: random.Random) -> list[Pair]:
    """Public pairs with one side replaced by a sentence of nearly the same meaning, so both read as people write."""
    premises = _nearest(sorted({pair.premise for pair in gold}), encoder, rng)
    hypotheses = _nearest(sorted({pair.hypothesis for pair in gold}), encoder, rng)
    new = {Pair(premise, pair.hypothesis) for pair in gold for premise in premises[pair.premise][:2]}
    new |= {Pair(pair.premise, rng.choice(others)) for pair in gold if (others := hypotheses[pair.hypothesis])}
    return _short_and_shuffled(new, gold, rng)


def _short_and_shuffled(new: set[Pair], gold: list[Pair], rng: random.Random) -> list[Pair]:
    new = new - {Pair(pair.premise, pair.hypothesis) for pair in gold}
    short = sorted(pair for pair in new if pair.words <= _LONGEST_WORDS)
    return rng.sample(short, len(short))


def _embed(sentences: list[str], encoder: Scorer) -> np.ndarray:
    column = encoder.score(sentences, ["it"] * len(sentences))["premise_embedding"].combine_chunks()
    return column.flatten().to_numpy().reshape(len(sentences), -1)


def _nearest(sentences: list[str], encoder: Scorer, rng: random.Random) -> dict[str, list[str]]:
    """A few others close to each sentence, searched for among those that share its closest pivot."""
    vectors = _embed(sentences, encoder)
    pivots = vectors[rng.sample(range(len(vectors)), len(vectors) // _SENTENCES_PER_PIVOT + 1)]
    cells = (vectors @ pivots.T).argmax(axis=1)
    nearest = {}
    for cell in np.unique(cells):
        rows = np.flatnonzero(cells == cell)
        for part in np.array_split(rows, len(rows) // _COMPARED_TOGETHER + 1):
            distances = -vectors[part] @ vectors[rows].T
            distances[distances < -_SAME_MEANING] = np.inf
            count = min(_NEIGHBOURS, len(rows))
            for row, to_all, closest in zip(part, distances, np.argpartition(distances, count - 1), strict=True):
                nearest[sentences[row]] = [sentences[rows[at]] for at in closest[:count] if to_all[at] < np.inf]
    return nearest


def _re_paired(gold: list[Pair], encoder: Scorer, rng: random.Random) -> Iterator[Pair]:
    """Each hypothesis with a premise that is close in meaning to its own, and with its own premise's others."""
    hypotheses = defaultdict(list)
    for pair in gold:
        hypotheses[pair.premise].append(pair.hypothesis)
    premises = rng.sample(sorted(hypotheses), len(hypotheses))
    vectors = _embed(premises, encoder)
    for rows in np.array_split(np.arange(len(premises)), len(premises) // _SEARCHED_TOGETHER + 1):
        nearest = rows[np.argpartition(-vectors[rows] @ vectors[rows].T, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]]
        for row, neighbours in zip(rows, nearest.tolist(), strict=True):
            own = hypotheses[premises[row]]
            yield from (Pair(premises[rng.choice(neighbours)], hypothesis) for hypothesis in own)
            if len(own) > 1:
                yield Pair(*rng.sample(own, 2))


def _edits(pair: Pair, wordnet: WordNet, rng: random.Random) -> Iterator[Pair]:
    """Small changes of meaning. Most start from an entailed pair, where one word can change the label."""
    if pair.label == "entailment" or rng.random() < 0.25:
        if swapped := _swap_word(pair.hypothesis, wordnet, rng):
            yield Pair(pair.premise, swapped)
        if rng.random() < 0.4 and (swapped := _swap_word(pair.premise, wordnet, rng)):
            yield Pair(swapped, pair.hypothesis)
    if rng.random() < 0.15:
        yield Pair(pair.premise, _AUXILIARY.sub(_toggle_negation, pair.hypothesis, count=1))
    if rng.random() < 0.15 and (swapped := _swap_word(pair.hypothesis, wordnet, rng)):
        yield Pair(pair.hypothesis, swapped)


def _swap_word(text: str, wordnet: WordNet, rng: random.Random) -> str | None:
    words = list(re.finditer(r"\w+", text))
    for word in rng.sample(words, len(words)):
        if other := _relative(word[0].lower(), wordnet, rng):
            return text[: word.start()] + other + text[word.end() :]
    return None


def _relative(word: str, wordnet: WordNet, rng: random.Random) -> str | None:
    if word.isdecimal():
        return str(int(word) + rng.randint(1, 20))
    if word in _NUMBERS:
        return rng.choice([number for number in _NUMBERS if number != word])
    groups = wordnet.relatives(word) if len(word) > 2 else []
    return rng.choice(rng.choice(groups)) if groups else None


def _toggle_negation(match: re.Match[str]) -> str:
    return match[1] if match[2] else f"{match[1]} not"
