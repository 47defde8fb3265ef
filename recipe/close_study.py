"""The embedded ESIM: the general one, after a close study of how the teacher reads."""

import random
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

import model
from model.bundle.config import NLI_CLASSES
from model.bundle.files import CONFIG_FILE, Bundle, Weights, read_bundle, write_bundle
from model.data.labels import class_indices
from model.runtime.esim import FastEsim
from recipe.calibration import calibration
from recipe.corpus import Corpus, Pair, half_by_premise, read_pairs
from recipe.cut_pairs import Cutter
from recipe.imitation import Term, imitate
from recipe.new_pairs import look_alikes
from recipe.readings import COMPONENTS, DEPTHS, Readings, stored_readings, student_tokens, write_axes, write_readings
from recipe.rule_pairs import among_others, by_rule
from recipe.selection import Quota, for_teacher, most_doubtful
from recipe.workshop import Workshop

_MULTINLI = "mnli_train", "mnli_extra_train"
_OTHER_PROSE = "wanli_train", "newprotocols_train", "semiauto_wiki_train", "fm2_train"
_LONGEST_WORDS = 90
_CUTS_TRIED, _CUTS_KEPT, _PASSAGES = 4, 240_000, 48_000
_CAPTION_QUOTA = Quota(disputed=0.3)
_TWINS_SEARCHED, _TWINS_KEPT, _TWINS_READ = 320_000, 160_000, 120_000
# The first term is mostly general text. The others win back what that costs on captions.
_STEPS, _DROPOUTS = (4250, 5350, 1900), (0.16, 0.11, 0.08)
_PACES = (1.0, 0.557), (0.557, 0.0), (0.2, 0.0)
# A student's logits are about this many times its calibrated ones, and this far apart where the teacher is sure.
_SHARPNESS, _SURE = 1.75, 6.0


