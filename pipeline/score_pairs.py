"""The job's scoring step, for pipelines of your own."""

import logging
import os
from collections.abc import Iterator, Sized
from functools import cache
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.utils.windowed_value import WindowedValue

from model.data.columns import Role, kept_columns
from model.data.formats.base import SLICE_ROWS
from model.errors import InputError
from model.scoring.scorer import Outcome
from model.scoring.settings import Settings
from model.scoring.spec import ScorerSpec
from pipeline.input.footers import extended
from pipeline.input.pieces import rows_where
from pipeline.job import REASON
from pipeline.launch.usual import runner_precision
from pipeline.shared_scorer import SharedScorer, count_rows


class ScorePairs(beam.PTransform):
    """Adds the job's columns to Arrow tables, dicts or `beam.Row`s, and gives back the kind that it was given.

    Keywords are the job's flags. Rows that cannot be scored are counted, logged and left out; with
    `with_rejected=True` the result is instead the pair (scored, rejected), and a rejected row has its `reason`.
    """

    def __init__(
        self, model: str | os.PathLike[str] | None = None, *, with_rejected: bool = False, **flags: Any
    ) -> None:
        super().__init__()
        self._settings, self._with_rejected = Settings(model=model, **flags), with_rejected  # type: ignore[arg-type]
        if self._settings.agreement is not None:
            raise InputError(
                "agreement needs a sample of the whole input, which a transform never sees; "
                "find the threshold with `pairscore evaluate --escalate_to`, and give it as escalate_below"
            )

    # Not annotated with its result, which Beam would warn that it cannot use as a type hint.
    def expand(self, elements: beam.PCollection):  # type: ignore[no-untyped-def]
        spec = ScorerSpec.resolve(self._settings, runner_precision(type(elements.pipeline.runner).__name__))
        marked = elements | "Score" >> beam.ParDo(_Score(spec, self._with_rejected)).with_output_types(Any)
        scored = marked | "Scored" >> beam.FlatMap(_marked_as, True)
        return (scored, marked | "Rejected" >> beam.FlatMap(_marked_as, False)) if self._with_rejected else scored


class _Score(beam.DoFn):
    """Marks its results in place of tagging them, because Dask's runner leaks tagged outputs."""

    def __init__(self, spec: ScorerSpec, with_rejected: bool) -> None:
        self._spec, self._shared, self._with_rejected = spec, SharedScorer(), with_rejected
        self._added = [spec.settings.column_prefix + name for name in spec.task.columns]
        self._reason = spec.settings.column_prefix + REASON

    def setup(self) -> None:
        self._scorer = self._shared.acquire(self._spec)

    def start_bundle(self) -> None:
        self._waiting: list[WindowedValue] = []

    def process(
        self, element: Any, timestamp: Any = beam.DoFn.TimestampParam, window: Any = beam.DoFn.WindowParam
    ) -> Iterator[Any]:
        self._shared.count_loads()
        if _is_row(element):
            self._waiting.append(WindowedValue(element, timestamp, [window]))
            yield from self.finish_bundle() if len(self._waiting) == SLICE_ROWS else []
            return
        whole = pa.table(element)
        for start in range(0, max(len(whole), 1), SLICE_ROWS):
            yield from self._table(whole.slice(start, SLICE_ROWS))

    def finish_bundle(self) -> Iterator[Any]:
        """Rows wait to be scored together, and each keeps its own time and window."""
        waiting, self._waiting = self._waiting, []
        if waiting:
            yield from map(WindowedValue.with_value, waiting, self._rows([each.value for each in waiting]))

    def _table(self, table: pa.Table) -> Iterator[tuple[bool, pa.Table]]:
        choice = self._spec.settings.columns
        texts = choice.resolve(table.schema, "the table").texts
        kept = table.select(self._kept(table.column_names))
        outcome = self._outcome([role.plain(table[name]) for role, name in zip(choice.roles, texts, strict=True)])
        scores = dict(zip(self._added, outcome.scores.columns, strict=True))
        yield True, extended(rows_where(kept.columns, outcome.accepted), kept.schema, scores)
        if len(reasons := outcome.reasons[~outcome.accepted]):
            rejected = rows_where(kept.columns, ~outcome.accepted)
            yield False, extended(rejected, kept.schema, {self._reason: pa.array(reasons, pa.string())})

    def _rows(self, rows: list[Any]) -> Iterator[tuple[bool, Any]]:
        """Only the texts pass through Arrow, so other values stay the objects that they were."""
        records = [row if isinstance(row, dict) else row._asdict() for row in rows]
        choice, kept = self._spec.settings.columns, cache(lambda names: set(self._kept(list(names))))
        columns = cache(
            lambda names: choice.text_columns(names, "") if choice.is_met_by(names) else [None] * len(choice.roles)
        )
        texts = zip(
            *(
                [_text(record.get(name), role) for name, role in zip(columns(tuple(record)), choice.roles, strict=True)]
                for record in records
            ),
            strict=True,
        )
        outcome = self._outcome([role.column_of(values) for role, values in zip(choice.roles, texts, strict=True)])
        scores = iter(outcome.scores.rename_columns(self._added).to_pylist())
        for row, record, reason in zip(rows, records, outcome.reasons, strict=True):
            result = {name: record[name] for name in record if name in kept(tuple(record))} | (
                {self._reason: reason} if reason else next(scores)
            )
            yield not reason, result if isinstance(row, dict) else beam.Row(**result)

    def _kept(self, names: list[str]) -> list[str]:
        return kept_columns(
            names, self._spec.settings.keep_columns, [*self._added, *[self._reason] * self._with_rejected]
        )

    def _outcome(self, texts: list[pa.ChunkedArray]) -> Outcome:
        count_rows(outcome := self._scorer.outcome(texts))
        if (left_out := (~outcome.accepted).sum()) and not self._with_rejected:
            logging.warning("ScorePairs left out %d rows; with_rejected=True gives them to you", left_out)
        return outcome


def _is_row(element: Any) -> bool:
    """A dict of lists is a table, unless it has a plain value too."""
    if isinstance(element, dict):
        return any(not isinstance(value, Sized) or isinstance(value, str | bytes) for value in element.values())
    return hasattr(element, "_asdict")


def _text(value: Any, role: Role) -> Any:
    """Whatever is not text counts as missing, and costs only its own row."""
    if role.may_be_list and isinstance(value, list | tuple):
        return [_text(passage, role._replace(may_be_list=False)) for passage in value]
    content = value.encode(errors="surrogatepass") if isinstance(value, str) else value
    return ([content] if role.may_be_list else content) if isinstance(content, bytes) else None


def _marked_as(marked: Any, wanted: bool) -> Iterator[Any]:
    if marked[0] == wanted:
        yield marked[1]
