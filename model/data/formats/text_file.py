"""What CSV and JSON Lines share: a file of records, cut into slices that are found again by their positions."""

import gzip
import io
import zlib
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any, NamedTuple

from charset_normalizer import from_bytes

from model import storage
from model.data.batching import packed
from model.data.formats.base import SLICE_ROWS, Layout, Rows, batch_share
from model.errors import InputError
from model.storage import FileInfo

HEAD_BYTES = 1 << 18
_BUFFER_BYTES = 1 << 20
# A gzipped file can only be read from its start. Capping its slices keeps the skipping linear in its size.
_MOST_GZIPPED_SLICES = 64


class Record(NamedTuple):
    value: Any
    size: int
    last_line: int
    fault: str = ""


Records = Callable[[IO[str], int], Iterator[Record]]
"""Of a stream, given how many lines lie before its position."""


@contextmanager
def open_bytes(file: FileInfo) -> Iterator[IO[bytes]]:
    with storage.at(file.path).open(file) as raw:
        stream: Any = io.BufferedReader(raw, _BUFFER_BYTES)
        try:
            yield gzip.GzipFile(fileobj=stream) if _is_gzipped(file) else stream  # type: ignore[misc]
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{file.path} is not a whole gzip file ({error}); write it again") from None


@contextmanager
def open_text(file: FileInfo, encoding: str, errors: str = "strict", newline: str = "") -> Iterator[IO[str]]:
    with open_bytes(file) as stream:
        try:
            yield io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding, errors, newline)
        except UnicodeError:
            raise _other_encoding(file, encoding) from None


def find_encoding(file: FileInfo) -> str:
    """Only among Unicode's: the legacy encodings all fit any bytes, so a guess could misread a file silently."""
    with open_bytes(file) as stream:
        head = stream.read(4)
    match = from_bytes(head, threshold=1, cp_isolation=["utf_16", "utf_32"]).best()
    return match.encoding if match and match.bom else "utf-8"


def cut_into_slices(
    file: FileInfo, stream: IO[str], records: Iterator[Record], line: int, see: Callable[[list[Record]], bool]
) -> tuple[list[int], list[tuple[int, int]]]:
    """The cuts, and the position and line at each. `see` is shown each slice, and says whether to go on."""
    cuts, places = [0], [(stream.tell(), line)]
    while batch := _one_batch(records):
        cuts.append(cuts[-1] + len(batch))
        places.append((stream.tell(), batch[-1].last_line))
        if not see(batch):
            break
    step = len(cuts) // _MOST_GZIPPED_SLICES + 1 if _is_gzipped(file) else 1
    kept = [*range(0, len(cuts) - 1, step), len(cuts) - 1]
    return [cuts[at] for at in kept], [places[at] for at in kept]


@dataclass
class RecordReader:
    stream: IO[str]
    layout: Layout
    records: Records
    tabulate: Callable[[list[Any]], Any]

    def rows(self, start: int, stop: int) -> Iterator[Rows]:
        at = bisect(self.layout.cuts, start) - 1
        position, line = self.layout.details["places"][at]
        if position != self.stream.tell():
            self.stream.seek(position)
        first = self.layout.cuts[at]
        yield from in_tables(islice(self.records(self.stream, line), start - first, stop - first), self.tabulate)


def in_tables(records: Iterable[Record], tabulate: Callable[[list[Any]], Any]) -> Iterator[Rows]:
    batches = packed(records, lambda record: batch_share(1, record.size))
    batch: list[Record] | None = next(batches, [])
    while batch is not None:
        faults = {row: record.fault for row, record in enumerate(batch) if record.fault}
        yield Rows(tabulate([record.value for record in batch]), faults)
        batch = next(batches, None)


def _one_batch(records: Iterator[Record]) -> list[Record]:
    """Reads no record ahead, so that the stream's position is that of the next."""
    batch, size = [], 0
    for record in islice(records, SLICE_ROWS):
        batch.append(record)
        if batch_share(0, size := size + record.size) >= 1:
            break
    return batch


def _is_gzipped(file: FileInfo) -> bool:
    return file.path.lower().endswith(".gz")


def _other_encoding(file: FileInfo, encoding: str) -> InputError:
    return InputError(
        f"{file.path} is not {encoding} text; name its encoding, such as --encoding=cp1252 for Excel's plain CSV "
        "in Western Europe and the Americas"
    )
