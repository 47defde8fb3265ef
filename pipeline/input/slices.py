"""A slice is a stretch of one input file's rows. Each becomes one part of the output."""

import re
from itertools import pairwise
from typing import NamedTuple

from model.data.sources import Source
from pipeline.job import fingerprint


class Slice(NamedTuple):
    """Says enough of its origin to stand when the file is gone."""

    part: str
    """Its part's file name. The same rows under the same settings always get the same one."""
    path: str
    digest: str
    start: int
    rows: int
    file_rows: int
    naming: str
    """The fingerprint of the settings, as in `part`."""
    planned: float
    """When its file was last in the input."""
    is_superseded: bool = False
    """Whether the file has been seen with other content since."""

    @property
    def version(self) -> str:
        """What the slices of one content of one file share."""
        return self.part.rpartition("-")[0]


class Input(NamedTuple):
    source: Source
    digest: str

    def slices(self, naming: str, planned: float, at_least_one: bool = False) -> list[Slice]:
        source, layout = self.source, self.source.layout
        readable = re.sub(r"[^A-Za-z0-9]+", "_", source.name.removesuffix(".parquet"))[:60]
        dialect = [layout.details["dialect"]] if "dialect" in layout.details else []
        identity = fingerprint(naming, source.file.path, self.digest, source.own_partitions, layout.cuts, *dialect)
        origin = source.file.path, self.digest
        return [
            Slice(
                f"part-{readable}-{identity[:16]}-{at:012}.parquet", *origin, at, end - at, source.rows, naming, planned
            )
            for at, end in list(pairwise(layout.cuts)) or [(0, 0)] * at_least_one
        ]
