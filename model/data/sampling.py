"""Rows from all over an input, in memory."""

from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np
import pyarrow as pa

from model import storage
from model.data.columns import ColumnChoice
from model.data.sources import Source, SourceReader

LABEL, FAULT = "label", "fault"


def read_rows(
    sources: Sequence[Source],
    choice: ColumnChoice,
    sample: int | None = None,
    extras: Callable[[Source], dict[str, pa.Field]] = lambda _: {},
) -> pa.Table:
    """A column for each role, `label`, `fault` and each of `extras`. With `sample`, no more rows are ever held."""

    def read(item: tuple[Source, np.ndarray | None]) -> list[pa.Table]:
        source, rows = item
        columns, more = choice.resolve(source.schema, source.file.path), extras(source)
        wanted = [*columns.texts, columns.label.name, *more]
        with closing(SourceReader()) as reader:
            found = reader.read(source, 0, source.rows, wanted) if rows is None else reader.pick(source, rows, wanted)
            return [
                pa.table(
                    choice.texts(table, columns.texts, faults)
                    | {LABEL: pa.array(columns.label.read(table), pa.string())}
                    | {FAULT: pa.array([faults.get(row) for row in range(len(table))], pa.string())}
                    | {field.name: _as(table[name], field.type) for name, field in more.items()}
                )
                for table, faults in found
            ]

    chosen = _random_rows(sources, sample) if sample else [None] * len(sources)
    texts = {role.name: role.plain(pa.nulls(0)) for role in choice.roles}
    empty = pa.table(texts | dict.fromkeys((LABEL, FAULT), pa.nulls(0, pa.string())))
    tables = [table for own in storage.in_parallel(read, zip(sources, chosen, strict=True)) for table in own]
    return pa.concat_tables([empty, *tables], promote_options="default")


def _random_rows(sources: Sequence[Source], count: int) -> list[np.ndarray]:
    """For each source, its share of a uniform sample that is always the same, in ascending order."""
    edges = np.cumsum([0, *(source.rows for source in sources)])
    rows = np.sort(np.random.default_rng(0).choice(edges[-1], min(count, edges[-1]), replace=False))
    return [own - first for own, first in zip(np.split(rows, np.searchsorted(rows, edges[1:-1])), edges, strict=False)]


def _as(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | pa.Array:
    """A CSV cell that is no number counts as missing."""
    if column.type != pa.string():
        return column.cast(kind)
    return pa.array(map(_number, column.to_pylist()), kind)


def _number(text: str | None) -> float | None:
    try:
        return float((text or "").replace(",", "."))
    except ValueError:
        return None
