"""The two ways in which Spark marks the files of a finished write, and leaves the others in place."""

import json
import re
from urllib.parse import unquote

from model import storage
from model.data.tables.base import EXPORT, Table
from model.errors import InputError

_SINK_LOG = re.compile(r"\d+(\.compact)?")
_MARKER = re.compile(r"_(?:started|committed)_(\d+)")
_WRITE_OF_A_PART = re.compile(r"-tid-(\d+)-")


def read_sink_log(root: str) -> Table:
    """Reads a streaming sink. Its files are known by name, since the log has the paths that they had when written."""
    paths = [file.path for file in storage.at(root).walk(root)]
    log_folder = f"{root}/_spark_metadata/"
    logs = [path for path in paths if _SINK_LOG.fullmatch(path.removeprefix(log_folder))]
    lines = (line for log in storage.in_parallel(storage.read, logs) for line in log.splitlines()[1:])
    committed = {unquote(_name(json.loads(line)["path"])) for line in lines}
    return Table(root, {path.removeprefix(f"{root}/"): {} for path in paths if _name(path) in committed})


def read_commit_markers(folder: str) -> Table:
    """Reads a folder that Databricks wrote. Each of its `_committed_*` files lists what one write added and removed."""
    paths = [file.path for file in storage.at(folder).walk(folder)]
    names = [path.removeprefix(f"{folder}/") for path in paths]
    commits = [f"{folder}/{name}" for name in names if name.startswith("_committed_")]
    changes = storage.in_parallel(_added_and_removed, commits)
    added = {name for own, _ in changes for name in own}
    removed = {name for _, own in changes for name in own}
    marked_writes = {match[1] for name in names if (match := _MARKER.fullmatch(name))}

    def is_live(name: str) -> bool:
        if name in added or name in removed:
            return name not in removed
        # A marked write is unfinished, or its commit has left this file out. A file of no such write counts.
        write = _WRITE_OF_A_PART.search(name)
        return "/" in name or not write or write[1] not in marked_writes

    return Table(folder, {name: {} for name in names if is_live(name)})


def _added_and_removed(path: str) -> tuple[list[str], list[str]]:
    try:
        commit = json.loads(storage.read(path))
        return commit.get("added", []), commit.get("removed", [])
    except (AttributeError, ValueError):
        raise InputError(
            f"{path} is not a whole commit of Databricks; wait for its write to end, or {EXPORT}"
        ) from None


def _name(path: str) -> str:
    return path.rpartition("/")[2]
