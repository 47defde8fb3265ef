"""Makes a job's plan from its input and its output folder, changing neither."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from model import storage
from model.data.discovery import find_files
from model.data.sampling import read_rows
from model.data.sources import Source, surveyed
from model.errors import InputError
from model.scoring import agreement
from model.scoring.scorer import Scorer
from model.scoring.spec import deciding_results
from model.storage import FileInfo
from pipeline.audit.findings import changed_types, lost_warning
from pipeline.input.schemas import carried_schema
from pipeline.input.slices import Input, Slice
from pipeline.job import SAMPLE, Job, fingerprint
from pipeline.output.folder import ASIDE, Folder, Listing, Receipt, parse_receipt
from pipeline.output.history import History
from pipeline.output.plan import Plan, Record
from pipeline.output.reuse import as_sources

_FILES_CHECKED = 20


def make_plan(job: Job) -> Plan:
    started, history = time.time(), History(Folder(job.output))
    record, earlier, listing = _record(job, history), history.plan, history.listing
    settings = job.settings
    reading = fingerprint(settings.task, settings.columns.given, settings.delimiter, settings.encoding)
    known = {item.source.file: item for item in earlier.inputs} if earlier else {}
    unopened = {file: item.source for file, item in known.items()} if earlier and earlier.reading == reading else {}

    found = find_files(job.inputs, excluding=job.output)
    sources = surveyed(found, settings.hints, unopened)
    digests = storage.in_parallel(lambda source: _digest(source.file, known), sources)
    own = [item for pair in zip(sources, digests, strict=True) for item in Input(*pair).slices(record.naming, started)]
    present = {item.file.path for item in found}
    others = history.origins({item.part for item in own})
    departed = [item for item in others if item.path not in present and item.naming == record.naming]
    wanted = history.to_keep(departed) if job.request.append else []

    finished = _finished([*own, *wanted], listing)
    stand_ins = as_sources(job, [item for item in wanted if item.part in finished], finished, listing)
    kept = [item._replace(is_superseded=False) for item in wanted if item.part in stand_ins]

    def is_known_to_fit(source: Source, field: pa.Field) -> bool:
        return source.file in unopened and earlier is not None and field in list(earlier.schema)

    schema, retyped = carried_schema(
        job, [*sources, *(each for own in stand_ins.values() for each in own)], is_known_to_fit
    )
    plan = Plan(record, list(map(Input, retyped, digests)), schema, started, reading, kept)
    plan = replace(plan, columnless=sorted(present - plan.sources.keys()))
    parts, in_use = {item.part for item in plan.slices}, present | {item.path for item in kept}
    finished = {
        part: name
        for part, name in (finished if own or kept else _finished(plan.slices, listing)).items()
        if part in parts
    }
    return replace(
        plan,
        displaced=[
            item._replace(is_superseded=item.is_superseded or item.path in in_use)
            for item in others
            if item.part in listing.parts and item.part not in parts
        ],
        aside_before=history.aside_before - parts,
        finished=finished,
        restamp=frozenset(part for part, name in finished.items() if not _is_stamped(part, name, listing)),
        warnings=[*changed_types(sources, schema), *_left_out(job, history, others, wanted, plan)],
        folder_state=listing.state,
    )


def check_sample(job: Job) -> None:
    """Refuses most of what `make_plan` would, in a time that hardly grows with the input."""
    _record(job, History(Folder(job.output)))
    found = find_files(job.inputs, excluding=job.output)
    sample = found[:: -(-len(found) // _FILES_CHECKED)]
    settings = job.settings
    if len(sample) < len(found):
        # Only the files that were left out may have these columns.
        settings = replace(settings, label_column=None, keep_columns=None if settings.keep_columns is None else ())
    sources = surveyed(sample, settings.hints._replace(only_start=True))
    carried_schema(replace(job, scorer=replace(job.scorer, settings=settings)), sources, lambda *_: True)


def calibrated(job: Job, plan: Plan) -> Plan:
    """With `--agreement`'s threshold, if the folder has none yet and there is enough to sample."""
    wanted, sources = job.settings.agreement, list(plan.sources.values())
    if wanted is None or plan.record.calibration or plan.reused_rows == plan.rows:
        return plan
    if not (size := agreement.sample_size(sum(source.rows for source in sources), wanted)):
        return plan
    sample = read_rows(sources, job.settings.columns, size)
    calibration = Scorer(job.scorer).calibration([sample[role.name] for role in job.scorer.task.roles])
    return replace(plan, record=plan.record._replace(calibration=calibration))


