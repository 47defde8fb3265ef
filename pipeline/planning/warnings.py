"""Warns of the earlier results that the folder will no longer show."""

from collections import Counter

from pipeline.audit.findings import lost_warning
from pipeline.input.slices import Slice, Standing
from pipeline.job import Job
from pipeline.output.folder import Listing
from pipeline.output.plan import Plan
from pipeline.planning.departed import Departed


def warnings_of_departed(job: Job, listing: Listing, departed: Departed, plan: Plan) -> list[str]:
    parts = {item.part for item in plan.slices}
    return departed.warnings + _of_missing(departed.wanted, parts) + _of_leaving(job, listing, departed, plan)


def _of_missing(wanted: list[Slice], parts: set[str]) -> list[str]:
    """Warns of the rows that `--append` cannot keep, because their parts are damaged or were never written."""
    warnings = []
    if lost := [item for item in wanted if item.part not in parts]:
        warnings.append(lost_warning(_rows(lost), lost[0].path))
    rows = Counter[str]()
    for item in wanted:
        rows[item.file_id] += item.rows
    if unfinished := next((item for item in reversed(wanted) if rows[item.file_id] < item.content.rows), None):
        warnings.append(
            f"Only {rows[unfinished.file_id]:,} of the {unfinished.content.rows:,} rows of {unfinished.path} are here, "
            "and it has left the input."
        )
    return warnings


def _of_leaving(job: Job, listing: Listing, departed: Departed, plan: Plan) -> list[str]:
    """Warns of the parts that this run takes out of view. Those that are aside already were warned of before."""
    request, warnings = job.request, []
    fate = "deleted" if request.deletes else "set aside"
    present = {*plan.sources, *plan.columnless}
    broken = departed.broken_parts
    leaving = [item for item in departed.aside if listing.is_in_view(item.part) and item.part not in plan.discarded]

    def has_left(item: Slice) -> bool:
        standing = item.origin.standing
        return standing == Standing.KEPT or (standing == Standing.LATEST and item.path not in present)

    left = [item for item in leaving if has_left(item) and item.part not in broken]
    if request.append:
        left = [item for item in left if item.origin.settings_id != plan.record.settings_id]
    if left:
        cause = ""
        if request.append:
            cause = ", because other settings made them, and their parts lack the texts to score them again from"
        elif not request.overwrite:
            cause = "; run with --append to bring them back and keep them"
        warnings.append(
            f"{_rows(left):,} rows of files that are no longer in the input, such as {left[0].path}, "
            f"were {fate}{cause}."
        )
    if refused := [item for item in leaving if has_left(item) and item.part in broken]:
        warnings.append(
            f"{_rows(refused):,} rows of files that failed a run and then left the input, such as {refused[0].path}, "
            "were set aside; raise --max_rejected_fraction to bring them back."
        )
    rewritten = [item for item in leaving if item.origin.standing == Standing.REWRITTEN and not item.is_committed]
    rewritten = [item for item in rewritten if item.part not in broken]
    if request.append and rewritten:
        warnings.append(
            f"{_rows(rewritten):,} rows that a failed run scored, of files such as {rewritten[0].path} that have since "
            "been written afresh, were set aside; run with --rewritten_files=keep to bring them back."
        )

    explained = {item.part for item in (*plan.slices, *plan.displaced)} | plan.discarded
    if orphans := [part for part in listing.parts - explained if listing.is_in_view(part)]:
        warnings.append(f"{len(orphans):,} parts of which no record is left were {fate}.")
    return warnings


def _rows(slices: list[Slice]) -> int:
    return sum(item.rows for item in slices)
