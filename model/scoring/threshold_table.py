"""What each `--escalate_below` would cost and gain, from a sample scored by both models."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from model.data.labels import class_indices
from model.data.sampling import LABEL
from model.errors import InputError
from model.scoring.label_audit import is_labelled, is_right
from model.scoring.scorer import Scorer
from model.scoring.spec import ScorerSpec

Result = TypeVar("Result")

_SHOWN_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1.0)
_WARM_UP_QUESTIONS = 4


class Point(NamedTuple):
    threshold: float
    escalated: float
    agreement: float
    accuracy: float | None
    hours_per_million: float


@dataclass(frozen=True)
class Trial:
    confidence: np.ndarray
    """The first model's, in each question."""
    predict: Callable[[np.ndarray], np.ndarray]
    """Each row's class, given which questions are escalated."""
    labels: np.ndarray
    fast_seconds: float
    strong_seconds: float

    def at(self, threshold: float) -> Point:
        escalated = self.confidence < threshold
        predicted, strong = self.predict(escalated), self.predict(np.ones_like(escalated))
        labelled, right = is_labelled(self.labels), is_right(predicted, self.labels)
        return Point(
            threshold,
            float(escalated.mean()),
            float((predicted == strong).mean()),
            float(right[labelled].mean()) if labelled.any() else None,
            float((self.fast_seconds + escalated.mean() * self.strong_seconds) / len(predicted) * 1e6 / 3600),
        )

    def cheapest(self, agreement: float) -> Point:
        return next((point for at in range(101) if (point := self.at(at / 100)).agreement >= agreement), self.at(1))


def measure(spec: ScorerSpec, table: pa.Table) -> Trial:
    scorer, task = Scorer(spec), spec.task
    texts, given = [table[role.name] for role in task.roles], table[LABEL].to_pylist()
    (prepared, reasons), preparing = _timed(lambda: scorer.prepare(texts, given))
    if not len(questions := prepared.questions):
        raise InputError("no row can be scored; check the text columns")
    first, strong = scorer.stages
    # Before the clock starts, each model starts its processes.
    first.opinion(questions)
    strong.reader.read(questions.take(np.arange(len(questions))[:_WARM_UP_QUESTIONS]))
    fresh = replace(questions, sentences=replace(questions.sentences))
    (fast_answers, confidence), fast_seconds = _timed(lambda: first.opinion(fresh))
    strong_answers, strong_seconds = _timed(lambda: strong.reader.read(questions))

    def predict(escalated: np.ndarray) -> np.ndarray:
        mixed = np.where(escalated[:, None], strong_answers.values, fast_answers.values)
        return scorer.predicted(prepared, mixed)

    labels = class_indices(given, spec.results.classes)[reasons == ""]
    return Trial(confidence, predict, labels, preparing + fast_seconds, strong_seconds)


def describe(trial: Trial, agreement: float) -> list[str]:
    lines = ["threshold  escalated  agreement  accuracy  hours per million rows here, without embeddings"]
    for point in map(trial.at, _SHOWN_THRESHOLDS):
        accuracy = "-" if point.accuracy is None else f"{point.accuracy:.1%}"
        shares = f"{point.escalated:9.1%}  {point.agreement:9.1%}  {accuracy:>8}"
        lines.append(f"{point.threshold:9.2f}  {shares}  {point.hours_per_million:.2f}")
    best = trial.cheapest(agreement)
    return [
        *lines,
        f"For {agreement:.1%} agreement with the strong model use --escalate_below={best.threshold:g}: "
        f"{best.escalated:.1%} escalated, {best.agreement:.1%} agreement",
    ]


def _timed(work: Callable[[], Result]) -> tuple[Result, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started
