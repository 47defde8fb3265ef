"""JSON Lines, and a JSON array of objects. A key whose values share no Arrow type is carried as JSON text."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import pyarrow as pa

from model.data.formats.base import SLICE_ROWS, Hints, Layout, Reader, Rows
from model.data.formats.text_file import (
    HEAD_BYTES,
    Record,
    RecordReader,
    cut_into_slices,
    find_encoding,
    in_tables,
    open_text,
)
from model.errors import InputError
from model.storage import FileInfo

LONGEST_ARRAY = 100_000_000
_MOST_KEYS = 1000
_TEXTS = pa.list_(pa.string())
_UNFIT = (pa.ArrowException, OverflowError, TypeError)
_MAY_NOT_ENCODE = re.compile(r"[\ud800-\udfff]|\\u[dD][89a-fA-F]")
# Python writes NaN for a missing value.
_parse = json.JSONDecoder(parse_constant=lambda name: None if name == "NaN" else float(name)).decode


def survey(file: FileInfo, hints: Hints) -> Layout:
    dialect = {"encoding": hints.encoding or find_encoding(file)}
    types = _Types(file)
    with _open(file, dialect) as stream:
        is_array = re.match(r"\s*\[\s*[{\]]", stream.read(HEAD_BYTES))
        stream.seek(0)
        if is_array:
            types.see(records := _array(file, stream))
            cuts, details = [*range(0, len(records), SLICE_ROWS), len(records)], {}
        else:
            cuts, places = cut_into_slices(
                file, stream, _lines(stream, 0), 0, lambda batch: types.see(batch) and not hints.only_start
            )
            details = {"places": places}
            if types.widened and not hints.only_start:
                stream.seek(0)
                cut_into_slices(file, stream, _lines(stream, 0), 0, types.confirm)
    if cuts[-1] and not types.by_key:
        raise InputError(f"{file.path} is neither one JSON object a line nor an array of them; write it as JSON Lines")
    texts = hints.columns.text_columns(list(types.by_key), file.path) if types.by_key else []
    for role, key in zip(hints.columns.roles, texts, strict=False):
        if role.may_be_list and key in types.with_lists:
            types.by_key[key] = _TEXTS
    return Layout(pa.schema(types.by_key), cuts, {"dialect": dialect, "texts": texts, **details})


@contextmanager
def open_reader(file: FileInfo, layout: Layout, columns: list[str]) -> Iterator[Reader]:
    tabulate = partial(_table, pa.schema(map(layout.schema.field, columns)))
    checked = partial(_with_texts_checked, {key: layout.schema.field(key).type for key in layout.details["texts"]})
    with _open(file, layout.details["dialect"]) as stream:
        if "places" in layout.details:
            yield RecordReader(stream, layout, lambda stream, line: map(checked, _lines(stream, line)), tabulate)
        else:
            yield _ArrayReader(list(map(checked, _array(file, stream))), tabulate)


@dataclass
class _ArrayReader:
    records: list[Record]
    tabulate: Any

    def rows(self, start: int, stop: int) -> Iterator[Rows]:
        return in_tables(self.records[start:stop], self.tabulate)


class _Types:
    """Each key's type, over all the records seen."""

    def __init__(self, file: FileInfo) -> None:
        self._file = file
        self.by_key: dict[str, pa.DataType] = {}
        self.widened: set[str] = set()
        self.with_lists: set[str] = set()

    def see(self, batch: list[Record]) -> bool:
        keys = dict.fromkeys(key for record in batch for key in record.value)
        if len(keys | self.by_key) > _MOST_KEYS:
            raise InputError(f"{self._file.path} has more than {_MOST_KEYS:,} keys; nest the rare ones under one key")
        for key in keys:
            kind = _type_of(values := [record.value.get(key) for record in batch])
            if list in map(type, values):
                self.with_lists.add(key)
            if (known := self.by_key.setdefault(key, kind)) != kind:
                self.by_key[key] = _holding_both(known, kind)
                self.widened.add(key)
        return True

    def confirm(self, batch: list[Record]) -> bool:
        """A wider type need not hold every value: a float cannot hold a long integer."""
        for key in self.widened:
            try:
                _column([record.value.get(key) for record in batch], self.by_key[key])
            except _UNFIT:
                self.by_key[key] = pa.string()
        return True


