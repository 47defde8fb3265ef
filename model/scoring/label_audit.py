"""Predictions against given labels, in tables that add up over disjoint rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from model import metrics
from model.data.labels import NOT_ENTAILED, TWO_WAY


@dataclass(frozen=True)
class LabelAudit:
    """If any label says only `not_entailment`, all labels and predictions are read as two classes."""

    confusion: np.ndarray = field(default_factory=metrics.empty_table)
    """A column for each prediction; a row for each label, and a last one for `not_entailment`."""
    reliability: np.ndarray = field(default_factory=metrics.empty_table)
    two_way_reliability: np.ndarray = field(default_factory=metrics.empty_table)

    @classmethod
    def of(cls, probabilities: np.ndarray, labels: np.ndarray) -> "LabelAudit":
        if not (labelled := (labels >= 0) | (labels == NOT_ENTAILED)).any():
            return cls()
        probabilities, classes = probabilities[labelled], probabilities.shape[1]
        given, predicted = np.where(labels < 0, classes, labels)[labelled], probabilities.argmax(axis=1)
        of_first = probabilities[:, 0]
        return cls(
            metrics.confusion_matrix(given, predicted, classes + 1)[:, :classes],
            metrics.reliability(probabilities.max(axis=1), given == predicted),
            metrics.reliability(np.where(predicted == 0, of_first, 1 - of_first), (given == 0) == (predicted == 0)),
        )

    def __add__(self, other: "LabelAudit") -> "LabelAudit":
        return LabelAudit(
            *(own + theirs for own, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def labelled(self) -> int:
        return int(self.confusion.sum())

    def tables(self, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray, Sequence[str]]:
        """The square confusion matrix, the reliability table, and their classes."""
        if not self.confusion[-1].any():
            return self.confusion[:-1], self.reliability, classes
        folded = np.add.reduceat(np.add.reduceat(self.confusion, [0, 1], axis=0), [0, 1], axis=1)
        return folded, self.two_way_reliability, TWO_WAY

    def measures(self, classes: Sequence[str]) -> dict[str, Any]:
        return metrics.classification_metrics(*self.tables(classes))
