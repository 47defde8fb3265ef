"""How time and memory grow with rows and files."""

import json
import resource
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import Bench, seconds_of
from pipeline import graph
from pipeline.launch import flags
from pipeline.output.claim import claim
from pipeline.output.commit import commit
from pipeline.output.folder import Receipt
from pipeline.planner import make_plan
from pipeline.planning.sources import cut_points


def rows(bench: Bench) -> None:
    """SNLI's sentences in new pairings, in one row group."""
    table = bench.table("snli_train")
    order = np.arange(1_000_000)
    shifted = (order + order // len(table)) % len(table)
    many = pa.table(
        {"premise": table["premise"].take(order % len(table)), "hypothesis": table["hypothesis"].take(shifted)}
    )
    sources = [bench.saved(many[:count], str(count)) for count in (100_000, 1_000_000)]
    rounds = [[bench.job(source) for source in sources] for _ in range(bench.repeats)]
    small, large = np.median(rounds, axis=0)
    for measure, few, more in zip(("seconds", "MB, largest process", "MB, all processes"), small, large, strict=True):
        print(f"{measure}: {few:,.1f} for 100,000 rows, {more:,.1f} for 1,000,000; {more / few:.2f}x")


def files(bench: Bench) -> None:
    table, folder = bench.table("snli_train"), bench.scratch / "files"
    folder.mkdir()
    for at in range(10_000):
        pq.write_table(table[2 * at : 2 * at + 2], folder / f"{at}.parquet")
    job, _ = flags.parse([f"--input={folder}", f"--output={bench.scratch / 'planned'}"])
    print(f"10,000 files of 2 rows: planning {seconds_of(partial(make_plan, job)):.1f} s", flush=True)
    usage = bench.job(folder)
    marks = [path.stat().st_mtime for path in (bench.output / "_state" / "receipts").iterdir()]
    committing = (bench.output / "_SUCCESS").stat().st_mtime - max(marks)
    print(f"whole job {usage.seconds:.0f} s and {usage.peak_megabytes:.0f} MB, of which the commit {committing:.1f} s")


def billion(bench: Bench) -> None:
    """A real plan, claim and commit for 1,000 files said to hold a million rows each. Parts are one-byte stand-ins."""
    folder, pairs = bench.scratch / "billion", bench.table("snli_train").drop_columns("label")[:1]
    folder.mkdir()
    for at in range(1000):
        pq.write_table(pairs, folder / f"{at}.parquet")
    probe, _ = flags.parse([f"--input={folder / '0.parquet'}", f"--output={bench.scratch / 'probe'}"])
    run = claim(probe, make_plan(probe))
    ((_, one_row),) = graph.ProcessUnit(probe, runner_retries=True).process((run.id, 0))
    before = _peak_megabytes()

    job = replace(probe, inputs=(str(folder),), output=str(bench.scratch / "billion-output"))
    real = make_plan(job)
    plan = replace(real, sources=[replace(source, cuts=cut_points([1_000_000])) for source in real.sources])
    planning = seconds_of(lambda: plan.units)
    run = claim(job, plan)
    (bench.scratch / "billion-output" / "_state" / "receipts").mkdir()
    for item in plan.slices:
        for name in (item.part, Receipt(item.part, plan.schema_fingerprint, 1, 0).name):
            (bench.scratch / "billion-output" / name).write_bytes(b"x")
    summary = replace(one_row, parts=len(plan.slices), scored=plan.rows)
    committing = seconds_of(partial(commit, run, summary))
    growth = _peak_megabytes() - before
    committed = json.loads(run.folder.read("_manifest.json"))["rows"]["input"]
    print(f"{committed:,} rows in {len(plan.units):,} units: plan of {len(plan.to_json()) / 1e6:.1f} MB")
    print(f"made in {planning:.1f} s; commit {committing:.1f} s; both add {growth:.0f} MB to the process")


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
