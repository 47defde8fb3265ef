"""The public training text, with every sentence of a dev or test file taken out."""

import random
import re
import zlib
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from model import storage
from recipe.wordnet import WordNet

# How many of each file's distinct sentences the encoder's teacher sees. Captions are many and alike.
SENTENCES_PER_SOURCE = {
    "snli": 55_000,
    "mnli": 50_000,
    "cad": 2_000,
    "wanli": 20_000,
    "newprotocols": 30_000,
    "semiauto_wiki": 22_000,
}
WORDNET_SENTENCES_PER_OTHER = 0.39
DOMAINS = {"captions": ["snli", "cad"], "prose": ["mnli", "wanli", "newprotocols", "semiauto_wiki"]}
MORE_PROSE = ["mnli_extra_train", "fm2_train"]
UNLABELLED = ["generated_unlabelled", "wikisplit_unlabelled", "creak_unlabelled"]
HELD_OUT = ["snli_dev", "snli_test", "mnli_dev_matched", "stsb_dev", "stsb_test"]
FILES = [
    f"{name}.parquet"
    for name in (*HELD_OUT, *(f"{source}_train" for source in SENTENCES_PER_SOURCE), *MORE_PROSE, *UNLABELLED)
]


class Pair(NamedTuple):
    premise: str
    hypothesis: str
    label: str | None = None

    @property
    def words(self) -> int:
        return len(f"{self.premise} {self.hypothesis}".split())


class Corpus:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._held_out = {
            _letters(sentence)
            for path in [*folder.glob("*_dev*.parquet"), *folder.glob("*_test.parquet")]
            for row in pq.read_table(path).to_pylist()
            for text in filter(None, map(row.get, ("premise", "hypothesis", "text")))
            for sentence in (text, *re.split(r"(?<=[.!?])\s+|\n", text))
        }
        self.gold = {name: self.read(f"{name}_train") for name in SENTENCES_PER_SOURCE}

    def read(self, name: str) -> list[Pair]:
        return self.allowed(read_pairs(self.folder / f"{name}.parquet"))

    def gold_of(self, domain: str) -> list[Pair]:
        return [pair for name in DOMAINS[domain] for pair in self.gold[name]]

    def allowed(self, pairs: list[Pair]) -> list[Pair]:
        return [pair for pair in pairs if self._is_free(pair.premise) and self._is_free(pair.hypothesis)]

    def varied_sentences(self, wordnet: WordNet, rng: random.Random) -> list[Pair]:
        """Sentences for the encoder's teacher, two to a row because the pipeline reads pairs."""
        chosen = []
        for name, count in SENTENCES_PER_SOURCE.items():
            distinct = sorted({text for pair in self.gold[name] for text in pair[:2] if text})
            chosen += rng.sample(distinct, min(count, len(distinct)))
        definitions = list(filter(self._is_free, wordnet.sentences()))
        chosen += rng.sample(definitions, int(WORDNET_SENTENCES_PER_OTHER * len(chosen)))
        rng.shuffle(chosen)
        return [Pair(*two) for two in zip(chosen[::2], chosen[1::2], strict=False)]

    def _is_free(self, text: str) -> bool:
        letters = _letters(text)
        return bool(letters) and letters not in self._held_out


def write_pairs(pairs: list[Pair], path: Path) -> None:
    """The file appears whole or not at all, so that its presence can mark a step as done."""
    schema = pa.schema(dict.fromkeys(Pair._fields, pa.string()))
    table = pa.Table.from_pylist([pair._asdict() for pair in pairs], schema)
    with storage.at(str(path)).create(str(path)) as stream:
        pq.write_table(table, stream)


def read_pairs(path: Path) -> list[Pair]:
    return [Pair(*map(row.get, Pair._fields)) for row in pq.read_table(path).to_pylist()]


def half_by_premise(pairs: list[Pair], half: int) -> list[Pair]:
    """Half 0 of MultiNLI matched chooses and calibrates. Half 1 is only reported."""
    return [pair for pair in pairs if zlib.crc32(pair.premise.encode()) % 2 == half]


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text.lower())
