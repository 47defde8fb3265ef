"""Checks that every row is there exactly once, and only then marks the folder as whole."""

import json
from contextlib import suppress

from model import storage
from model.data.discovery import find_files
from model.errors import InputError
from pipeline.audit import findings
from pipeline.audit.report import render_report
from pipeline.audit.summary import Summary
from pipeline.input.pieces import require_unchanged
from pipeline.input.slices import Slice
from pipeline.job import JobError
from pipeline.output.claim import Run
from pipeline.output.folder import (
    LOADS,
    MANIFEST,
    PROGRESS,
    REJECTED,
    REPORT,
    SUCCESS,
    Listing,
    Receipt,
    aside,
    files_of,
)
from pipeline.output.label_issues import write_label_issues
from pipeline.output.manifest import make_manifest


def commit(run: Run, summary: Summary) -> None:
    folder = run.folder
    run.require_claim()
    slices = [item for item in run.plan.slices if item.part not in summary.lost_by_part]
    _check_counts(run, slices, summary)
    late = _check_inputs(run)
    listing = folder.list()
    receipts = _check_parts(run, slices, listing)
    loads = sum(name.startswith(f"{LOADS}/{run.id}") for name in listing.files)
    manifest = make_manifest(run, slices, summary, loads, late)

    run.require_claim()
    _clear(run, listing, receipts)
    if findings.has_labels(summary):
        write_label_issues(run, slices[0].part, summary.label_issues)
    folder.write(REPORT, render_report(manifest, summary, run.job.scorer.task).encode())
    with run.publishing():
        folder.write(MANIFEST, json.dumps(manifest, indent=1).encode())
        folder.write(SUCCESS, b"")
    try:
        # A displaced job may have written a part since the first look.
        _check_parts(run, slices, folder.list())
    except JobError:
        folder.delete(SUCCESS)
        raise


def _check_counts(run: Run, slices: list[Slice], summary: Summary) -> None:
    rows, most_rejected = sum(item.rows for item in slices), run.job.request.max_rejected_fraction
    if summary.scored + summary.rejected != rows or summary.parts != len(slices):
        raise JobError(
            f"the input has {rows:,} rows, but {summary.scored:,} were scored and {summary.rejected:,} rejected; "
            "run the same command again"
        )
    if rows and summary.rejected / rows > most_rejected:
        reasons = ", ".join(f"{reason} ({count:,})" for reason, count in summary.reasons.most_common(3))
        raise JobError(
            f"{summary.rejected:,} of {rows:,} rows were rejected, more than --max_rejected_fraction="
            f"{most_rejected:g} allows: {reasons}. See {run.folder.path(REJECTED)}, then mend the "
            "input or raise the limit"
        )


def _check_inputs(run: Run) -> list[str]:
    """Gives the files that arrived late. They are no failure, or a folder that is always growing would never commit."""
    plan, listed = run.plan, set()
    with suppress(InputError):
        listed = {item.file for item in find_files(run.job.inputs, excluding=run.job.output)}
    storage.in_parallel(require_unchanged, {source.file for source in plan.sources.values()} - listed)
    return sorted({file.path for file in listed} - plan.sources.keys() - set(plan.columnless))


def _check_parts(run: Run, slices: list[Slice], listing: Listing) -> dict[str, Receipt]:
    wanted, found = (run.plan.schema_fingerprint, run.plan.audit_fingerprint), {}
    for part in (item.part for item in slices):
        files = [listing.files[name] for name in files_of(part) if name in listing.files]
        receipts = [
            each
            for each in listing.receipts.get(part, [])
            if isinstance(each, Receipt) and (each.schema, each.audit) == wanted
        ]
        receipts.sort(key=lambda receipt: not receipt.is_stamped_for(files))
        if not (fitting := next((receipt for receipt in receipts if receipt.vouches_for(files)), None)):
            raise JobError(f"{run.folder.path(part)} was removed or changed; run the same command again")
        found[part] = fitting
    return found


def _clear(run: Run, listing: Listing, receipts: dict[str, Receipt]) -> None:
    """Sets aside the parts that do not belong. They take the place of any that were there before."""
    others = listing.parts - receipts.keys()
    leaving = set() if run.job.request.deletes else others - run.plan.aside_before
    gone = others - leaving if leaving or run.job.request.deletes else set()
    run.folder.delete(*listing.names_of(gone))
    run.folder.move({name: aside(name) for part in others - gone for name in files_of(part) if name in listing.files})
    outdated = [
        receipt.name
        for part, own in listing.receipts.items()
        for receipt in own
        if receipt != receipts.get(part) and (part not in others or part in gone)
    ]
    run.folder.delete(
        *outdated, *listing.litter(run.id), *(name for name in listing.files if name.startswith(PROGRESS))
    )
