"""The results of files that have left the input: which are kept, and what to say of the rest."""

from collections import Counter, defaultdict
from contextlib import suppress

import pyarrow as pa

from model.data.formats.base import Layout
from model.data.formats.parquet import open_parquet
from model.data.sources import Source
from model.errors import InputError
from pipeline.audit.findings import lost_warning
from pipeline.input.slices import Slice
from pipeline.job import Job
from pipeline.output.folder import Listing, parse_receipt
from pipeline.output.history import History
from pipeline.output.plan import Plan


def last_versions(departed: list[Slice], history: History) -> list[Slice]:
    """For each file, the slices of its last content; or of an earlier one, if the last was left unfinished."""
    versions: defaultdict[str, defaultdict[str, list[Slice]]] = defaultdict(lambda: defaultdict(list))
    for item in departed:
        if item.rows and not (item.is_superseded and item.part in history.aside_before):
            versions[item.path][item.version].append(item)

    def preference(slices: list[Slice]) -> tuple[bool, float]:
        return sum(item.rows for item in slices) == slices[0].file_rows, max(item.planned for item in slices)

    return [item for of_file in versions.values() for item in max(of_file.values(), key=preference)]


def as_sources(job: Job, finished: dict[str, str], slices: list[Slice], listing: Listing) -> dict[str, list[Source]]:
    """By part, its carried columns, which stand in for the input's. One footer tells each schema."""
    schemas: dict[str, pa.Schema] = {}
    sources = {}
    for item in (item for item in slices if item.part in finished):
        files, receipt = listing.part_files(item.part), parse_receipt(finished[item.part])
        kind = receipt.schema if receipt else item.part
        with suppress(InputError):
            if kind not in schemas:
                with open_parquet(files[0]) as parquet:
                    whole = parquet.schema_arrow
                schemas[kind] = pa.schema(list(whole)[: -len(job.score_columns)], whole.metadata)
            layout = Layout(schemas[kind], [0, item.rows])
            sources[item.part] = [Source(file, item.part, {}, "parquet", layout) for file in files]
    return sources


def warnings(job: Job, history: History, others: list[Slice], wanted: list[Slice], plan: Plan) -> list[str]:
    """Warnings about results of departed files that the folder will not hold. `others` are not of the input."""
    parts, found = {item.part for item in plan.slices}, []
    fate = "deleted" if job.request.deletes else "set aside"
    if lost := [item for item in wanted if item.part not in parts]:
        found.append(lost_warning(sum(item.rows for item in lost), lost[0].path))
    rows = Counter[str]()
    for item in wanted:
        rows[item.path] += item.rows
    if partial := [item for item in wanted if rows[item.path] < item.file_rows]:
        first = partial[0]
        found.append(
            f"Only {rows[first.path]:,} of the {first.file_rows:,} rows of {first.path} are here, "
            "and it has left the input."
        )

    present = {*plan.sources, *plan.columnless, *rows}
    in_view = history.listing.parts - history.aside_before
    if leaving := last_versions(
        [item for item in others if item.path not in present and item.part in in_view], history
    ):
        remedy = "; run with --append to bring them back and keep them" * (not job.request.overwrite)
        cause = ", because other settings made them" if job.request.append else remedy
        found.append(
            f"{sum(item.rows for item in leaving):,} rows of files that are no longer in the input, "
            f"such as {leaving[0].path}, were {fate}{cause}."
        )
    digests = {item.source.file.path: item.digest for item in plan.inputs}
    outdated = [item for item in others if digests.get(item.path) not in (None, item.digest) and item.part in in_view]
    if job.request.append and not job.request.overwrite and (changed := last_versions(outdated, history)):
        found.append(
            f"{sum(item.rows for item in changed):,} rows of files that have since changed, such as {changed[0].path}, "
            "were replaced; for --append to keep each day's rows, give each day's file its own name."
        )
    if orphans := in_view - parts - {item.part for item in others}:
        found.append(f"{len(orphans):,} parts of which no record is left were {fate}.")
    return found
