"""ESIM (Chen et al. 2017): encode, align, enhance, compose, pool and classify."""

import keras
import numpy as np
from keras import ops

from model.bundle.config import WORD_MATCH_GAIN, Config
from model.bundle.files import Weights
from model.network.layers import (
    BiLSTM,
    Composite,
    Tensor,
    TiedEmbedding,
    inner_products,
    masked_max,
    masked_mean,
    masked_softmax,
    unit_length,
)


class Esim(Composite):
    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        sizes = config.esim
        self._word_match = sizes.word_match
        self.embedding = TiedEmbedding(*weights["embedding/table"].shape)
        self.encode = BiLSTM(sizes.hidden)
        self.project = keras.layers.Dense(sizes.hidden, "relu") if sizes.projection else keras.layers.Identity()
        self.compose = BiLSTM(sizes.hidden)
        self.hidden = [keras.layers.Dense(sizes.classifier_width, "tanh") for _ in range(sizes.classifier_layers)]
        self.logits = keras.layers.Dense(len(config.classes))
        self.dropout = keras.layers.Dropout(sizes.dropout)
        self.classifier_dropout = keras.layers.Dropout(sizes.classifier_dropout)
        self(*[np.zeros((1, 2), np.int32), np.ones((1, 2), bool)] * 2)
        self.restore(weights)

    def call(
        self, a_ids: Tensor, a_valid: Tensor, b_ids: Tensor, b_valid: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The class logits, and the pooled vector that they come from."""
        a_words, b_words = self.embedding(a_ids), self.embedding(b_ids)
        a = self.encode(self.dropout(a_words, training=training), a_valid)
        b = self.encode(self.dropout(b_words, training=training), b_valid)

        affinity = inner_products(a, b)
        a_extras, b_extras = [], []
        if self._word_match:
            cosines = inner_products(unit_length(a_words), unit_length(b_words))
            affinity = affinity + WORD_MATCH_GAIN * cosines
            a_extras = match_features(cosines, b_valid)
            b_extras = match_features(ops.swapaxes(cosines, 1, 2), a_valid)

        a_enhanced = enhance(a, align(affinity, b, b_valid)) + a_extras
        b_enhanced = enhance(b, align(ops.swapaxes(affinity, 1, 2), a, a_valid)) + b_extras
        pooled = ops.concatenate(
            [*self._summarise(a_enhanced, a_valid, training), *self._summarise(b_enhanced, b_valid, training)], axis=-1
        )

        features = self.classifier_dropout(pooled, training=training)
        for layer in self.hidden:
            features = self.classifier_dropout(layer(features), training=training)
        return self.logits(features), pooled

    def _summarise(self, enhanced: list[Tensor], valid: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        projected = self.project(ops.concatenate(enhanced, axis=-1))
        composed = self.compose(self.dropout(projected, training=training), valid)
        return masked_mean(composed, valid), masked_max(composed, valid[:, :, None], axis=1)


def align(affinity: Tensor, other: Tensor, other_valid: Tensor) -> Tensor:
    return ops.matmul(masked_softmax(affinity, other_valid[:, None, :]), other)


def enhance(states: Tensor, aligned: Tensor) -> list[Tensor]:
    return [states, aligned, states - aligned, states * aligned]


def match_features(cosines: Tensor, other_valid: Tensor) -> list[Tensor]:
    """How close each word is to its nearest in the other sentence; the fourth power marks the very same word."""
    nearest = masked_max(cosines, other_valid[:, None, :], axis=2)[:, :, None]
    return [WORD_MATCH_GAIN * nearest, WORD_MATCH_GAIN * ops.square(ops.square(nearest))]
