"""The vocabulary and the sentence encoder."""

import random
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from model.bundle.files import Weights, read_bundle, write_bundle
from recipe.corpus import Corpus, write_pairs
from recipe.wordnet import WordNet
from recipe.workshop import Workshop

TEACHER = "sentence-transformers/all-MiniLM-L6-v2"

# Chosen on STS-B dev, where each has a broad optimum.
_CONTEXT_KEPT, _GATE_KEPT, _STRETCH_KEPT = 0.8, 0.8, 0.5


def make_encoder(work: Workshop, corpus: Corpus, wordnet: WordNet, dev: Path) -> str:
    """Gives the name of the finished bundle, whose ESIM is still untrained."""
    work.train("vocabulary", ["gold"], vocabulary=TEACHER, max_steps=1, learning_rate=1e-9)
    for number, share in enumerate((1, 0.5)):
        sentences = f"sentences{number}.parquet"
        if not (work / sentences).exists():
            varied = corpus.varied_sentences(wordnet, random.Random(number))
            write_pairs(varied[: int(share * len(varied))], work / sentences)
        work.label(f"vectors{number}", sentences, model=work / "vocabulary", encoder_model=TEACHER)

    imitating = partial(work.train, objectives="teacher_embeddings", dev=dev)
    with_pairs = partial(work.train, objectives="teacher_embeddings,entailed_pairs=0.2", dev=dev)
    with_triples = partial(work.train, objectives="teacher_embeddings,triples=0.2", dev=dev)
    imitating("encoder0", ["vectors0"], "vocabulary", epochs=3, batch_size=128, learning_rate=2e-3)
    with_pairs("encoder1", ["vectors0", "gold"], "encoder0", max_steps=700, learning_rate=7e-4)
    with_triples("encoder2", ["vectors1", "gold"], "encoder1", epochs=1, learning_rate=1e-3)

    trained = read_bundle(str(work / "encoder2")).unpack()
    write_bundle(replace(trained, encoder=shrunk(trained.encoder)), str(work / "encoder"))
    return "encoder"


def shrunk(encoder: Weights) -> Weights:
    """Part of the way back to a plain mean of word vectors, which holds up better on text unlike the training data."""
    context = [f"block0/{layer}/{part}" for layer in ("mix", "contract") for part in ("kernel", "bias")]
    left, stretches, right = np.linalg.svd(encoder["sentence/kernel"], full_matrices=False)
    return encoder | {
        **{name: _CONTEXT_KEPT * encoder[name] for name in context},
        "gate/kernel": _GATE_KEPT * encoder["gate/kernel"],
        "sentence/kernel": left * stretches**_STRETCH_KEPT @ right,
    }
