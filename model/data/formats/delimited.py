"""CSV and TSV. Every cell is text, as it was written.

The rows come from the standard library's reader, because it alone can say where in the file a row begins.
"""

import csv
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import pyarrow as pa

from model.data.formats.base import Hints, Layout, Reader
from model.data.formats.text_file import HEAD_BYTES, Record, RecordReader, cut_into_slices, find_encoding, open_text
from model.errors import InputError
from model.storage import FileInfo

_MOST_TITLE_ROWS = 20
_LONGEST_CELL = 1 << 27

csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))


class _QuotingError(InputError):
    pass


def survey(file: FileInfo, hints: Hints) -> Layout:
    encoding = hints.encoding or find_encoding(file)
    with open_text(file, encoding) as stream:
        lines = stream.readlines(HEAD_BYTES)
    title = _title_lines(lines, hints)
    if not (head := "".join(lines[title:])).strip():
        return Layout(pa.schema([]), [0])
    dialect = {"encoding": encoding, **_find_dialect(head, hints.delimiter)}
    try:
        return _survey(file, hints, dialect, title)
    except _QuotingError:
        if dialect["delimiter"] != "\t" or '"' in head:
            raise
        return _survey(file, hints, dialect | {"quoted": False}, title)


def _survey(file: FileInfo, hints: Hints, dialect: dict[str, Any], title: int) -> Layout:
    with open_text(file, dialect["encoding"]) as stream:
        for _ in range(title):
            stream.readline()
        header, line = _header(file, stream, dialect, hints)
        line += title
        if len(header) > 1 and all(name.startswith(" ") for name in header[1:]):
            dialect, header = dialect | {"spaced": True}, [name.strip(' "') for name in header]
        unnamed = {at for at, name in enumerate(header) if not name.strip()}
        width = max(set(range(len(header))) - unnamed) + 1

        def see(batch: list[Record]) -> bool:
            unnamed.difference_update([at for at in unnamed if any(_cell(record.value, at) for record in batch)])
            return not hints.only_start

        records = _records(file, dialect, (width, len(header)), stream, line)
        cuts, places = cut_into_slices(file, stream, records, line, see)
    # A column with neither name nor values is only a stray delimiter.
    columns = [
        (name if name.strip() else f"column_{at + 1}", at) for at, name in enumerate(header) if at not in unnamed
    ]
    details = {"dialect": dialect, "places": places, "cells": dict(columns), "widths": (width, len(header))}
    return Layout(pa.schema((name, pa.string()) for name, _ in columns), cuts, details)


@contextmanager
def open_reader(file: FileInfo, layout: Layout, columns: list[str]) -> Iterator[Reader]:
    dialect, cells = layout.details["dialect"], layout.details["cells"]

    def tabulate(rows: list[list[str]]) -> pa.Table:
        return pa.table({name: pa.array([_cell(row, cells[name]) for row in rows], pa.string()) for name in columns})

    with open_text(file, dialect["encoding"]) as stream:
        yield RecordReader(stream, layout, partial(_records, file, dialect, layout.details["widths"]), tabulate)


def _find_dialect(head: str, delimiter: str | None) -> dict[str, Any]:
    import duckdb

    query = (
        "from sniff_csv($path, header=true, all_varchar=true, comment='', ignore_errors=true{}) select Delimiter, Quote"
    )
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as sample, duckdb.connect() as database:
        sample.write(head.replace("\r\n", "\n").replace("\r", "\n"))
        sample.flush()
        given = {"delimiter": delimiter} if delimiter else {}
        try:
            ((delimiter, quote),) = database.execute(
                query.format(", delim=$delimiter" * len(given)), {"path": sample.name} | given
            ).fetchall()
        except duckdb.Error:
            delimiter, quote = delimiter or ",", '"'
    # Tab-separated files often leave their quotation marks as they are.
    return {"delimiter": delimiter, "quoted": delimiter != "\t" or quote == '"' or '"' not in head}


def _reader(stream: IO[str], dialect: dict[str, Any]) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if dialect["quoted"] else csv.QUOTE_NONE
    # By readline, because iterating over a stream disables its `tell`.
    return csv.reader(
        iter(stream.readline, ""),
        delimiter=dialect["delimiter"],
        quoting=quoting,
        skipinitialspace=dialect.get("spaced", False),
        strict=True,
    )


def _title_lines(lines: list[str], hints: Hints) -> int:
    """How many come before the first that names the task's columns."""
    marks = f'[{re.escape(hints.delimiter or "")}",;\t|]'
    return next(
        (at for at, line in enumerate(lines[:_MOST_TITLE_ROWS]) if hints.columns.is_met_by(re.split(marks, line))), 0
    )


def _header(file: FileInfo, stream: IO[str], dialect: dict[str, Any], hints: Hints) -> tuple[list[str], int]:
    """With the number of lines up to its end."""
    reader = _reader(stream, dialect)
    with _explained(file, lambda: reader.line_num):
        cells: list[str] = next(filter(any, reader), [])
    try:
        hints.columns.text_columns([cell.strip(' "')[:200] for cell in cells], file.path)
    except InputError as error:
        raise InputError(
            f"{error}. The file needs a header row; it was split at {dialect['delimiter']!r}, which --delimiter changes"
        ) from None
    return cells, reader.line_num


def _records(
    file: FileInfo, dialect: dict[str, Any], widths: tuple[int, int], stream: IO[str], line: int
) -> Iterator[Record]:
    reader, (least, most), first = _reader(stream, dialect), widths, line + 1
    with _explained(file, lambda: first):
        for cells in reader:
            # With one column, an empty cell is a row without a text, which is to be rejected and not passed over.
            content = "".join(cells)
            if len(cells) == most == 1 or (content.strip() if len(cells) == 1 else content):
                fits = least <= len(cells) and not any(cells[most:])
                fault = "" if fits else f"the row has another number of cells than the header (line {first})"
                yield Record(cells, len(content), line + reader.line_num, fault)
            first = line + reader.line_num + 1


@contextmanager
def _explained(file: FileInfo, line: Callable[[], int]) -> Iterator[None]:
    try:
        yield
    except csv.Error as error:
        raise _QuotingError(
            f"{file.path} has a stray quotation mark in the row at line {line()} ({error}), so where its rows end is "
            "unclear; put that cell in quotation marks and double those inside it, or check --delimiter"
        ) from None


def _cell(cells: list[str], at: int) -> str | None:
    return cells[at] if at < len(cells) else None
