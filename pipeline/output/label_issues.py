"""Writes the shortlisted rows, with their input columns fetched from the parts."""

from contextlib import ExitStack
from itertools import groupby

import numpy as np
import pyarrow as pa

from model import storage
from model.data.nested_types import without_dictionaries
from model.data.picking import picked_rows
from pipeline.audit.summary import Example
from pipeline.input.footers import extended
from pipeline.job import GIVEN_LABEL, SOURCE_FILE, SOURCE_ROW
from pipeline.output.claim import Run
from pipeline.output.folder import LABEL_ISSUES
from pipeline.output.parts import Draft
from pipeline.output.reuse import read_part


def write_label_issues(run: Run, any_part: str, issues: list[Example]) -> None:
    job = run.job
    prediction = job.added(*(name for name in job.scorer.task.columns if name not in job.scorer.task.embedded))
    columns = [*run.plan.schema.names, *prediction]
    in_place_order = sorted(issues, key=_place)
    by_part = [list(group) for _, group in groupby(in_place_order, lambda issue: issue.part)]
    fetched = storage.in_parallel(lambda group: _fetch(run, group, columns), by_part)
    rows = dict(zip(map(_place, in_place_order), (row for group in fetched for row in group), strict=True))

    empty = next(iter(read_part(run, any_part, columns))).slice(0, 0)
    table = pa.concat_tables(
        [empty.cast(without_dictionaries(empty.schema)), *(rows[_place(issue)] for issue in issues)]
    )
    origin = [
        pa.array([issue.given for issue in issues], pa.string()),
        pa.array([issue.source_file for issue in issues], pa.string()),
        pa.array([issue.source_row for issue in issues], pa.int64()),
    ]
    added = dict(zip(job.added_beside(columns, GIVEN_LABEL, SOURCE_FILE, SOURCE_ROW), origin, strict=True))
    table = extended(table.columns, table.schema.with_metadata(run.plan.schema.metadata or {}), added)
    with ExitStack() as stack:
        Draft(run.folder.path(LABEL_ISSUES), stack).write(table)


def _place(issue: Example) -> tuple[str, int]:
    return issue.part, issue.part_row


def _fetch(run: Run, issues: list[Example], columns: list[str]) -> list[pa.Table]:
    """One table a row, from one part."""
    found = picked_rows(read_part(run, issues[0].part, columns), np.array([issue.part_row for issue in issues]))
    return [table.slice(row, 1) for table in found for row in range(len(table))]
