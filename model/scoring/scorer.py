"""Turns texts into the columns that the job adds."""

import copy
import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from model.data import frames
from model.data.columns import Role, kept_columns
from model.data.formats.base import SLICE_ROWS
from model.data.text import Column
from model.errors import InputError
from model.scoring import agreement
from model.scoring.agreement import Calibration
from model.scoring.cascade import Cascade
from model.scoring.embedding_types import EMBEDDING_TYPES
from model.scoring.models import Models
from model.scoring.settings import Settings
from model.scoring.spec import ScorerSpec
from model.scoring.tasks.base import CONFIDENCE, ESCALATED, PREDICTED, SCORE_PREFIX, SIMILARITY, TRUNCATED, Prepared

Frame = TypeVar("Frame")
TextsLike = Iterable[Any] | Column

NOT_FINITE = "the model's result is not a number"


@dataclass(frozen=True)
class Outcome:
    scores: pa.Table
    """Of the rows that have any."""
    reasons: np.ndarray
    """For every row, why it has none, or an empty string."""
    foreign: np.ndarray
    """Which scored rows are not in the bundle's language."""

    @property
    def accepted(self) -> np.ndarray:
        return self.reasons == ""

    def cut(self, sizes: Iterable[int]) -> Iterable["Outcome"]:
        row = scored = 0
        for size in sizes:
            reasons = self.reasons[row : (row := row + size)]
            own = slice(scored, scored := scored + int((reasons == "").sum()))
            yield Outcome(self.scores[own], reasons, self.foreign[own])

    @classmethod
    def joined(cls, parts: Sequence["Outcome"]) -> "Outcome":
        scores = pa.concat_tables(part.scores for part in parts).combine_chunks()
        return cls(
            scores, np.concatenate([part.reasons for part in parts]), np.concatenate([part.foreign for part in parts])
        )


