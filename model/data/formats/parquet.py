"""Parquet, planned from its footer."""

import datetime
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from model import storage
from model.data.formats.base import SLICE_ROWS, Hints, Layout, Reader, Rows
from model.data.formats.parquet_cursor import Cursor
from model.errors import InputError
from model.storage import FileInfo, StorageError

# Parquet can only be decoded from the start of a row group. Capping its slices keeps the skipping linear in its rows.
MOST_SLICES_PER_ROW_GROUP = 64
# With a buffer, Arrow streams a column chunk instead of fetching it whole.
_READ_BUFFER_BYTES = 1 << 20
_BULKY_BYTES_A_ROW = 1000
_NANOSECOND_RANGE = datetime.datetime(1677, 9, 22), datetime.datetime(2262, 4, 11)
_LOST_IN_ARROW = re.compile(
    r"^  \w+ \S+ field_id=\S+ (.*) \((Interval|Variant|BSON|Time(?=\(isAdjustedToUTC=true))", re.M
)


def survey(file: FileInfo, hints: Hints) -> Layout:
    with open_parquet(file, int96_unit="us") as parquet:
        footer, unit, lost = parquet.metadata, _int96_unit(parquet), dict(_LOST_IN_ARROW.findall(str(parquet.schema)))
    with open_parquet(file, footer, unit) as parquet:
        schema, index = _with_range_index(parquet.schema_arrow, footer.num_rows)
    details = {"int96_unit": unit, "index": index, "changed_types": lost}
    cuts = cut_points([footer.row_group(at).num_rows for at in range(footer.num_row_groups)])
    return Layout(schema, cuts, {key: value for key, value in details.items() if value})


@contextmanager
def open_reader(file: FileInfo, layout: Layout, columns: list[str]) -> Iterator[Reader]:
    with open_parquet(file, _footer(file), layout.details.get("int96_unit")) as parquet:
        stored = [name for name in columns if name in parquet.schema_arrow.names]
        yield _Reader(Cursor(parquet, stored), layout.details["index"] if stored != columns else None)


def bulky_columns(file: FileInfo) -> set[str]:
    footer, sizes = _footer(file), Counter[str]()
    group = footer.row_group(0)
    for chunk in map(group.column, range(group.num_columns)):
        sizes[chunk.path_in_schema.partition(".")[0]] += chunk.total_uncompressed_size
    return {name for name, size in sizes.items() if size > _BULKY_BYTES_A_ROW * group.num_rows}


@dataclass
class _Reader:
    cursor: Cursor
    index: dict[str, Any] | None

    def rows(self, start: int, stop: int) -> Iterator[Rows]:
        for table in self.cursor.tables(start, stop):
            if index := self.index:
                values = index["start"] + index["step"] * np.arange(start, start := start + len(table))
                table = table.append_column(index["name"], [values])
            yield Rows(table)


@contextmanager
def open_parquet(
    file: FileInfo, footer: pq.FileMetaData | None = None, int96_unit: Any = None
) -> Iterator[pq.ParquetFile]:
    """Whatever is wrong with the content names the file. A failure to fetch it stays an OSError."""
    with storage.at(file.path).open(file) as stream:
        try:
            yield pq.ParquetFile(
                stream,
                metadata=footer,
                buffer_size=_READ_BUFFER_BYTES,
                pre_buffer=False,
                coerce_int96_timestamp_unit=int96_unit,
                page_checksum_verification=True,
            )
        except (MemoryError, StorageError, PermissionError, FileNotFoundError):
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            # Arrow reports bad content as an OSError too, but without the system's number.
            if isinstance(error, OSError) and error.errno:
                raise OSError(error.errno, error.strerror, file.path) from None
            cause = "it is empty" if file.size == 0 else str(error).splitlines()[0].rstrip(".")
            raise InputError(
                f"{file.path} is not a whole Parquet file ({cause}); write it again as Parquet, "
                "or leave it out by naming the other files with a glob"
            ) from None


def cut_points(row_groups: Sequence[int]) -> list[int]:
    """Joins small row groups and divides large ones evenly."""
    cuts, end = [0], 0
    for rows in filter(None, row_groups):
        if end > cuts[-1] and end + rows - cuts[-1] > SLICE_ROWS:
            cuts.append(end)
        if rows > SLICE_ROWS:
            count = min(-(-rows // SLICE_ROWS), MOST_SLICES_PER_ROW_GROUP)
            cuts += [end + rows * at // count for at in range(1, count + 1)]
        end += rows
    return cuts if end == cuts[-1] else [*cuts, end]


def _int96_unit(in_microseconds: pq.ParquetFile) -> str | None:
    """Arrow's nanoseconds, unless they would overflow, as they do for 9999-12-31. Spark has none to lose."""
    paths = [column.path for column in in_microseconds.schema if column.physical_type == "INT96"]
    if not paths:
        return None
    if any(key.startswith(b"org.apache.spark") for key in in_microseconds.metadata.metadata or {}):
        return "us"
    earliest, latest = (pa.scalar(limit, pa.timestamp("us")) for limit in _NANOSECOND_RANGE)
    for batch in in_microseconds.iter_batches(columns=paths):
        for times in (times for column in batch.columns for times in _times(column)):
            if pc.any(pc.or_(pc.less(times, earliest), pc.greater(times, latest))).as_py():
                return "us"
    return None


def _times(values: pa.Array) -> list[pa.Array]:
    if pa.types.is_struct(values.type):
        return [times for child in values.flatten() for times in _times(child)]
    return _times(values.values) if pa.types.is_nested(values.type) else [values] * (values.type == pa.timestamp("us"))


def _with_range_index(schema: pa.Schema, rows: int) -> tuple[pa.Schema, dict[str, Any] | None]:
    """pandas keeps evenly spaced ids only in the footer. Named ones become a column; others are positions."""
    with suppress(KeyError, TypeError, ValueError):
        described = json.loads(schema.metadata[b"pandas"])
        (index,) = described["index_columns"]
        name, spanned = index["name"], range(index["start"], index["stop"], index["step"])
        is_data = isinstance(name, str) and name not in schema.names and len(spanned) == rows
        described["index_columns"] = [name] * is_data
        if is_data:
            schema = schema.append(pa.field(name, pa.int64()))
            described["columns"].append(
                {"name": name, "field_name": name, "pandas_type": "int64", "numpy_type": "int64", "metadata": None}
            )
        return schema.with_metadata(schema.metadata | {b"pandas": json.dumps(described)}), index if is_data else None
    return schema, None


@lru_cache(maxsize=4)
def _footer(file: FileInfo) -> pq.FileMetaData:
    with open_parquet(file) as parquet:
        return parquet.metadata
