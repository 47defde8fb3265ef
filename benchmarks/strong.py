"""Hub models on our own runtime, beside other runtimes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import model
from benchmarks.measure import Bench, seconds_of
from benchmarks.rates import product_peak
from model.scoring.results import class_probabilities

STRONG, ENCODER = "cross-encoder/nli-deberta-v3-xsmall", "sentence-transformers/all-MiniLM-L6-v2"
BASE, RERANKER = "cross-encoder/nli-deberta-v3-base", "cross-encoder/ms-marco-MiniLM-L6-v2"
_STRONG_ORDER = ["contradiction", "entailment", "neutral"]
# Two for each of a layer's weights, less the last layer's that only the first token needs.
_OPERATIONS_PER_TOKEN = 2 * 384 * 384 * (11 * 12 + 3)


def cross_encoder(bench: Bench) -> None:
    from sentence_transformers import CrossEncoder

    from benchmarks.peers.exported import runners

    table = bench.sample("mnli_dev_matched", bench.peer_rows * 2 // 5)
    sides, library = [table[side].to_pylist() for side in ("premise", "hypothesis")], CrossEncoder(STRONG)

    def ours(precision: str) -> Callable[..., np.ndarray]:
        scorer = model.load(nli_model=STRONG, embeddings="none", precision=precision)
        return lambda sides: class_probabilities(scorer.score(*sides), _STRONG_ORDER)

    trials = {
        **{f"pairscore {precision}": ours(precision) for precision in ("float32", "int8")},
        "sentence-transformers": lambda sides: library.predict(list(zip(*sides, strict=True)), batch_size=16),
        **runners(STRONG, sides, bench.scratch),
    }
    labels = np.array([_STRONG_ORDER.index(label) for label in table["label"].to_pylist()])
    rates, results = race(bench, trials, sides)
    for name, values in results.items():
        same = np.mean(values.argmax(axis=1) == results["sentence-transformers"].argmax(axis=1))
        print(
            f"{name}: {rates[name]:.1f} pairs/s; accuracy {np.mean(values.argmax(axis=1) == labels):.1%}; "
            f"{same:.1%} of labels as PyTorch's"
        )
    tokens = np.mean([len(ids) for ids in library.tokenizer(*sides)["input_ids"]])
    for precision in ("float32", "int8"):
        peak = product_peak(len(bench.cores), int8=precision == "int8")
        useful = rates[f"pairscore {precision}"] * tokens * _OPERATIONS_PER_TOKEN / 1e9
        print(
            f"{precision}: {useful:.0f} G operations/s in dense layers, {useful / peak:.0%} of the peak of {peak:.0f}"
        )


def sentence_encoder(bench: Bench) -> None:
    from sentence_transformers import SentenceTransformer

    from benchmarks.peers.exported import runners

    sides, library = (
        [bench.sample("mnli_dev_matched", bench.peer_rows)["premise"].unique().to_pylist()],
        SentenceTransformer(ENCODER),
    )
    ours = {
        precision: model.load(task="embed", encoder_model=ENCODER, precision=precision)
        for precision in ("float32", "int8")
    }
    trials = {
        **{
            f"pairscore {kind}": partial(lambda scorer, sides: scorer.embed(*sides), scorer)
            for kind, scorer in ours.items()
        },
        "sentence-transformers": lambda sides: library.encode(*sides),
        **runners(ENCODER, sides, bench.scratch),
    }
    rates, results = race(bench, trials, sides)
    for name, vectors in results.items():
        cosines = (vectors * results["sentence-transformers"]).sum(axis=1) / np.linalg.norm(vectors, axis=1)
        print(f"{name}: {rates[name]:.0f} texts/s; mean cosine with PyTorch's {cosines.mean():.4f}")


def race(bench: Bench, trials: dict, sides: list[list[str]]) -> tuple[dict[str, float], dict[str, Any]]:
    """The first pass is not timed, since runtimes prepare for each new shape of batch, which a long job does once."""
    results = {name: trial(sides) for name, trial in trials.items()}
    seconds = bench.medians({name: partial(seconds_of, partial(trial, sides)) for name, trial in trials.items()})
    return {name: len(sides[0]) / own for name, own in seconds.items()}, results


def passages(bench: Bench) -> None:
    """Embeds and ranks whole reviews of 200 to 500 tokens. The encoder reads 256 at once, so it gets those that fit."""
    from transformers import AutoTokenizer

    from benchmarks.peers.exported import runners

    reviews = bench.table("classes_reviews_dev")["text"].to_pylist()
    lengths = list(map(len, AutoTokenizer.from_pretrained(RERANKER)(reviews)["input_ids"]))

    def up_to(tokens: int) -> list[str]:
        fitting = [text for text, length in zip(reviews, lengths, strict=True) if 200 <= length <= tokens]
        return fitting[: bench.peer_rows // 10]

    encoder = model.load(task="embed", encoder_model=ENCODER, precision="int8")
    reranker = model.load(task="rank", rank_model=RERANKER, precision="int8")
    for name, scorer, sides in [
        (ENCODER, encoder, [up_to(256)]),
        (RERANKER, reranker, [["Is it worth the money?"] * len(up_to(500)), up_to(500)]),
    ]:
        ours = {"pairscore int8": partial(lambda own, sides: own.score(*sides), scorer)}
        rates, _ = race(bench, ours | runners(name, sides, bench.scratch), sides)
        print(name, {trial: round(rate, 1) for trial, rate in rates.items()}, flush=True)