class Scorer:
    """Safe to share between threads."""

    def __init__(self, spec: ScorerSpec) -> None:
        self._spec, self._task, self._models = spec, spec.task, Models(spec)
        self._classifiers = self._task.classifiers(self._models)
        self._threshold, self._calibrating = spec.threshold, threading.Lock()

    @property
    def classes(self) -> tuple[str, ...]:
        return self._task.classes

    def score(self, premises: TextsLike, hypotheses: TextsLike | None = None) -> pa.Table:
        """A row for each pair or text, with the columns that the job adds. A null or blank text is a ValueError."""
        roles, given = self._task.roles, [texts for texts in (premises, hypotheses) if texts is not None]
        if len(given) != len(roles):
            raise InputError(f"this task reads {' and '.join(role.plural for role in roles)}; give a list of each")
        columns = list(map(Role.column_of, roles, given))
        if len(columns[0]) != len(columns[-1]):
            raise InputError(
                f"there are {len(columns[0])} premises and {len(columns[1])} hypotheses; give as many of each"
            )
        self._calibrate_once(columns)
        starts = range(0, max(len(columns[0]), 1), SLICE_ROWS)
        outcome = Outcome.joined([self.outcome([column[at : at + SLICE_ROWS] for column in columns]) for at in starts])
        for row in np.flatnonzero(~outcome.accepted)[:1]:
            raise InputError(f"row {row} cannot be scored: {outcome.reasons[row]}; leave such rows out")
        return outcome.scores

    def annotate(self, frame: Frame) -> Frame:
        """A pandas, Polars or Arrow table with the job's columns added, in the same order and with the same index."""
        settings, names = self._spec.settings, frames.column_names(frame)
        added = [settings.column_prefix + name for name in self._task.columns]
        kept = kept_columns(names, settings.keep_columns, added)
        scores = self.score(*(frames.column(frame, name) for name in settings.columns.text_columns(names, "the table")))
        return frames.extended(frame, kept, scores.rename_columns(added))

    def embed(self, texts: TextsLike) -> np.ndarray:
        """A row for each text: its unit vector, in the scorer's `embedding_type`."""
        (name,) = self._embedder._task.embedded
        column = self._embedder.score(texts)[name].combine_chunks()
        return column.flatten().to_numpy(zero_copy_only=False, writable=True).reshape(-1, column.type.list_size)

    def score_usable(self, premises: Column, hypotheses: Column | None = None) -> tuple[pa.Table, np.ndarray]:
        """The scores of the rows that have any, and for every row the reason why not, or an empty string."""
        outcome = self.outcome([column for column in (premises, hypotheses) if column is not None])
        return outcome.scores, outcome.reasons

    def outcome(self, columns: Sequence[Column]) -> Outcome:
        prepared, reasons = self.prepare(columns)
        values: dict[str, Any] = {TRUNCATED: np.zeros(len(prepared.texts), bool)}
        finite = np.isfinite(
            sum(matrix.sum(axis=1) for matrix in (*self._classify(prepared, values), *self._embed(prepared, values)))
        )
        scores = pa.table({name: values[name] for name in self._task.columns})
        reasons[np.flatnonzero(reasons == "")[~finite]] = NOT_FINITE
        foreign = prepared.any_by_row(self._models.foreign(prepared.questions))
        return Outcome(scores if finite.all() else scores.filter(finite), reasons, foreign[finite])

    def prepare(self, columns: Sequence[Column]) -> tuple[Prepared, np.ndarray]:
        return self._task.prepare(columns, self._models)

    def with_threshold(self, threshold: float | None) -> "Scorer":
        """On the same loaded models."""
        twin = copy.copy(self)
        twin._threshold = threshold
        return twin

    def cascade(self) -> Cascade:
        """Until `agreement` has chosen a threshold, it escalates everything."""
        (first, strong), threshold = self._classifiers, math.inf if self._threshold is None else self._threshold
        return Cascade(first, strong, threshold, self._models.foreign if self._task.starts_with_bundle else None)

    def calibration(self, sample: Sequence[Column]) -> Calibration | None:
        """The threshold that `agreement` asks for, or None if too few of the sample's rows are usable."""
        prepared, _ = self.prepare(sample)
        cascade = self.cascade()
        first, confidence = cascade.first_opinion(prepared.questions)

        def disagrees(asked: np.ndarray) -> np.ndarray:
            strong = cascade.strong.classify(prepared.questions.take(asked))
            return strong.probabilities.argmax(axis=1) != first.probabilities[asked].argmax(axis=1)

        return agreement.calibrate(confidence, prepared.owners, disagrees, self._spec.settings.agreement or 0)

    def _classify(self, prepared: Prepared, values: dict[str, Any]) -> list[np.ndarray]:
        """Adds the verdict's columns to `values`, and gives the probabilities, if the task has any."""
        if not self._classifiers:
            return []
        classifier = self.cascade() if len(self._classifiers) == 2 else self._classifiers[0]
        verdicts = classifier.classify(prepared.questions)
        probabilities, details = self._task.conclude(prepared, verdicts)
        probabilities = probabilities.astype(np.float32)
        values |= details | {
            PREDICTED: pa.array(self.classes).take(probabilities.argmax(axis=1)),
            CONFIDENCE: probabilities.max(axis=1),
            **{SCORE_PREFIX + name: column for name, column in zip(self.classes, probabilities.T.copy(), strict=True)},
            TRUNCATED: prepared.any_by_row(verdicts.truncated),
            ESCALATED: None if verdicts.escalated is None else prepared.any_by_row(verdicts.escalated),
        }
        return [probabilities]

    def _embed(self, prepared: Prepared, values: dict[str, Any]) -> list[np.ndarray]:
        """Adds the embeddings' columns to `values`, and gives their matrices."""
        if not (wanted := self._task.embedded):
            return []
        sides = prepared.texts.sides[list(wanted.values())]
        distinct, places = np.unique(sides, return_inverse=True)
        vectors, truncated = self._models.encoder.embed(prepared.texts.sentences, distinct)
        matrices = [vectors[rows] for rows in places.reshape(sides.shape)]
        for name, matrix in zip(wanted, matrices, strict=True):
            stored = EMBEDDING_TYPES[self._spec.settings.embedding_type](matrix)
            values[name] = pa.FixedSizeListArray.from_arrays(stored.ravel(), stored.shape[1])
        if len(matrices) == 2:
            values[SIMILARITY] = np.einsum("ij,ij->i", *matrices).clip(-1, 1)
        values[TRUNCATED] |= truncated[places.reshape(sides.shape)].any(axis=0)
        return matrices

    def _calibrate_once(self, columns: list[Column]) -> None:
        """On the first rows that are enough."""
        with self._calibrating:
            rows, wanted = len(columns[0]), self._spec.settings.agreement
            if self._threshold is None and wanted is not None and (size := agreement.sample_size(rows, wanted)):
                chosen = np.random.default_rng(0).choice(rows, size, replace=False)
                if calibration := self.calibration([column.take(chosen) for column in columns]):
                    self._threshold = calibration.threshold

    @cached_property
    def _embedder(self) -> "Scorer":
        own = self._spec.settings
        if own.task == "embed":
            return self
        kept = ("model", "precision", "encoder_model", "encoder_prompt", "embedding_type")
        return Scorer(
            ScorerSpec.resolve(replace(Settings(task="embed"), **{name: getattr(own, name) for name in kept}))
        )
