"""A run's plan: which slices the folder is to hold, which of them it holds already, and what becomes of the rest."""

from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from model.data.batching import packed
from model.data.formats.base import SLICE_ROWS
from model.data.sources import Source
from model.scoring.agreement import Calibration
from model.scoring.spec import deciding_results
from pipeline.input.slices import Input, Slice
from pipeline.job import fingerprint

_MOST_SLICES_PER_UNIT = 128


class Record(NamedTuple):
    """What a folder was made with."""

    settings: dict[str, Any]
    naming: str
    """The fingerprint in its parts' names. It stays as it began when only the audit's settings change."""
    calibration: Calibration | None = None


@dataclass(frozen=True)
class Plan:
    record: Record
    inputs: list[Input]
    schema: pa.Schema
    """Of the carried columns."""
    started: float
    reading: str
    """A fingerprint of the hints with which the inputs were surveyed."""
    kept: list[Slice] = field(default_factory=list)
    """Those of files that have left the input, with `--append`."""
    displaced: list[Slice] = field(default_factory=list)
    """The other parts in the folder, where their origin is known."""
    aside_before: frozenset[str] = frozenset()
    """The parts that the last commit left aside."""
    finished: dict[str, str] = field(default_factory=dict)
    """The parts that earlier runs wrote, each with its receipt's name, or none if it has lost that."""
    restamp: frozenset[str] = frozenset()
    """Those of them that are whole, but were copied or moved since their receipt."""
    columnless: list[str] = field(default_factory=list)
    """Files that are in the input but have nothing to read."""
    warnings: list[str] = field(default_factory=list)
    folder_state: str = ""
    """As the planner saw it."""

    @cached_property
    def sources(self) -> dict[str, Source]:
        return {item.source.file.path: item.source for item in self.inputs}

    @cached_property
    def slices(self) -> list[Slice]:
        slices = [part for item in self.inputs for part in item.slices(self.record.naming, self.started)] + self.kept
        # An input without rows still gets a part, so that readers find the schema.
        return slices or self.inputs[0].slices(self.record.naming, self.started, at_least_one=True)

    @cached_property
    def units(self) -> list[list[Slice]]:
        """A unit is what a worker takes at once. Small slices share one, and its batches. Finished ones come last."""
        in_order = sorted(self.slices, key=lambda item: item.part in self.finished)
        return list(packed(in_order, lambda item: max(item.rows / SLICE_ROWS, 1 / _MOST_SLICES_PER_UNIT)))

    def share(self, index: int, shares: int) -> Iterator[int]:
        """The numbers of an even share of the unfinished units, and of the finished. Neighbours stay together."""
        unfinished = bisect(self.units, False, key=lambda unit: unit[0].part in self.finished)
        for numbers in (range(unfinished), range(unfinished, len(self.units))):
            yield from numbers[len(numbers) * index // shares : len(numbers) * (index + 1) // shares]

    @property
    def rows(self) -> int:
        return sum(item.rows for item in self.slices)

    @property
    def reused_rows(self) -> int:
        return sum(item.rows for item in self.slices if item.part in self.finished)

    @cached_property
    def schema_fingerprint(self) -> str:
        return fingerprint([(column.name, str(column.type), column.nullable) for column in self.schema])[:12]

    @cached_property
    def audit_fingerprint(self) -> str:
        settings = self.record.settings
        return fingerprint(
            {name: settings[name] for name, value in deciding_results(settings).items() if value != settings.get(name)}
        )[:8]

    @cached_property
    def input_fingerprint(self) -> str:
        return fingerprint([(source.file.path, digest, source.own_partitions) for source, digest in self.inputs])
