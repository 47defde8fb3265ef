"""From a plan to a run that owns its folder."""

import uuid

from pipeline.job import Job, fingerprint
from pipeline.output.claim import Run, claim, owner
from pipeline.output.folder import SUCCESS, Folder
from pipeline.output.plan import Plan
from pipeline.planner import calibrated, make_plan


def start(job: Job, plan: Plan, run_id: str | None = None) -> Run:
    """Plans again if another job has touched the folder since, and so refuses what that would."""
    plan = calibrated(job, plan)
    if Folder(job.output).list().state != plan.folder_state:
        plan = calibrated(job, make_plan(job))
    return claim(job, plan, run_id or uuid.uuid4().hex)


def start_once(job: Job, launch: str) -> Run:
    """For a step that a runner may execute twice, one after the other or at once. Both get the same run."""
    folder, prefix = Folder(job.output), launch[:16]
    plan = make_plan(job)
    if (current := owner(folder) or "").startswith(prefix):
        run = Run(job, current)
        if folder.stat(SUCCESS):
            # A staged template is launched many times, and each has new work or none.
            if plan.input_fingerprint == run.plan.input_fingerprint and plan.reused_rows == plan.rows:
                return run
        elif set(_files(run.plan)) <= set(_files(plan)):
            return claim(job, run.plan, current) if folder.list().litter(current) else run
    return start(job, plan, prefix + fingerprint(plan.input_fingerprint, plan.folder_state)[:16])


def _files(plan: Plan) -> list[object]:
    return [source.file for source in plan.sources.values()]
