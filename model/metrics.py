"""Quality measures, in NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

CALIBRATION_BINS = 15
_MOST_CLASSES_SHOWN = 12


def softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def log_odds(probabilities: np.ndarray, least: float) -> np.ndarray:
    """A probability counts as no nearer than `least` to 0 or to 1."""
    bounded = probabilities.astype(np.float64).clip(least, 1 - least)
    return np.log(bounded / (1 - bounded))


def empty_table() -> np.ndarray:
    """It takes the shape of whatever is added to it."""
    return np.array(0)


def bin_of(values: np.ndarray, bins: int, low: float = 0.0) -> np.ndarray:
    """Which of `bins` equal parts of [low, 1] each value is in."""
    return ((values.astype(np.float64) - low) / (1 - low) * bins).astype(np.int64).clip(0, bins - 1)


def reliability(confidences: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Rows, summed confidence and right answers in each bin of confidence. Tables of disjoint rows add up."""
    bins = bin_of(confidences, CALIBRATION_BINS)
    return np.array([np.bincount(bins, weights, CALIBRATION_BINS) for weights in (None, confidences, correct)], float)


def classification_metrics(confusion: np.ndarray, reliabilities: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    right, given, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    rows, confidence, correct = reliabilities
    return {
        "labelled": int(given.sum()),
        "accuracy": float(right.sum() / given.sum()),
        "balanced_accuracy": float((right[given > 0] / given[given > 0]).mean()),
        "calibration_error": float(np.abs(confidence - correct).sum() / rows.sum()),
        "per_class": {
            name: {
                "precision": float(right[at] / max(predicted[at], 1)),
                "recall": float(right[at] / max(given[at], 1)),
                "f1": float(2 * right[at] / max(given[at] + predicted[at], 1)),
                "support": int(given[at]),
            }
            for at, name in enumerate(classes)
        },
        "confusion_matrix": confusion.tolist(),
    }


def classification_lines(metrics: dict[str, Any]) -> list[str]:
    """`classification_metrics` for a terminal."""
    per_class = metrics["per_class"]
    width = max(8, *map(len, per_class))
    headline = (
        f"accuracy {metrics['accuracy']:.2%} on {metrics['labelled']:,} labelled rows, "
        f"calibration error {metrics['calibration_error']:.3f}"
    )
    if len(per_class) > _MOST_CLASSES_SHOWN:
        return [headline]
    lines = [
        headline,
        f"{'label':<{width}}  precision  recall     F1  predicted:"
        + "".join(f" {name:>{width}}" for name in per_class),
    ]
    for (name, scores), counts in zip(per_class.items(), metrics["confusion_matrix"], strict=True):
        rates = f"{scores['precision']:9.3f}  {scores['recall']:6.3f}  {scores['f1']:5.3f}"
        lines.append(f"{name:<{width}}  {rates}{'':12}" + "".join(f" {count:>{width},}" for count in counts))
    return lines


def spearman(left: np.ndarray, right: np.ndarray) -> float:
    """0 where either side is constant."""
    x, y = (ranks - ranks.mean() for ranks in (_ranks(left), _ranks(right)))
    return float(x @ y / max(np.linalg.norm(x) * np.linalg.norm(y), 1e-12))


def roc_auc(scores: np.ndarray, positive: np.ndarray) -> float:
    return float((_ranks(scores)[positive].mean() - (positive.sum() + 1) / 2) / (~positive).sum())


def fit_temperature(logits: np.ndarray, targets: np.ndarray) -> float:
    """The divisor of the logits that gives `targets` the highest likelihood."""
    candidates = np.geomspace(0.25, 8, 349)
    losses = [-(targets * np.log(softmax(logits / candidate) + 1e-12)).sum() for candidate in candidates]
    return round(float(candidates[np.argmin(losses)]), 3)


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 1, with ties sharing their mean rank."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - (sizes - 1) / 2)[group]
