"""Turns the files, folders and globs that a user names into the files that hold rows."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import unquote

from model import storage
from model.data import table_formats
from model.errors import InputError
from model.storage import FileInfo
from model.storage.base import WILDCARD

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_ABOUT_THE_DATA = re.compile(r"(README|LICEN[SC]E|NOTICE)(\.(md|txt|rst))?|dataset_infos?\.json", re.IGNORECASE)
_OUTPUT_MARKER = re.compile(r"(.+)/_state/(claim\.json|(plans|receipts)/.*)")


class Found(NamedTuple):
    file: FileInfo
    name: str
    """Its path below the folder that the user named."""
    partitions: dict[str, str | None]


def find_files(patterns: Sequence[str], excluding: str | None = None) -> list[Found]:
    """Each file once, however many patterns or links lead to it, and none below the folder `excluding`."""
    distinct: dict[str, Found] = {}
    tables = table_formats.Tables()
    for pattern, (root, matches, nearby) in zip(patterns, storage.in_parallel(_expand, patterns), strict=True):
        live = tables.live_files(root, nearby, matches)
        resolved = {file: storage.canonical(file.path) for file in live}
        wanted = [file for file in live if not (excluding and resolved[file].startswith(f"{excluding}/"))]
        if live and not wanted:
            raise InputError(f"{pattern} is inside the output folder; choose another --output")
        if not wanted:
            raise InputError(f"no files found at {pattern}; give a file, a folder of them or a glob")
        # A file's own name before a link's, because partitions come from the name.
        for file in sorted(_outside_outputs(wanted, nearby), key=lambda file: resolved[file] != file.path):
            name = file.path[len(root) + 1 :]
            found = Found(file._replace(path=resolved[file]), name, _partitions(name) | live[file])
            distinct.setdefault(found.file.path, found)
    return [distinct[path] for path in sorted(distinct)]


def _expand(pattern: str) -> tuple[str, list[FileInfo], list[FileInfo]]:
    """The folder that was searched, the matches, and all that was seen there."""
    if not pattern:
        return "", [], []
    place = storage.at(pattern)
    path = place.canonical(pattern)
    # A name is literal before it is a glob, so that `pairs[1].parquet` means that file.
    if file := place.stat(path):
        return path.rpartition("/")[0], [file], []
    if (literal := _below(path, []))[1]:
        return literal
    steps = path.split("/")
    first_glob = next((at for at, step in enumerate(steps) if _is_glob(step, "/".join(steps[: at + 1]))), None)
    return literal if first_glob is None else _below("/".join(steps[:first_glob]), steps[first_glob:])


def _is_glob(step: str, path: str) -> bool:
    return bool(WILDCARD.search(step)) and next(storage.at(path).walk(path), None) is None


def _below(folder: str, glob: list[str]) -> tuple[str, list[FileInfo], list[FileInfo]]:
    def steps(path: str) -> list[str]:
        return path[len(folder) + 1 :].split("/")

    def needs(path: str) -> bool:
        return path == folder or _matches(steps(path), glob, is_folder=True)

    files = sorted(storage.at(folder).walk(folder, glob[0] if glob else "*", needs))
    return folder, [file for file in files if _matches(steps(file.path), glob)], files


def _matches(steps: list[str], glob: list[str], is_folder: bool = False) -> bool:
    """A glob that ends at a folder takes all that is visible in it. A folder matches if a file below it could."""
    if not glob:
        return not any(map(_is_hidden, steps))
    if not steps:
        return is_folder
    if glob[0] == "**":
        return _matches(steps, glob[1:], is_folder) or (
            not _is_hidden(steps[0]) and _matches(steps[1:], glob, is_folder)
        )
    visible = not _is_hidden(steps[0]) or _is_hidden(glob[0])
    return visible and fnmatchcase(steps[0], glob[0]) and _matches(steps[1:], glob[1:], is_folder)


def _is_hidden(step: str) -> bool:
    """Spark's rule: markers and checksums start with `_` or `.`, but `_key=value` is a partition."""
    is_marker = step.startswith(".") or (step.startswith("_") and "=" not in step) or step.endswith("_$folder$")
    return is_marker or step == "lost+found" or bool(_ABOUT_THE_DATA.fullmatch(step))


def _outside_outputs(files: list[FileInfo], nearby: list[FileInfo]) -> list[FileInfo]:
    """A job's results are input only where nothing else was named, as when they teach a student."""
    outputs = tuple({f"{match[1]}/" for file in nearby if (match := _OUTPUT_MARKER.fullmatch(file.path))})
    return [file for file in files if not file.path.startswith(outputs)] or files


def _partitions(name: str) -> dict[str, str | None]:
    folders = (folder.partition("=") for folder in name.split("/")[:-1])
    return {
        unquote(key): None if value == _NULL_PARTITION else unquote(value)
        for key, equals, value in folders
        if key and equals
    }
