"""What the log of a table says."""

from typing import NamedTuple

import pyarrow as pa

from model.storage import FileInfo

Partitions = dict[str, str | None]

EXPORT = "export its current rows as plain Parquet, with the engine that wrote it, and give that"


class NoRows(NamedTuple):
    """Stands for a table, or a part of one, whose rows have all been deleted."""

    log_file: FileInfo
    schema: pa.Schema


class Table(NamedTuple):
    id: str
    """Stays the same from one version to the next, and if it can, when the table is moved."""
    live: dict[str, Partitions]
    """The files of its current version, by their paths below its folder."""
    when_empty: NoRows | None = None
    """None if its log does not tell its columns."""
