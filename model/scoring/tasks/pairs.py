"""Does the premise entail the hypothesis, and how alike are the two?"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from model.backends.protocols import Classifier, Verdicts
from model.data.columns import Role, fold
from model.data.labels import THREE_WAY, TWO_WAY, in_two_classes
from model.data.text import Texts
from model.errors import InputError
from model.scoring.tasks.base import CASCADE_SETTINGS, UNKNOWN_FRACTION, Prepared, Task

if TYPE_CHECKING:
    from model.scoring.models import Models


class Pairs(Task):
    roles = Role("premise", ("premise", "sentence1")), Role("hypothesis", ("hypothesis", "sentence2"))
    own_settings = ("premise_column", "hypothesis_column", *CASCADE_SETTINGS)
    usual_embeddings = "both"
    uses_esim = True

    @property
    def classes(self) -> tuple[str, ...]:
        first, strong = self.spec.first_classes, self.spec.escalate_to
        if not strong or set(strong.outputs) == set(map(fold, first)):
            return first
        if {frozenset(strong.outputs), frozenset(map(fold, first))} == {frozenset(THREE_WAY), frozenset(TWO_WAY)}:
            return TWO_WAY
        raise InputError(
            f"--escalate_to: {strong.name} has the classes {sorted(strong.outputs)}, and the first model has "
            f"{sorted(first)}; choose models with the same classes"
        )

    @property
    def details(self) -> list[str]:
        return [UNKNOWN_FRACTION]

    def classifiers(self, models: "Models") -> list[Classifier]:
        return [_InClasses(each, self.classes) for each in (models.entailment, models.strong) if each]

    def conclude(self, prepared: Prepared, verdicts: Verdicts) -> tuple[np.ndarray, dict[str, Any]]:
        return verdicts.probabilities, {UNKNOWN_FRACTION: verdicts.unknown_fraction.astype(np.float32)}


@dataclass(frozen=True)
class _InClasses:
    """A classifier whose classes are put in the task's order, or folded into its two."""

    inner: Classifier
    classes: tuple[str, ...]

    def classify(self, questions: Texts) -> Verdicts:
        verdicts, own = self.inner.classify(questions), list(map(fold, self.inner.classes))
        if len(own) > len(self.classes):
            return verdicts._replace(probabilities=in_two_classes(verdicts.probabilities, own.index("entailment")))
        return verdicts._replace(
            probabilities=verdicts.probabilities[:, [own.index(fold(name)) for name in self.classes]]
        )
