"""Delta tables."""

import re
import tempfile
from collections import Counter
from functools import lru_cache
from urllib.parse import unquote

import pyarrow as pa

from model import storage
from model.data.tables.base import EXPORT, NoRows, Table
from model.errors import InputError
from model.storage import FileInfo

_VERSIONED = re.compile(r"/_delta_log/(?P<version>\d{20})\.(?P<kind>[^/]+)$")
_CHECKPOINT = re.compile(r"checkpoint(\.\d{10}\.(?P<files>\d{10})|\.[0-9a-f-]{36})?\.(parquet|json)")


def read_delta_log(root: str) -> Table:
    stored = list(storage.at(root).walk(root))
    log = _since_last_checkpoint(root, stored)
    table = _from_bucket(root, log) if storage.is_remote(root) else _read(root, root, log)
    if missing := {f"{root}/{name}" for name in table.live} - {file.path for file in stored}:
        raise _refusal(root, f"whose log names {min(missing)}, which is not there")
    return table


def _read(root: str, folder: str, log: tuple[FileInfo, ...]) -> Table:
    """`folder` has the table's log."""
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    try:
        table = DeltaTable(folder)
        metadata = table.metadata()
        has_vectors = "deletionVectors" in (table.protocol().reader_features or [])
        if metadata.configuration.get("delta.columnMapping.mode", "none") != "none":
            raise _refusal(root, "with column mapping, which pairscore cannot read")
        if has_vectors and (folder != root or pa.table(table.deletion_vectors()).num_rows):
            raise _refusal(root, "with deletion vectors, which pairscore cannot read")
        actions = pa.table(table.get_add_actions(flatten=True))
        schema = pa.schema(table.schema().to_arrow())
    except DeltaError as error:
        raise _refusal(root, f"whose log cannot be read ({error})") from None

    values = {key: actions[f"partition.{key}"].cast(pa.string()).to_pylist() for key in metadata.partition_columns}
    live = {
        unquote(path): {key: column[row] for key, column in values.items()}
        for row, path in enumerate(actions["path"].to_pylist())
    }
    fields = [field.with_type(pa.string()) if field.name in values else field for field in schema]
    return Table(metadata.id, live, NoRows(max(log), pa.schema(fields)))


@lru_cache(maxsize=8)
def _from_bucket(root: str, log: tuple[FileInfo, ...]) -> Table:
    """Delta's library has its own client for buckets, with its own credentials, so it is given a copy of the log."""
    with tempfile.TemporaryDirectory() as folder:
        storage.in_parallel(lambda file: storage.write(folder + file.path[len(root) :], storage.read(file.path)), log)
        return _read(root, folder, log)


def _since_last_checkpoint(root: str, stored: list[FileInfo]) -> tuple[FileInfo, ...]:
    """Gives the files of the log that tell the current version. A checkpoint counts once all its files are there."""
    names = {file: name for file in stored if (name := _VERSIONED.match(file.path, len(root)))}
    checkpoints = Counter[tuple[str, int]]()
    for name in names.values():
        if checkpoint := _CHECKPOINT.fullmatch(name["kind"]):
            checkpoints[name["version"], int(checkpoint["files"] or 1)] += 1
    latest = max((version for (version, files), found in checkpoints.items() if found >= files), default="")
    needed = [file for file, name in names.items() if name["version"] >= latest and name["kind"] != "crc"]
    sidecars = [file for file in stored if file.path.startswith(f"{root}/_delta_log/_sidecars/")]
    return (*needed, *sidecars)


def _refusal(root: str, cause: str) -> InputError:
    return InputError(f"{root} is a Delta table {cause}; {EXPORT}")
