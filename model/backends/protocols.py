"""The two things that a task asks of models, whether they come from a bundle or from the hub."""

from typing import NamedTuple, Protocol

import numpy as np

from model.data.text import Sentences, Texts


class Verdicts(NamedTuple):
    """A row for each question."""

    probabilities: np.ndarray
    truncated: np.ndarray
    unknown_fraction: np.ndarray
    escalated: np.ndarray | None = None


class Embeddings(NamedTuple):
    """A row for each sentence."""

    vectors: np.ndarray
    truncated: np.ndarray


class Classifier(Protocol):
    @property
    def classes(self) -> tuple[str, ...]: ...

    def classify(self, questions: Texts) -> Verdicts: ...


class Encoder(Protocol):
    def embed(self, sentences: Sentences, wanted: np.ndarray) -> Embeddings: ...
