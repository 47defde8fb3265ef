"""The models of a spec, loaded."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from model.backends.bundle import BundleBackend
from model.backends.hub import HubClassifier, HubEncoder
from model.backends.protocols import Classifier, Encoder
from model.bundle.files import read_bundle
from model.data.text import Texts
from model.errors import InputError

if TYPE_CHECKING:
    from model.scoring.spec import ScorerSpec


class Models:
    entailment: Classifier
    encoder: Encoder

    def __init__(self, spec: "ScorerSpec") -> None:
        precision = spec.hub_precision or "float32"
        self.bundle = _load_bundle(spec) if spec.uses_bundle else None
        if self.bundle:
            self.entailment = self.encoder = self.bundle
        self.cross_encoder = spec.nli_model and HubClassifier(spec.nli_model, precision)
        if self.cross_encoder:
            self.entailment = self.cross_encoder
        if spec.encoder_model:
            self.encoder = HubEncoder(spec.encoder_model, precision, spec.settings.encoder_prompt)
        self.strong = spec.escalate_to and HubClassifier(spec.escalate_to, precision)

    def foreign(self, texts: Texts) -> np.ndarray:
        """Which rows are not in the language of the bundle, if one is in use."""
        return self.bundle.foreign(texts) if self.bundle else np.zeros(len(texts), bool)


def _load_bundle(spec: "ScorerSpec") -> BundleBackend:
    stored = read_bundle(spec.settings.model)
    if stored.fingerprint != spec.bundle_fingerprint:
        raise InputError(
            f"{spec.settings.model or 'the embedded bundle'} is not the model that the job started with; "
            "leave it unchanged during a run, and install the same release on every worker"
        )
    config = replace(stored.config, max_tokens=max(stored.config.max_tokens, spec.task.least_tokens))
    return BundleBackend(replace(stored.unpack(), config=config), spec.precision)
