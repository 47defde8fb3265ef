"""Chooses a cascade's threshold so that a given share of its labels are the strong model's.

The sample's questions are put to the strong model from the most confident down. The threshold goes just above the
first disagreement that a one-sided exact binomial test cannot afford. That is one test of an order statistic, so
looking at many thresholds costs no certainty, and the strong model never reads what would be escalated anyway.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

CERTAINTY = 0.95
_LEAST_SAMPLE = 400
# Samples in which this many disagreements are allowed. Beyond the second, the bound hardly tightens.
_FEWEST_ERRORS, _MOST_ERRORS = 6, 150
_ASKED_AT_ONCE = 64


class Calibration(NamedTuple):
    threshold: float
    sampled: int
    bound: float
    """The agreement is at least this, with 95% confidence."""
    fitted: str = ""
    """The digest of what else was fitted on the sample, if anything was."""
    middle_threshold: float | None = None

    @property
    def thresholds(self) -> tuple[float, ...]:
        return (self.threshold,) if self.middle_threshold is None else (self.threshold, self.middle_threshold)


class RowDisagreement:
    """Tells of each question whether its row's label is not the strong model's, if the threshold lies just below it.

    That is not whether the question's own answers differ, because a row's label may come from all its questions.
    """

    def __init__(
        self,
        first: np.ndarray,
        confidence: np.ndarray,
        owners: np.ndarray,
        ask_strong: Callable[[np.ndarray], np.ndarray],
        predict: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        """`first` has the first stage's values. `predict` gives each row's label from the values of all questions."""
        self._first, self._owners, self._ask_strong, self._predict = first, owners, ask_strong, predict
        self._strong, self._is_known = first.copy(), np.zeros(len(first), bool)
        # Each question's place in its row, from the most confident. The owners are in ascending order.
        self._places = np.argsort(np.lexsort((-confidence, owners))) - np.searchsorted(owners, owners)

    def __call__(self, asked: np.ndarray) -> np.ndarray:
        needed = np.flatnonzero(np.isin(self._owners, self._owners[asked]) & ~self._is_known)
        self._strong[needed] = self._ask_strong(needed)
        self._is_known[needed] = True
        by_strong, differs = self._predict(self._strong), np.zeros(len(asked), bool)
        for place in np.unique(self._places[asked]):
            mixed = self._predict(np.where((self._places <= place)[:, None], self._first, self._strong))
            own = self._places[asked] == place
            differs[own] = (mixed != by_strong)[self._owners[asked[own]]]
        return differs


def sample_size(rows: int, agreement: float) -> int:
    """0 if the input is too small for a sample to pay.

    The strong model reads about half of a sample of n. The bound's slack escalates about a further
    1 / (4 sqrt(n (1 - agreement))) of all rows. This size makes the sum of the two least.
    """
    if agreement >= 1:
        return 0
    least = max(_LEAST_SAMPLE, math.ceil(_FEWEST_ERRORS / (1 - agreement)))
    cheapest = (rows / (4 * math.sqrt(1 - agreement))) ** (2 / 3)
    return 0 if rows < 2 * least else round(max(least, min(cheapest, _MOST_ERRORS / (1 - agreement))))


def calibrate(
    confidence: np.ndarray, owners: np.ndarray, disagrees: Callable[[np.ndarray], np.ndarray], agreement: float
) -> Calibration | None:
    """`owners` gives each question's row, which counts as wrong if any of its questions does. None if too few."""
    rows = len(np.unique(owners))
    allowed = allowed_errors(rows, agreement)
    if allowed < 0:
        return None
    order = np.argsort(-confidence, kind="stable")[: (confidence >= 0).sum()]
    wrong: dict[int, float] = {}
    for start in range(0, len(order), _ASKED_AT_ONCE):
        asked = order[start : start + _ASKED_AT_ONCE]
        for question in asked[disagrees(asked)]:
            wrong.setdefault(owners[question], confidence[question])
        if len(wrong) > allowed:
            # Clear of that confidence, which another batch may reproduce only to four places.
            threshold = round(float(list(wrong.values())[allowed]) + 1.5e-4, 4)
            return Calibration(threshold, rows, lower_bound(allowed, rows))
    return Calibration(0.0, rows, lower_bound(len(wrong), rows))


def allowed_errors(rows: int, agreement: float) -> int:
    """Gives the most errors in a sample that still show that agreement. It is -1 if the sample is too small."""
    if agreement <= 0:
        return rows
    chances_of_so_few = scipy.special.bdtr(np.arange(rows + 1), rows, 1 - agreement)
    return int((chances_of_so_few <= 1 - CERTAINTY).sum()) - 1


def lower_bound(errors: int, rows: int) -> float:
    """Gives Clopper and Pearson's bound on the agreement."""
    return float(scipy.special.betaincinv(rows - errors, errors + 1, 1 - CERTAINTY)) if errors < rows else 0.0
