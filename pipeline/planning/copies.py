"""Finds the files that have left while their rows are still in the input: in a copy, or compacted with others."""

from collections import defaultdict
from contextlib import closing, suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from model import storage
from model.data.sources import SourceReader
from pipeline.input.digests import as_keys
from pipeline.input.slices import Input, Slice
from pipeline.job import Job
from pipeline.output.history import History, KnownFile
from pipeline.planning.identity import are_beyond_chance, has_its_name_or_time, may_share_rows
from pipeline.planning.same_rows import (
    UNREADABLE,
    InputRows,
    StoredRows,
    first_rows,
    first_texts_of,
    input_rows,
    stored_rows,
)


class Copies(NamedTuple):
    """Each holds the ids of files whose rows are all in the input."""

    certain: set[str]
    doubtful: set[str]
    """The input's rows may only look like theirs."""


class _Haystack:
    """An input file's rows, in which rows are quickly found."""

    def __init__(self, item: Input, rows: InputRows) -> None:
        self.item, self.rows = item, rows
        self._order = np.argsort(rows.carried)
        self._sorted = rows.carried[self._order]

    def counts(self, hashes: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._sorted, hashes, "right") - np.searchsorted(self._sorted, hashes, "left")

    def places_of_first_row(self, stored: StoredRows) -> np.ndarray:
        first = np.searchsorted(self._sorted, stored.carried[0])
        places = self._order[first : first + self.counts(stored.carried[:1])[0]]
        places = places[self.rows.text_keys[places] == stored.digest.first_texts]
        if columns := stored.digest.columns:
            places = places[as_keys(self.rows.columns[places]) == columns.first_row]
        return places


def find_copies(job: Job, history: History, files: list[KnownFile], inputs: list[Input]) -> Copies:
    by_path = {item.path: item for item in inputs}

    @cache
    def haystack(path: str, schema: pa.Schema, names: tuple[str, ...]) -> _Haystack | None:
        rows = _all_rows(job, by_path[path], schema, names)
        return _Haystack(by_path[path], rows) if rows else None

    copies, holders_of_small = Copies(set(), set()), {}
    first_rows_in = defaultdict(set)
    for file in _suspects(job, history, files, inputs):
        # A damaged part is left out in any case.
        parts = [(item, rows) for item in file.slices if (rows := stored_rows(job, history, item)).is_whole]
        stored = [rows for _, rows in parts]
        if not stored or not all(each.has_texts or each.digest.columns for each in stored):
            continue
        schema, names = stored[-1].schema, stored[-1].hashed_columns
        rivals = [item.path for item in inputs if may_share_rows(file.origin, item)]
        haystacks = [found for path in rivals if (found := haystack(path, schema, names))]
        hashes, counts = np.unique(np.concatenate([each.carried for each in stored]), return_counts=True)
        with_first_row = [each for each in haystacks if len(each.places_of_first_row(stored[0]))]
        if not with_first_row or (sum(each.counts(hashes) for each in haystacks) < counts).any():
            continue

        for each in with_first_row:
            first_rows_in[each.item.path].add((stored[0].digest.first_texts, stored[0].carried[0]))
        if any(_holds_for_certain(job, each, parts) for each in with_first_row):
            copies.certain.add(file.id)
        elif are_beyond_chance(hashes) or any(_may_be_it_moved(file, each.item) for each in with_first_row):
            copies.doubtful.add(file.id)
        else:
            holders_of_small[file.id] = [each.item.path for each in with_first_row]

    # Chance explains that a file has the rows of one small file, but hardly those of several.
    for file_id, holders in holders_of_small.items():
        if any(len(first_rows_in[path]) > 1 for path in holders):
            copies.doubtful.add(file_id)
    return copies


def is_being_copied(job: Job, history: History, file: KnownFile, item: Input) -> bool:
    """Whether the input file has the first rows of the known one, and no others. Its last may be half written."""
    if job.settings.keep_columns is not None or item.source.rows >= file.slices[-1].stop:
        return False
    if first_rows(job, item, 1, ()).text_keys.tolist() != [first_texts_of(job, history, file.slices[0])]:
        return False
    stored = [stored_rows(job, history, each) for each in file.slices]
    if not all(each.is_whole for each in stored) or not (now := _all_rows(job, item, stored[-1].schema, ())):
        return False
    has_half_a_line = now.text_keys[-1] == 0
    hashes = now.carried[:-1] if has_half_a_line else now.carried
    before = np.concatenate([each.carried for each in stored])
    return are_beyond_chance(hashes) and np.array_equal(hashes, before[: len(hashes)])


def _suspects(job: Job, history: History, files: list[KnownFile], inputs: list[Input]) -> list[KnownFile]:
    """Gives the files whose first texts are in the input. This reads only the input's texts."""
    inputs = [item for item in inputs if any(may_share_rows(file.origin, item) for file in files)]
    if not inputs:
        return []
    keys = storage.in_parallel(partial(first_texts_of, job, history), [file.slices[0] for file in files])
    wanted = np.array([key or 0 for key in keys], np.uint32)

    def found_in(item: Input) -> np.ndarray:
        return wanted[np.isin(wanted, first_rows(job, item, item.source.rows, ()).text_keys)]

    found = set(np.concatenate(storage.in_parallel(found_in, inputs)).tolist())
    return [file for file, key in zip(files, keys, strict=True) if key in found]


def _holds_for_certain(job: Job, haystack: _Haystack, parts: list[tuple[Slice, StoredRows]]) -> bool:
    """Whether it has a file's rows one after another, in all their columns, and chance cannot explain that."""
    is_all_known = all(rows.digest.columns and rows.digest.columns.are_all for _, rows in parts)
    if job.settings.keep_columns is not None and not is_all_known:
        return False
    first, of_first = parts[0]
    for start in (haystack.places_of_first_row(of_first) - first.start).tolist():
        if not all(rows.agrees_with(haystack.rows.stretch(start + item.start, item.rows)) for item, rows in parts):
            continue
        own = haystack.rows.stretch(start, parts[-1][0].stop)
        if are_beyond_chance(own.carried + own.columns):
            return True
        if start == 0 and has_its_name_or_time(first.origin, haystack.item):
            return True
    return False


def _may_be_it_moved(file: KnownFile, item: Input) -> bool:
    """A move within a bucket, or by a copy, keeps a file's last name and its bytes, but not its time."""
    has_last_name = file.origin.path.rpartition("/")[2] == item.path.rpartition("/")[2]
    return has_last_name and file.slices[-1].stop == item.source.rows


def _all_rows(job: Job, item: Input, schema: pa.Schema, names: tuple[str, ...]) -> InputRows | None:
    """Gives None for a file whose values do not fit the schema."""
    with closing(SourceReader()) as reader, suppress(*UNREADABLE):
        return input_rows(job, item, range(item.source.rows), schema, names, reader)
    return None
