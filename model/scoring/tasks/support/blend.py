"""The probability that evidence supports a claim, from an entailment model's verdict and the words they share."""

import re
from dataclasses import dataclass

import numpy as np

from model.backends.protocols import Classifier, Verdicts
from model.data.columns import fold
from model.data.labels import SUPPORT
from model.data.text import Texts
from model.scoring.tasks.support.evidence import stem, words

# A weight for each of `features`, and the intercept. `make bench ARGS=support_blend` fits and validates them.
BUNDLE_WEIGHTS = (0.3, 0.0, 1.0, 1.0, 1.0, -1.0, -2.0)
HUB_WEIGHTS = (0.3, 0.0, 1.0, 1.0, 1.0, -1.0, -2.0)
_NAME_OR_NUMBER = re.compile(r"(?<=\s)[A-Z]\w+|\d+(?:[.,]\d+)*")


@dataclass(frozen=True)
class Blend:
    model: Classifier
    weights: tuple[float, ...]
    classes: tuple[str, ...] = SUPPORT

    def classify(self, questions: Texts) -> Verdicts:
        verdicts = self.model.classify(questions)
        entailment = verdicts.probabilities[:, list(map(fold, self.model.classes)).index("entailment")]
        supported = 1 / (1 + np.exp(-(features(questions, entailment) * self.weights).sum(axis=1)))
        return verdicts._replace(probabilities=np.stack([supported, 1 - supported], axis=1))


def features(questions: Texts, entailment: np.ndarray) -> np.ndarray:
    bounded = entailment.astype(np.float64).clip(1e-3, 1 - 1e-3)
    shared = np.array(list(map(overlaps, questions.strings(0), questions.strings(1)))).reshape(len(questions), 5)
    return np.column_stack([np.log(bounded / (1 - bounded)), shared, np.ones(len(questions))])


def overlaps(evidence: str, claim: str) -> list[float]:
    have, need = ([stem(word) for word in words(text)] for text in (evidence, claim))
    shares: list[float] = []
    for size in (1, 2, 3):
        wanted, found = (set(zip(*(terms[at:] for at in range(size)), strict=False)) for terms in (need, have))
        shares.append(len(wanted & found) / len(wanted) if wanted else shares[-1] if shares else 0.0)
    missing = set(need) - set(have)
    specific = {stem(word) for found in _NAME_OR_NUMBER.findall(claim) for word in words(found)}
    return [np.log1p(len(missing)), *shares, float(bool(missing & specific))]
