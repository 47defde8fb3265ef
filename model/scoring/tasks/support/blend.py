"""The probability that evidence supports a claim, from an entailment model's verdicts and the wording they share."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from model import metrics
from model.backends.bundle import LoadedBundle
from model.backends.heads import Gives
from model.backends.loading import Model
from model.backends.protocols import Outputs
from model.data.columns import fold
from model.data.text import Texts
from model.scoring.readability import why_no_verdict
from model.scoring.tasks.support.wording import Wording

# A weight for each of the `Verdicts`, then for each of the `Wording`, and last a constant.
# `make bench ARGS="support support_hub"` fits and validates them, and the growth.
BUNDLE_WEIGHTS = (
    *(0.21, 0.03, -0.06, -0.13),
    *(0.36, -0.2, 0.25, 0.01, -0.64, 0.03, -0.17, -0.32, -0.01, 0.4, -0.26, -0.57, -0.29, -1.3, -1.32),
    0.18,
)
HUB_WEIGHTS = (
    *(0.15, 0.03, -0.42, -0.12),
    *(0.34, -0.2, 0.07, 0.26, -0.4, -0.16, -0.1, -0.39, -0.15, 0.5, -0.29, -0.7, -0.15, -1.22, -1.42),
    0.04,
)
GROWTH = 1.15
# Whatever a model makes of the rest, a claim with one of these faults of wording has at most these log-odds.
_MOST_LOG_ODDS = {"changed_figure": -2, "empty_switch": -1}

# Stands in where no model can say.
_USUAL_CONTRADICTION = 0.1
_WITHOUT_SOURCES = 0.001
# A row that states nothing invents nothing. But nothing bears it out either, so it ranks below a sound answer.
NO_CLAIM = 0.6


class Verdicts(NamedTuple):
    """Each has a value for each claim."""

    entailed_by_all: np.ndarray
    entailed_by_best: np.ndarray
    contradicted_by_all: np.ndarray
    contradicted_by_best: np.ndarray


@dataclass(frozen=True)
class Questions(Texts):
    """A question has three texts: all the evidence, the claim, and the evidence's best sentence."""

    wording: np.ndarray
    has_sources: np.ndarray

    def take(self, rows: np.ndarray) -> "Questions":
        return Questions(self.sentences, self.sides[:, rows], self.wording[rows], self.has_sources[rows])


@dataclass(frozen=True)
class Blend:
    model: Model
    bundle: LoadedBundle | None
    """Its ESIM is cheap enough to give a second opinion on every claim."""

    @property
    def weights(self) -> tuple[float, ...]:
        return BUNDLE_WEIGHTS if self.model.bundle else HUB_WEIGHTS

    def read(self, questions: Any) -> Outputs:
        features, answers = self.features(questions)
        supported = chance_alone(features, np.array(self.weights))
        supported[~questions.has_sources] = _WITHOUT_SOURCES
        return answers._replace(values=np.stack([supported, 1 - supported], axis=1))

    def features(self, questions: Questions) -> tuple[np.ndarray, Outputs]:
        """Also gives the model's own answers, from all the evidence."""
        with_all = Texts(questions.sentences, questions.sides[[0, 1]])
        with_best = Texts(questions.sentences, questions.sides[[2, 1]])
        answers = self.model.read(with_all)
        entailed_by_all = _chance(self.model, answers, "entailment")
        contradicted_by_all = _chance(self.model, answers, "contradiction")
        entailed_by_best = entailed_by_all.copy()
        contradicted_by_best = np.full(len(questions), _USUAL_CONTRADICTION)

        if self.bundle and "entailment" in self.bundle.config.classes:
            esim = Model.in_bundle(self.bundle, Gives.CLASSES)
            readable = why_no_verdict(esim, questions) == ""
            by_best = esim.read(with_best.take(readable))
            entailed_by_best[readable] = _chance(esim, by_best, "entailment")
            contradicted_by_best[readable] = _chance(esim, by_best, "contradiction")
            if not self.model.bundle:
                contradicted_by_all[readable] = _chance(esim, esim.read(with_all.take(readable)), "contradiction")

        verdicts = Verdicts(
            _log_odds(entailed_by_all),
            _log_odds(entailed_by_best),
            contradicted_by_all,
            _log_odds(contradicted_by_best),
        )
        return np.column_stack([*verdicts, questions.wording, np.ones(len(questions))]), answers


def chance_alone(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Gives the probability that each claim is supported, were it its answer's only one."""
    log_odds = (features * weights).sum(axis=1)
    for fault, most in _MOST_LOG_ODDS.items():
        has_fault = features[:, len(Verdicts._fields) + Wording._fields.index(fault)] > 0
        log_odds[has_fault] = log_odds[has_fault].clip(max=most)
    return metrics.sigmoid(log_odds)


def in_company(alone: np.ndarray, owners: np.ndarray, growth: float = GROWTH) -> np.ndarray:
    """Gives each claim's probability, given the others of its answer.

    Slight doubts about twenty claims would add up to a rejection. So each doubt is raised to a power that grows with
    the number of claims that are about as doubtful. One that stands out from the rest stays nearly as it is.
    """
    order = np.lexsort((-alone, owners))
    doubts, rows = (1 - alone[order]).clip(1e-6), owners[order]
    firsts, ends = np.searchsorted(rows, rows), np.searchsorted(rows, rows, side="right")
    sums = np.cumsum(doubts**2) - doubts**2
    # A claim that is less doubtful counts by the square of the two doubts' ratio, and any other in full.
    peers = (sums - sums[firsts]) / doubts**2 + ends - np.arange(len(rows))
    shrunk = doubts ** (1 + growth * np.log(peers.clip(1)))
    return 1 - shrunk[np.argsort(order)]


def all_supported(chances: np.ndarray, owners: np.ndarray, rows: int, without_claims: float = NO_CLAIM) -> np.ndarray:
    """A row is supported if all its claims are."""
    supported = np.ones(rows)
    np.multiply.at(supported, owners, chances)
    return np.where(np.bincount(owners, minlength=rows) > 0, supported, without_claims)


def _chance(model: Model, answers: Outputs, name: str) -> np.ndarray:
    """Gives the probability of a class, or 0 if the model has no such class."""
    is_wanted = [fold(own) == name for own in model.head.classes]
    return answers.values[:, is_wanted].sum(axis=1, dtype=np.float64)


def _log_odds(chance: np.ndarray) -> np.ndarray:
    bounded = chance.clip(1e-3, 1 - 1e-3)
    return np.log(bounded / (1 - bounded))
