"""Folders in which a log, and not the listing, says which files hold the rows. Three are read, and the rest refused."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import NamedTuple

from model import storage
from model.data.tables.base import EXPORT, NoRows, Partitions, Table
from model.data.tables.delta import read_delta_log
from model.data.tables.spark import read_commit_markers, read_sink_log
from model.errors import InputError
from model.storage import FileInfo

_FILES_LOOKED_AT = 200


class _Kind(NamedTuple):
    name: str
    marker: str
    """How the path of a file that gives it away begins, below the table's folder."""
    rest: str
    """A regular expression for the rest of that path."""
    read: Callable[[str], Table] | None = None


_WITH_LOG = (
    _Kind("a Delta table", "_delta_log/", r".+", read_delta_log),
    _Kind("a Spark streaming sink", "_spark_metadata/", r"\d+(\.compact)?", read_sink_log),
    _Kind("an Iceberg table", "metadata/", r"[^/]*\.metadata\.json(\.gz)?|snap-[^/]*\.avro"),
    _Kind("a Hudi table", ".hoodie/", r".+"),
    _Kind("a Paimon table", "snapshot/", r"snapshot-\d+"),
    _Kind("a Lance data set", "_versions/", r"\d+\.manifest"),
)
_WITH_MARKERS = (
    _Kind("a Databricks folder", "_started_", r"\d+", read_commit_markers),
    _Kind("a Databricks folder", "_committed_", r"\d+|vacuum\d*", read_commit_markers),
)
_KINDS = _WITH_LOG + _WITH_MARKERS


class LiveFile(NamedTuple):
    partitions: Partitions
    table_place: str = ""
    """Its table's id, a line break, and its path below that table's folder."""


class Tables:
    """The tables in and around an input. Each is looked up once, since many patterns may share their folders."""

    def __init__(self) -> None:
        self._kinds: dict[str, _Kind] = {}
        self._read: dict[str, Table] = {}
        self._look_at = cache(self._look_for_markers)

    def live_files(self, folder: str, nearby: list[FileInfo], files: list[FileInfo]) -> dict[FileInfo, LiveFile]:
        """Gives those of `files` that hold current rows. `nearby` is all that was seen below `folder`."""
        if files:
            self._look_around(folder, nearby)
        if any("-tid-" in file.path for file in files):
            self._look_at(folder, _WITH_MARKERS)
        found = {file: self._live_file(file.path) for file in files}
        return {file: live for file, live in found.items() if live}

    def no_rows(self, folder: str, nearby: list[FileInfo]) -> NoRows | None:
        """Gives what stands for the folder's rows, if it is in a table and has no live files."""
        self._look_around(folder, nearby)
        root = self._root_of(f"{folder}/")
        return self._table(root).when_empty if root else None

    def has_dropped(self, path: str) -> bool:
        """Whether the path is in a table whose current version has no such file."""
        return self._live_file(path) is None

    def present_path(self, path: str, table_place: str) -> str:
        """Gives the path that a file would have now, if its table has been moved."""
        if self._root_of(path) is None:
            table_id, _, name = table_place.partition("\n")
            for root, table in self._read.items():
                if table.id == table_id:
                    return f"{root}/{name}"
        return path

    def _live_file(self, path: str) -> LiveFile | None:
        if (root := self._root_of(path)) is None:
            return LiveFile({})
        table, name = self._table(root), path.removeprefix(f"{root}/")
        return LiveFile(table.live[name], f"{table.id}\n{name}") if name in table.live else None

    def _table(self, root: str) -> Table:
        if root not in self._read:
            kind = self._kinds[root]
            if kind.read is None:
                raise InputError(f"{root} is {kind.name}, whose files also hold deleted and replaced rows; {EXPORT}")
            self._read[root] = kind.read(root)
        return self._read[root]

    def _look_around(self, folder: str, nearby: list[FileInfo]) -> None:
        self._note_markers(nearby)
        for above in _folders_above(f"{folder}/"):
            self._look_at(above, _WITH_LOG)

    def _root_of(self, path: str) -> str | None:
        """Gives the folder of the table that the path is in. A log covers all below it, and markers only their own."""
        roots = [folder for folder in _folders_above(path) if folder in self._kinds]
        with_log = [root for root in roots if self._kinds[root] in _WITH_LOG]
        own_folder = [root for root in roots if root == path.rpartition("/")[0]]
        return next(iter(with_log + own_folder), None)

    def _look_for_markers(self, folder: str, kinds: tuple[_Kind, ...]) -> None:
        for kind in kinds:
            start = f"{folder}/{kind.marker}"
            below, _, name_start = start.rpartition("/")
            with suppress(PermissionError):
                files = storage.at(folder).walk(below, f"{name_start}*")
                markers = (file for file in files if file.path.startswith(start))
                self._note_markers(list(islice(markers, _FILES_LOOKED_AT)))

    def _note_markers(self, files: list[FileInfo]) -> None:
        for kind in _KINDS:
            for file in files:
                root, marker, rest = file.path.rpartition(f"/{kind.marker}")
                if marker and re.fullmatch(kind.rest, rest):
                    self._kinds[root] = min(kind, self._kinds.get(root, kind), key=_KINDS.index)


def _folders_above(path: str) -> Iterator[str]:
    """Gives the nearest first."""
    while (path := path.rpartition("/")[0]) not in ("", "gs:/"):
        yield path
