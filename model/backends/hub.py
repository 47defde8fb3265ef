"""A hub model as a Classifier or an Encoder, on our own runtime where that knows it, and else on PyTorch."""

from typing import NamedTuple, Protocol

import numpy as np

from model import metrics
from model.backends.hub_description import Description
from model.backends.hub_reference import HubReference
from model.backends.protocols import Embeddings, Verdicts
from model.bundle.config import in_class_order
from model.data.text import Sentences, Texts


class Outputs(NamedTuple):
    """A row for each input."""

    values: np.ndarray
    """Logits in the model's own order, or a vector."""
    truncated: np.ndarray
    unknown_fraction: np.ndarray


class Engine(Protocol):
    def run(self, *sides: list[str]) -> Outputs:
        """Of at least one text, or pair of texts."""


class HubClassifier:
    def __init__(self, reference: HubReference, precision: str) -> None:
        self.classes = in_class_order(set(reference.outputs))
        self._order = [reference.outputs.index(name) for name in self.classes]
        self._engine = _engine(reference, reference.describe(is_encoder=False), precision)

    def classify(self, questions: Texts) -> Verdicts:
        logits, truncated, unknown_fraction = self.logits(questions)
        return Verdicts(metrics.softmax(logits), truncated, unknown_fraction)

    def logits(self, pairs: Texts) -> Outputs:
        """In the order of `classes`. A pair that recurs is read once."""
        if not len(pairs):
            return Outputs(np.zeros((0, len(self.classes)), np.float32), np.zeros(0, bool), np.zeros(0))
        sides, rows = np.unique(pairs.sides, axis=1, return_inverse=True)
        logits, truncated, unknown = self._engine.run(*map(Texts(pairs.sentences, sides).strings, (0, 1)))
        truncated |= pairs.sentences.cut[sides].any(axis=0)
        return Outputs(logits[:, self._order][rows], truncated[rows], unknown[rows])


class HubEncoder:
    def __init__(self, reference: HubReference, precision: str, prompt: str | None) -> None:
        description = reference.describe(is_encoder=True)
        self._engine = _engine(reference, description, precision, description.prompt if prompt is None else prompt)

    def embed(self, sentences: Sentences, wanted: np.ndarray) -> Embeddings:
        # Even no rows need the width.
        vectors, truncated, _ = self._engine.run(sentences.texts.take(wanted).to_pylist() or ["width"])
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        return Embeddings(vectors[: len(wanted)], truncated[: len(wanted)] | sentences.cut[wanted])


def _engine(reference: HubReference, description: Description, precision: str, prompt: str = "") -> Engine:
    if reference.needs_pytorch(precision):
        from model.backends.hub_pytorch import PyTorchEngine

        return PyTorchEngine(reference, description, prompt)
    from model.backends.hub_native import NativeEngine

    return NativeEngine(description, precision, prompt)
