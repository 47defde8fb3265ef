"""Accuracy beside speed: the cascade, the peers, and the label audit."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from cleanlab.filter import find_label_issues
from matplotlib.figure import Figure

from benchmarks.measure import Bench
from benchmarks.whole_job import SENTENCE_TRANSFORMERS
from model.bundle.config import NLI_CLASSES
from model.scoring.tasks.base import class_probabilities

STRONG = "cross-encoder/nli-deberta-v3-xsmall"
PLOT = "docs/accuracy-throughput.png"
_FIRST_ISSUES = 200


def cascade(bench: Bench) -> None:
    """Whole jobs on SNLI test without embeddings, start-up included. Each is run once."""
    source = bench.data / "snli_test.parquet"
    points = {}
    for name, flags in {
        "bundle": [],
        "cascade": [f"--escalate_to={STRONG}"],
        STRONG: [f"--nli_model={STRONG}"],
    }.items():
        seconds = bench.job(source, "--embeddings=none", *flags).seconds
        manifest = json.loads((bench.output / "_manifest.json").read_text())
        rows, measures = manifest["rows"]["scored"], manifest["metrics"]
        print(
            f"{name}: accuracy {measures['accuracy']:.2%}, calibration error {measures['calibration_error']:.3f}, "
            f"{measures['escalated'] / rows:.1%} escalated, {seconds:.1f} s, {rows / seconds:,.0f} pairs/s",
            flush=True,
        )
        points[name] = rows / seconds, 100 * measures["accuracy"]
    _plot(points)


def _plot(points: dict[str, tuple[float, float]]) -> None:
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.plot(*zip(*points.values(), strict=True), "o")
    for name, point in points.items():
        axes.annotate(name.rpartition("/")[2], point, (0, 7), textcoords="offset points", ha="center")
    axes.set(xscale="log", xlabel="pairs/s, start-up included", ylabel="SNLI test accuracy, %")
    axes.margins(0.25)
    axes.grid(alpha=0.3, which="both")
    figure.savefig(PLOT)


def peer_accuracy(bench: Bench) -> None:
    table = bench.table("snli_test")
    sample = bench.saved(table.take(np.random.default_rng(0).permutation(len(table))[: 2 * bench.peer_rows]), "sample")
    for name, module in {"pairscore": "pipeline.run", "sentence-transformers": SENTENCE_TRANSFORMERS}.items():
        bench.run(module, sample)
        result = pq.read_table(bench.output)
        accuracy = pc.mean(pc.equal(result["label"], result["predicted_label"])).as_py()
        print(f"{name}: {accuracy:.1%} on {len(result):,} SNLI test pairs", flush=True)


def audit(bench: Bench) -> None:
    """Swaps 5% of SNLI dev's labels, and counts the swapped ones at the top of each ranking."""
    table, rng = bench.table("snli_dev"), np.random.default_rng(0)
    labels = pc.index_in(table["label"], pa.array(NLI_CLASSES)).to_numpy().copy()
    swapped = rng.choice(len(labels), len(labels) // 20, replace=False)
    labels[swapped] = (labels[swapped] + rng.integers(1, 3, len(swapped))) % 3
    noisy = table.drop_columns("label").append_column("label", pa.array(NLI_CLASSES).take(labels))
    bench.job(bench.saved(noisy, "noisy"), "--embeddings=none")
    probabilities = class_probabilities(pq.read_table(bench.output), NLI_CLASSES)
    rankings = {
        "pairscore": pq.read_table(bench.output / "_label_issues.parquet")["source_row"].to_numpy(),
        "cleanlab": find_label_issues(labels, probabilities, return_indices_ranked_by="self_confidence", n_jobs=1),
    }
    for name, ranking in rankings.items():
        print(
            f"{name}: {np.isin(ranking[:_FIRST_ISSUES], swapped).mean():.1%} of the first {_FIRST_ISSUES} were swapped"
        )
