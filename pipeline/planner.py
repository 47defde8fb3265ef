"""Makes a job's plan from its input and its output folder, changing neither."""

import time
from dataclasses import replace
from itertools import chain
from typing import Any

import pyarrow as pa

from model import storage
from model.data.discovery import Found, find_files
from model.data.sampling import read_rows
from model.data.sources import Source, surveyed
from model.errors import InputError
from model.scoring import agreement
from model.scoring.spec import deciding_results
from pipeline import spare_scorer
from pipeline.audit.findings import changed_types
from pipeline.input.schemas import carried_schema
from pipeline.input.slices import Input
from pipeline.job import SAMPLE, Job, fingerprint
from pipeline.output import departed
from pipeline.output.folder import Folder
from pipeline.output.history import History
from pipeline.output.plan import Plan, Record

_FILES_CHECKED = 20


def make_plan(job: Job) -> Plan:
    started, history = time.time(), History(Folder(job.output))
    record, listing, settings = _record(job, history), history.listing, job.settings
    reading = fingerprint(settings.task, settings.columns.given, settings.delimiter, settings.encoding)
    found = find_files(job.inputs, excluding=job.output)
    inputs = _inputs(job, found, history.plan, reading)
    present = {item.file.path for item in found}
    own = Plan(record, inputs, pa.schema([]), started, reading).slices

    others = history.origins({item.part for item in own})
    gone = [item for item in others if item.path not in present and item.naming == record.naming]
    wanted = departed.last_versions(gone, history) if job.request.append else []
    finished = listing.finished(item.part for item in (*own, *wanted))
    stand_ins = departed.as_sources(job, finished, wanted, listing)
    schema, inputs = _schema(job, inputs, list(chain(*stand_ins.values())), history.plan)

    kept = [item._replace(is_superseded=False) for item in wanted if item.part in stand_ins]
    columnless = sorted(present - {item.source.file.path for item in inputs})
    plan = Plan(record, inputs, schema, started, reading, kept, columnless=columnless)
    parts, in_use = {item.part for item in plan.slices}, present | {item.path for item in kept}
    finished = {part: receipt for part, receipt in finished.items() if part in parts}
    return replace(
        plan,
        displaced=[
            item._replace(is_superseded=item.is_superseded or item.path in in_use)
            for item in others
            if item.part in listing.parts and item.part not in parts
        ],
        aside_before=history.aside_before - parts,
        finished=finished,
        restamp=frozenset(part for part, receipt in finished.items() if not listing.is_untouched(part, receipt)),
        warnings=changed_types(list(plan.sources.values()), schema)
        + departed.warnings(job, history, others, wanted, plan),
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
    calibration = spare_scorer.lend(job.scorer).calibration([sample[role.name] for role in job.scorer.task.roles])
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
            + "; the results of files that have left the input cannot be made again"
            * job.request.append
        )


def _inputs(job: Job, found: list[Found], earlier: Plan | None, reading: str) -> list[Input]:
    """A file that is untouched since the last run is not opened."""
    known = {item.source.file: item for item in earlier.inputs} if earlier else {}
    alike = {file: item.source for file, item in known.items()} if earlier and earlier.reading == reading else {}

    def identified(source: Source) -> Input:
        file = source.file
        return Input(source, known[file].digest if file in known else storage.at(file.path).digest(file))

    return storage.in_parallel(identified, surveyed(found, job.settings.hints, alike))


def _schema(
    job: Job, inputs: list[Input], stand_ins: list[Source], earlier: Plan | None
) -> tuple[pa.Schema, list[Input]]:
    checked = {item.source.file for item in earlier.inputs} if earlier and earlier.reading else set()
    fields = list(earlier.schema) if earlier else []
    sources = [*(item.source for item in inputs), *stand_ins]
    schema, retyped = carried_schema(job, sources, lambda source, field: source.file in checked and field in fields)
    return schema, [item._replace(source=source) for item, source in zip(inputs, retyped, strict=False)]
