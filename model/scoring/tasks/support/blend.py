"""The probability that evidence supports a claim, from an entailment model's verdicts and the wording they share."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from model.backends.bundle import BundleBackend
from model.backends.protocols import Classifier, Verdicts
from model.data.columns import fold
from model.data.labels import SUPPORT
from model.data.text import Texts
from model.scoring.tasks.support.evidence import terms

# A weight for each column of `Blend.features`. `make bench ARGS="support support_hub"` fits and validates them.
BUNDLE_WEIGHTS = (0.18, 0.11, -0.24, -0.1, 0.46, -0.31, -0.03)
HUB_WEIGHTS = (0.15, 0.13, -0.43, -0.13, 0.53, -0.28, 0.03)

_TELLING = "entailment", "contradiction"
# Stands in where no model can say.
_USUAL_CONTRADICTION = 0.1
_NEGATION = re.compile(r"\b(?:not?|never|without|cannot)\b|n['’]t\b", re.IGNORECASE)


@dataclass(frozen=True)
class Blend:
    """A question is the evidence, the claim, and the evidence's best sentence."""

    model: Classifier
    bundle: BundleBackend | None
    """Its ESIM is cheap enough to give a second opinion on every claim."""
    classes: tuple[str, ...] = SUPPORT

    @property
    def weights(self) -> tuple[float, ...]:
        return BUNDLE_WEIGHTS if self.model is self.bundle else HUB_WEIGHTS

    def classify(self, questions: Texts) -> Verdicts:
        features, verdicts = self.features(questions)
        supported = 1 / (1 + np.exp(-(features * self.weights).sum(axis=1)))
        return verdicts._replace(probabilities=np.stack([supported, 1 - supported], axis=1))

    def features(self, questions: Texts) -> tuple[np.ndarray, Verdicts]:
        """Entailment and contradiction, each by all the evidence and by its best sentence; copying; denial; and 1."""
        whole, best = (Texts(questions.sentences, questions.sides[[side, 1]]) for side in (0, 2))
        verdicts = self.model.classify(whole)
        entailed, contradicted = (np.tile(_chance(self.model, verdicts, name), (2, 1)) for name in _TELLING)
        contradicted[1] = _USUAL_CONTRADICTION
        if (esim := self.bundle) and "entailment" in esim.classes:
            readable = ~esim.foreign(questions)
            by_best = esim.classify(best.take(readable))
            entailed[1, readable], contradicted[1, readable] = (_chance(esim, by_best, name) for name in _TELLING)
            if esim is not self.model:
                contradicted[0, readable] = _chance(esim, esim.classify(whole.take(readable)), "contradiction")
        texts = questions.strings(0), questions.strings(1)
        # The last few shared word pairs count most: a sentence that is copied whole is supported.
        copying = -np.log(1.05 - np.array(list(map(shared_pairs, *texts))))
        by_models = *_log_odds(entailed), contradicted[0], _log_odds(contradicted[1])
        return np.column_stack([*by_models, copying, list(map(_denies, *texts)), np.ones(len(questions))]), verdicts


def _chance(model: Classifier, verdicts: Verdicts, name: str) -> np.ndarray:
    """0 if the model has no such class."""
    return verdicts.probabilities[:, [fold(own) == name for own in model.classes]].sum(axis=1, dtype=np.float64)


def _log_odds(chance: np.ndarray) -> np.ndarray:
    bounded = chance.clip(1e-3, 1 - 1e-3)
    return np.log(bounded / (1 - bounded))


def _denies(evidence: str, claim: str) -> bool:
    """Whether only the claim has a negation."""
    return bool(_NEGATION.search(claim)) and not _NEGATION.search(evidence)


def shared_pairs(evidence: str, claim: str) -> float:
    """The share of the claim's pairs of neighbouring words that the evidence has too."""
    have, need = terms(evidence), terms(claim)
    wanted = set(pairwise(need))
    return len(wanted.intersection(pairwise(have))) / len(wanted) if wanted else float(bool(set(need) & set(have)))
