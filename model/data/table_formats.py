"""Folders in which a log, and not the listing, says which files hold the rows. Two are read, and the rest refused."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from urllib.parse import unquote

import pyarrow as pa

from model import storage
from model.errors import InputError
from model.storage import FileInfo

Partitions = dict[str, str | None]

_DELTA, _SPARK_SINK = "a Delta table", "a Spark streaming sink"
# The folder that gives each away, and a file in it.
_MARKERS = {
    _DELTA: ("_delta_log", r".+"),
    "an Iceberg table": ("metadata", r"[^/]*\.metadata\.json(\.gz)?|snap-[^/]*\.avro"),
    "a Hudi table": (".hoodie", r".+"),
    "a Paimon table": ("snapshot", r"snapshot-\d+"),
    "a Lance data set": ("_versions", r"\d+\.manifest"),
    _SPARK_SINK: ("_spark_metadata", r"\d+(\.compact)?"),
}
_PATTERNS = {kind: re.compile(rf"(.*)/{re.escape(folder)}/(?:{file})") for kind, (folder, file) in _MARKERS.items()}
_FILES_LOOKED_AT = 200
_EXPORT = "export its current rows as plain Parquet, with the engine that wrote it, and give that"


class Tables:
    """Remembers what it has looked up, since many patterns may share their folders."""

    def __init__(self) -> None:
        self._around, self._delta_files = cache(self._tables_around), cache(_delta_files)

    def live_files(self, folder: str, nearby: list[FileInfo], files: list[FileInfo]) -> dict[FileInfo, Partitions]:
        """Those of `files` that hold current rows. `nearby` is all that was seen below `folder`."""
        tables = self._around(folder) | _tables_among(nearby) if files else {}
        live: dict[FileInfo, Partitions] = {file: {} for file in files}
        for root, kind in tables.items():
            inside = {file for file in live if file.path.startswith(f"{root}/")}
            if inside and kind == _SPARK_SINK:
                committed = _sink_files(root)
                live = {
                    file: own
                    for file, own in live.items()
                    if file not in inside or file.path.rpartition("/")[2] in committed
                }
                continue
            if inside and kind != _DELTA:
                raise InputError(f"{root} is {kind}, whose files also hold deleted and replaced rows; {_EXPORT}")
            for file in inside:
                if (partitions := self._delta_files(root).get(file.path)) is None:
                    del live[file]
                else:
                    live[file] = partitions
        return live

    def _tables_around(self, folder: str) -> dict[str, str]:
        """At the folder or above it."""
        if folder in ("", "gs:/"):
            return {}
        seen: list[FileInfo] = []
        for marker, _ in _MARKERS.values():
            with suppress(PermissionError):
                seen += islice(storage.at(folder).walk(f"{folder}/{marker}"), _FILES_LOOKED_AT)
        return self._around(folder.rpartition("/")[0]) | _tables_among(seen)


def _tables_among(files: list[FileInfo]) -> dict[str, str]:
    return {
        match[1]: kind
        for kind, pattern in _PATTERNS.items()
        for file in files
        if f"/{_MARKERS[kind][0]}/" in file.path and (match := pattern.fullmatch(file.path))
    }


def _sink_files(root: str) -> set[str]:
    """By name, which is unique, since the log has the paths that they had when they were written."""
    logs = [
        file.path
        for file in storage.at(root).walk(f"{root}/_spark_metadata")
        if _PATTERNS[_SPARK_SINK].fullmatch(file.path)
    ]
    lines = (line for log in storage.in_parallel(storage.read, logs) for line in log.splitlines()[1:])
    return {unquote(json.loads(line)["path"].rpartition("/")[2]) for line in lines}


def _delta_files(root: str) -> dict[str, Partitions]:
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    with _local_log(root) as folder:
        try:
            table = DeltaTable(folder)
            properties = table.metadata().configuration
            has_vectors = "deletionVectors" in (table.protocol().reader_features or [])
            if properties.get("delta.columnMapping.mode", "none") != "none":
                raise InputError(f"{root} is {_DELTA} with column mapping, which pairscore cannot read; {_EXPORT}")
            if has_vectors and (folder != root or pa.table(table.deletion_vectors()).num_rows):
                raise InputError(f"{root} is {_DELTA} with deletion vectors, which pairscore cannot read; {_EXPORT}")
            actions, keys = pa.table(table.get_add_actions(flatten=True)), table.metadata().partition_columns
        except DeltaError as error:
            raise InputError(f"{root} is {_DELTA} whose log cannot be read ({error}); {_EXPORT}") from None
    values = {key: actions[f"partition.{key}"].cast(pa.string()).to_pylist() for key in keys}
    files = {
        f"{root}/{unquote(path)}": {key: values[key][row] for key in keys}
        for row, path in enumerate(actions["path"].to_pylist())
    }
    if missing := files.keys() - {file.path for file in storage.at(root).walk(root)}:
        raise InputError(f"{root} is {_DELTA} whose log names {min(missing)}, which is not there; {_EXPORT}")
    return files


@contextmanager
def _local_log(root: str) -> Iterator[str]:
    """Delta's library has its own client for buckets, with its own credentials, so it is given a copy of the log."""
    if not storage.is_remote(root):
        yield root
        return
    with tempfile.TemporaryDirectory() as folder:
        log = storage.at(root).walk(f"{root}/_delta_log")
        storage.in_parallel(lambda file: storage.write(folder + file.path[len(root) :], storage.read(file.path)), log)
        yield folder
