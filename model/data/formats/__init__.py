"""The kinds of file that can be read. A format is one module and one line here; see `base`."""

from pathlib import PurePosixPath

from model import storage
from model.data.formats import delimited, json_lines, parquet
from model.data.formats.base import Format
from model.errors import InputError
from model.storage import FileInfo

FORMATS = {
    "parquet": Format((".parquet", ".parq", ".pq"), parquet.survey, parquet.open_reader),
    "csv": Format((".csv", ".tsv", ".tab", ".txt"), delimited.survey, delimited.open_reader),
    "json": Format((".jsonl", ".ndjson", ".json"), json_lines.survey, json_lines.open_reader),
}

_OTHERS = {
    b"PK\x03\x04": "an Excel or OpenDocument spreadsheet, or a ZIP archive",
    b"\xd0\xcf\x11\xe0": "an Excel spreadsheet",
    b"ARROW1": "an Arrow or Feather file",
    b"\xff\xff\xff\xff": "an Arrow stream",
    b"ORC\x11": "an ORC file",
    b"Obj\x01": "an Avro file",
    b"SQLite format": "an SQLite database",
    b"%PDF-": "a PDF document",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"PARE": "an encrypted Parquet file",
}


def format_of(file: FileInfo) -> str:
    """Parquet under any name, and text by its extension."""
    with storage.at(file.path).open(file) as stream:
        head = stream.read(16)
    suffix = PurePosixPath(file.path.lower().removesuffix(".gz")).suffix
    if head.startswith(b"PAR1"):
        return "parquet"
    kind = next((kind for signature, kind in _OTHERS.items() if head.startswith(signature)), None)
    named = next((name for name, known in FORMATS.items() if suffix in known.suffixes), None)
    if kind or (head and not named):
        kind = kind or (f"a {suffix} file" if suffix else "not Parquet, and has no extension to tell its format by")
        raise InputError(
            f"{file.path} is {kind}; save it as Parquet, .csv, .tsv or .jsonl (the last three may be .gz), "
            "or leave it out by naming the other files with a glob"
        )
    return named or "parquet"