class CloseStudy:
    """Keeps the word vectors, the sizes and the encoder of `general`."""

    def __init__(self, work: Workshop, corpus: Corpus, base: str, general: str) -> None:
        self._work, self._corpus = work, corpus
        self._base, self._start = (read_bundle(str(work / name)).unpack() for name in (base, general))
        self._student, self._encoder = (model.load(work / general, embeddings=sides) for sides in ("none", "premise"))
        self._multinli, self._other_prose = self._shuffled(_MULTINLI), self._shuffled(_OTHER_PROSE)

    def run(self) -> str:
        """Gives the name of the finished bundle."""
        if not (self._work / "studied" / CONFIG_FILE).exists():
            esim = imitate(self._start.esim, *self._syllabus(), self._work / "imitation.pt", self._accuracies)
            write_bundle(replace(self._start, esim=esim), str(self._work / "studied"))
        write_bundle(self._calibrated(read_bundle(str(self._work / "studied")).unpack()), str(self._work / "finished"))
        return "finished"

    def _calibrated(self, bundle: Bundle) -> Bundle:
        shift, temperature = calibration([self._judged(bundle.esim, pairs) for pairs in self._dev.values()])
        config = replace(bundle.config, temperature=temperature)
        return replace(bundle, config=config, esim=bundle.esim | {"logits/bias": bundle.esim["logits/bias"] + shift})

    def _syllabus(self) -> tuple[Readings, list[Term]]:
        write_axes(self._multinli, self._work / "axes.safetensors")
        prose, captions = self._multinli + self._other_prose, self._corpus.gold_of("captions")
        disputed, undisputed = for_teacher(self._student, captions, [], _CAPTION_QUOTA)
        twins = read_pairs(self._work / self._work.pairs("twins.parquet", lambda: self._doubtful_twins(captions)))
        ruled = self._corpus.allowed(by_rule(prose, captions, 2, random.Random(0)))
        # With the share of each source that is in an epoch, by term.
        sources = [
            ((1.0, 1.0, 1.0), self._read("multinli", lambda: self._multinli)),
            ((0.4, 0.25, 0.25), self._read("prose", lambda: self._other_prose)),
            ((0.6, 0.4, 0.4), self._read("cut", self._doubtful_cuts)),
            ((0.9, 1.0, 1.0), self._read("captions", lambda: disputed)),
            ((0.4, 0.8, 0.8), [self._remembered(undisputed, self._base)]),
            ((0.0, 0.6, 0.0), [self._remembered(twins, self._base, self._start)]),
            ((0.2, 0.15, 0.15), [self._labelled(ruled)]),
            ((0.1, 0.1, 0.1), [self._labelled(among_others(prose, _PASSAGES, random.Random(0)))]),
            ((0.0, 0.0, 1.0), self._read("twins", lambda: random.Random(0).sample(twins, _TWINS_READ))),
        ]
        shares = np.concatenate([np.tile(own, (len(file.labels), 1)) for own, files in sources for file in files])
        columns = zip(*(file for _, files in sources for file in files), strict=True)
        return Readings(*map(np.concatenate, columns)), list(map(Term, _STEPS, shares.T, _DROPOUTS, _PACES))

    def _shuffled(self, names: tuple[str, ...]) -> list[Pair]:
        pairs = [pair for name in names for pair in self._corpus.read(name) if pair.words <= _LONGEST_WORDS]
        return random.Random(0).sample(pairs, len(pairs))

    def _doubtful_cuts(self) -> list[Pair]:
        new = Cutter(self._start, random.Random(0)).new_pairs(self._multinli, _CUTS_TRIED)
        doubtful = most_doubtful(self._student, self._corpus.allowed(new), _CUTS_KEPT)
        return random.Random(0).sample(doubtful, len(doubtful))

    def _doubtful_twins(self, captions: list[Pair]) -> list[Pair]:
        new = look_alikes(captions, self._encoder, random.Random(0))[:_TWINS_SEARCHED]
        return most_doubtful(self._student, self._corpus.allowed(new), _TWINS_KEPT)

    def _read(self, name: str, questions: Callable[[], list[Pair]]) -> list[Readings]:
        work = self._work
        asked = read_pairs(work / work.pairs(f"{name}_to_read.parquet", questions))
        write_readings(asked, work / "axes.safetensors", work / f"{name}_readings")
        return stored_readings(work / f"{name}_readings")

    def _labelled(self, pairs: list[Pair]) -> Readings:
        """Pairs that the teacher does not read, with logits that are sure of their labels."""
        ids, labels = student_tokens(self._start, pairs), _labels(pairs)
        states = np.zeros((len(ids.values), len(DEPTHS), COMPONENTS), np.int8)
        logits = np.float32(_SURE) * (labels[:, None] == np.arange(len(NLI_CLASSES)))
        return Readings(ids.values, ids.lengths.reshape(-1, 2), states, logits, labels)

    def _remembered(self, captions: list[Pair], *earlier: Bundle) -> Readings:
        """Earlier bundles' own logits carry over what the teacher taught them about captions."""
        logits = [self._judged(bundle.esim, captions)[0] / bundle.config.temperature for bundle in earlier]
        return self._labelled(captions)._replace(logits=_SHARPNESS * np.mean(logits, axis=0))

    @cached_property
    def _dev(self) -> dict[str, list[Pair]]:
        matched, snli = (
            read_pairs(self._corpus.folder / f"{name}.parquet") for name in ("mnli_dev_matched", "snli_dev")
        )
        return {"the choosing half": half_by_premise(matched, 0), "SNLI dev": snli}

    def _accuracies(self, esim: Weights) -> str:
        judged = {name: self._judged(esim, pairs) for name, pairs in self._dev.items()}
        return ", ".join(f"{name} {(z.argmax(axis=1) == labels).mean():.2%}" for name, (z, labels) in judged.items())

    def _judged(self, esim: Weights, pairs: list[Pair]) -> tuple[np.ndarray, np.ndarray]:
        """Logits and labels."""
        network, sides = FastEsim(self._start.config.esim, esim, int8=False), np.arange(2 * len(pairs)).reshape(-1, 2)
        return network.logits(student_tokens(self._start, pairs), *sides.T), _labels(pairs)


def _labels(pairs: list[Pair]) -> np.ndarray:
    return class_indices([pair.label for pair in pairs], NLI_CLASSES)
