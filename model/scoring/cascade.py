"""A classifier made of two: the second answers where the first is unsure."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from model.backends.protocols import Classifier, Verdicts
from model.data.text import Texts


@dataclass(frozen=True)
class Cascade:
    first: Classifier
    strong: Classifier
    threshold: float
    out_of_depth: Callable[[Texts], np.ndarray] | None = None
    """Where the first's confidence means nothing."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.first.classes

    def first_opinion(self, questions: Texts) -> tuple[Verdicts, np.ndarray]:
        """With the confidence that is held against the threshold."""
        verdicts = self.first.classify(questions)
        confidence = verdicts.probabilities.max(axis=1).astype(np.float64)
        if self.out_of_depth:
            confidence[self.out_of_depth(questions)] = -1
        return verdicts, confidence

    def classify(self, questions: Texts) -> Verdicts:
        verdicts, confidence = self.first_opinion(questions)
        escalated = confidence < self.threshold
        second = self.strong.classify(questions.take(escalated))
        verdicts.probabilities[escalated] = second.probabilities
        verdicts.truncated[escalated] = second.truncated
        verdicts.unknown_fraction[escalated] = second.unknown_fraction
        return verdicts._replace(escalated=escalated)
