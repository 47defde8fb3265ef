"""`_manifest.json`. Keys may be added; docs/guarantees.md lists them."""

import time
from datetime import UTC, datetime
from typing import Any

from pipeline.audit import findings
from pipeline.audit.summary import Summary
from pipeline.input.slices import Slice
from pipeline.output.claim import Run
from pipeline.output.stored import MANIFEST_VERSION, calibration_keys


def make_manifest(run: Run, slices: list[Slice], summary: Summary, model_loads: int, late: list[str]) -> dict[str, Any]:
    job, plan = run.job, run.plan
    kept: dict[str, dict[str, Any]] = {}
    for item in (item for item in slices if item.path not in plan.sources):
        kept.setdefault(item.path, {"path": item.path, "rows": 0, "digest": item.digest, "kept": True})["rows"] += (
            item.rows
        )
    warnings = findings.warnings(summary, job.scorer) + plan.warnings
    if lost := [item for item in plan.slices if item.part in summary.lost_by_part]:
        warnings.append(findings.lost_warning(summary.lost_by_part.total(), lost[0].path))
    if late:
        warnings.append(
            f"{len(late):,} input files appeared during the run, such as {late[0]}; run again to score them."
        )
    return {
        "format_version": MANIFEST_VERSION,
        "rows": {
            "input": summary.scored + summary.rejected,
            "scored": summary.scored,
            "rejected": summary.rejected,
            "reused": summary.reused,
            **({"kept": sum(entry["rows"] for entry in kept.values())} if job.request.append else {}),
        },
        "model_loads": model_loads,
        "committed_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "seconds": round(time.time() - plan.started, 2),
        "classes": list(job.scorer.task.classes),
        "settings": plan.record.settings,
        "engines": job.scorer.engines(),
        "calibration": calibration_keys(plan.record.calibration),
        "fingerprints": {
            "model": job.scorer.fingerprint,
            "settings": plan.record.naming,
            "input": plan.input_fingerprint,
        },
        "metrics": findings.measures(summary, job.scorer.task.classes),
        "warnings": warnings,
        "inputs": [
            *({"path": source.file.path, "rows": source.rows, "digest": digest} for source, digest in plan.inputs),
            *kept.values(),
        ],
        "parts": [
            {
                "name": item.part,
                "source_file": item.path,
                "first_row": item.start,
                "scored": item.rows - summary.rejected_by_part[item.part],
                "rejected": summary.rejected_by_part[item.part],
            }
            for item in slices
        ],
    }