def _record(job: Job, history: History) -> Record:
    settings, earlier = job.scorer.recorded(), history.record
    now, before = deciding_results(settings), deciding_results(earlier.settings if earlier else {})
    if earlier and history.listing.parts and not job.request.overwrite:
        paths = history.plan.sources if history.plan else []
        if job.inputs == (SAMPLE,) and not all(path.endswith("sample/pairs.parquet") for path in paths):
            raise InputError(
                f"{job.output} holds scores that the sample would replace; give --input, or add --overwrite"
            )
        _refuse_differences(job, before, now)
    return earlier._replace(settings=settings) if earlier and before == now else Record(settings, fingerprint(now))


def _refuse_differences(job: Job, before: dict[str, Any], now: dict[str, Any]) -> None:
    def shown(value: object) -> str:
        text = "unset" if value in (None, "", []) else str(value)
        return text[:12] if len(text) == 64 else text[:120]

    differences = dict.fromkeys(
        f"--{flag.removeprefix('hub_')} was {shown(before.get(flag))} and is now {shown(now.get(flag))}"
        for flag in now | before
        if before.get(flag) != now.get(flag)
    )
    if differences:
        raise InputError(
            f"{job.output} was made with another model or other settings: {'; '.join(differences)}. "
            "Add --overwrite to replace it, or choose another --output"
        )


def _digest(file: FileInfo, known: dict[FileInfo, Input]) -> str:
    """A local file that is untouched since the last run is not read again."""
    return known[file].digest if file in known else storage.at(file.path).digest(file)


def _finished(slices: Sequence[Slice], listing: Listing) -> dict[str, str]:
    """A part that no receipt fits is damaged. One without any may be whole, which a worker finds out by reading it."""
    finished = {}
    for part in (item.part for item in slices):
        if files := listing.part_files(part):
            receipts = listing.receipts.get(part, [])
            binding = [receipt for receipt in receipts if isinstance(receipt, Receipt)]
            in_order = sorted(binding, key=lambda receipt: not receipt.is_stamped_for(files)) or receipts
            if (fitting := next((receipt for receipt in in_order if receipt.vouches_for(files)), None)) or not receipts:
                finished[part] = fitting.name if fitting else ""
    return finished


def _is_stamped(part: str, name: str, listing: Listing) -> bool:
    receipt, files = parse_receipt(name), listing.part_files(part)
    is_in_place = all(ASIDE not in name for name in listing.names_of([part]))
    return isinstance(receipt, Receipt) and is_in_place and receipt.is_stamped_for(files)


def _left_out(job: Job, history: History, others: list[Slice], wanted: list[Slice], plan: Plan) -> list[str]:
    """Warnings about results of departed files that the folder will not hold. `others` are not of the input."""
    parts, warnings = {item.part for item in plan.slices}, []
    fate = "deleted" if job.request.deletes else "set aside"
    if lost := [item for item in wanted if item.part not in parts]:
        warnings.append(lost_warning(sum(item.rows for item in lost), lost[0].path))
    rows = Counter[str]()
    for item in wanted:
        rows[item.path] += item.rows
    if partial := [item for item in wanted if rows[item.path] < item.file_rows]:
        first = partial[0]
        warnings.append(
            f"Only {rows[first.path]:,} of the {first.file_rows:,} rows of {first.path} are here, "
            "and it has left the input."
        )

    present = {*plan.sources, *plan.columnless, *rows}
    in_view = history.listing.parts - history.aside_before
    if leaving := history.to_keep([item for item in others if item.path not in present and item.part in in_view]):
        remedy = "; run with --append to bring them back and keep them" * (not job.request.overwrite)
        cause = ", because other settings made them" if job.request.append else remedy
        warnings.append(
            f"{sum(item.rows for item in leaving):,} rows of files that are no longer in the input, "
            f"such as {leaving[0].path}, were {fate}{cause}."
        )
    if orphans := in_view - parts - {item.part for item in others}:
        warnings.append(f"{len(orphans):,} parts of which no record is left were {fate}.")
    return warnings