def _open(file: FileInfo, dialect: dict[str, str]) -> Any:
    """Undecodable bytes get through, to cost only their own line."""
    return open_text(file, dialect["encoding"], errors="surrogateescape", newline="\n")


def _lines(stream: IO[str], line: int) -> Iterator[Record]:
    for number, text in enumerate(iter(stream.readline, ""), line + 1):
        if not text.isspace():
            try:
                value = _parse(text.lstrip("\ufeff"))
            except (ValueError, RecursionError):
                yield Record({}, len(text), number, f"the line is not valid JSON (line {number})")
            else:
                yield _record(value, text, number, "line")


def _array(file: FileInfo, stream: IO[str]) -> list[Record]:
    if len(text := stream.read(LONGEST_ARRAY + 1)) > LONGEST_ARRAY:
        raise InputError(
            f"{file.path} is a JSON array of more than {LONGEST_ARRAY:,} characters; "
            "write it as JSON Lines, as `jq -c '.[]'` does"
        )
    try:
        items = _parse(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file.path} is not a whole JSON array ({error}); write it again") from None
    return [_record(item, json.dumps(item), number, "item") for number, item in enumerate(items, 1)]


def _record(value: object, text: str, number: int, unit: str) -> Record:
    fault = None if isinstance(value, dict) else "not a JSON object"
    if (not text.isascii() or "\\u" in text) and _MAY_NOT_ENCODE.search(text):
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeError:
            fault = "not valid UTF-8; see --encoding"
    if fault:
        return Record({}, len(text), number, f"the {unit} is {fault} ({unit} {number})")
    return Record(value, len(text), number)


def _with_texts_checked(kinds: dict[str, pa.DataType], record: Record) -> Record:
    """A number passes for its digits. Anything else in a text's place would be scored as its JSON."""
    for key, kind in kinds.items():
        value = record.value.get(key)
        fitting = (str, type(None)) if kind == _TEXTS else (str, int, float, type(None))
        if not all(type(each) in fitting for each in (value if kind == _TEXTS and type(value) is list else [value])):
            wanted = "a text or a list of texts; keep only each passage's text" if kind == _TEXTS else "text"
            fault = record.fault or f"{key} is not {wanted} (line {record.last_line})"
            record = record._replace(value=record.value | {key: None}, fault=fault)
    return record


def _type_of(values: list[Any]) -> pa.DataType:
    kinds = set(map(type, values)) - {type(None)}
    with suppress(*_UNFIT):
        if kinds == {str, list} and _type_of([value for value in values if isinstance(value, list)]) == _TEXTS:
            return _TEXTS
        if _is_writable(kind := pa.array(values).type) and not _loses_booleans(values, kind):
            return kind
    return pa.string()


def _loses_booleans(values: list[Any], kind: pa.DataType) -> bool:
    """Among floats, at any depth, Arrow reads true as 1.0."""
    if pa.types.is_struct(kind):
        return any(_loses_booleans([value.get(key.name) for value in values if value], key.type) for key in kind)
    if pa.types.is_list(kind):
        return _loses_booleans([item for value in values if value for item in value], kind.value_type)
    return pa.types.is_floating(kind) and bool in map(type, values)


def _holding_both(left: pa.DataType, right: pa.DataType) -> pa.DataType:
    if {left, right} == {pa.string(), _TEXTS}:
        return _TEXTS
    with suppress(*_UNFIT):
        schemas = [pa.schema({"": kind}) for kind in (left, right)]
        if _is_writable(kind := pa.unify_schemas(schemas, promote_options="permissive").field(0).type):
            return kind
    return pa.string()


def _is_writable(kind: pa.DataType, depth: int = 0) -> bool:
    """Parquet has no empty struct, and an object whose keys are data would become a column for each."""
    if depth > 20 or (pa.types.is_struct(kind) and not 0 < kind.num_fields <= _MOST_KEYS):
        return False
    return all(_is_writable(kind.field(at).type, depth + 1) for at in range(kind.num_fields))


def _table(schema: pa.Schema, objects: list[dict[str, Any]]) -> pa.Table:
    return pa.table([_column([item.get(field.name) for item in objects], field.type) for field in schema], schema)


def _column(values: list[Any], kind: pa.DataType) -> pa.Array:
    if kind == pa.string():
        values = [x if x is None or isinstance(x, str) else json.dumps(x, ensure_ascii=False) for x in values]
    elif kind == _TEXTS:
        values = [[value] if isinstance(value, str) else value for value in values]
    return pa.array(values, kind)
