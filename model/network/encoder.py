"""A small Transformer that turns a sentence into one unit vector."""

import keras
import numpy as np
from keras import ops

from model.bundle.config import ENCODER_EMBEDDING_GAIN, LAYER_NORM_EPSILON, Config
from model.bundle.files import Weights
from model.network.layers import (
    Composite,
    SinusoidalPositions,
    Tensor,
    TiedEmbedding,
    TransformerBlock,
    masked_mean,
    unit_length,
)


class SentenceEncoder(Composite):
    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        sizes = config.encoder
        position_width = sizes.position_width if sizes.positions == "concat" else config.embedding_width
        self.embedding = TiedEmbedding(*weights["embedding/table"].shape)
        self.positions = SinusoidalPositions(sizes.positions, position_width, config.max_tokens)
        self.dropout = keras.layers.Dropout(sizes.dropout)
        self.block = [
            TransformerBlock(config.encoder_width, sizes.heads, sizes.feed_forward, sizes.dropout)
            for _ in range(sizes.layers)
        ]
        self.norm = keras.layers.LayerNormalization(epsilon=LAYER_NORM_EPSILON)
        self.gate = keras.layers.Dense(1, "sigmoid")
        self.sentence = keras.layers.Dense(sizes.output_width, use_bias=False)
        self.word = keras.layers.Dense(config.embedding_width, kernel_initializer="zeros")
        self.word.build((None, config.encoder_width))
        self(np.zeros((1, 2), np.int32), np.ones((1, 2), bool))
        self.restore(weights)

    def call(self, ids: Tensor, valid: Tensor, training: bool = False) -> Tensor:
        states = self._contextualise(self.embedding(ids), valid, training)
        return unit_length(self.sentence(masked_mean(self.gate(states) * states, valid)))

    def guess_tokens(self, ids: Tensor, valid: Tensor, hidden: Tensor, training: bool = False) -> Tensor:
        """Vocabulary logits for one token a row, at the position `hidden`, which the model is not shown."""
        chosen = ops.one_hot(hidden, ops.shape(ids)[1])[:, :, None]
        states = self._contextualise(self.embedding(ids) * (1 - chosen), valid, training)
        return self.embedding.logits(self.word(ops.sum(states * chosen, axis=1)))

    def _contextualise(self, words: Tensor, valid: Tensor, training: bool) -> Tensor:
        states = self.dropout(self.positions(ENCODER_EMBEDDING_GAIN * words), training=training)
        for block in self.block:
            states = block(states, valid, training=training)
        return self.norm(states)
