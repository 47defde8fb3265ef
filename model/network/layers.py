"""Building blocks. A `mask` is boolean, (batch, time), and true on a prefix of each row."""

from typing import Any, TypeAlias

import keras
import numpy as np
from keras import ops

from model.bundle.config import LAYER_NORM_EPSILON
from model.bundle.files import Weights
from model.bundle.positions import sinusoids

Tensor: TypeAlias = Any

_NEVER = -1e9


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    return ops.softmax(ops.where(mask, logits, _NEVER), axis=-1)


def masked_max(values: Tensor, mask: Tensor, axis: int) -> Tensor:
    return ops.max(ops.where(mask, values, _NEVER), axis=axis)


def masked_mean(states: Tensor, mask: Tensor) -> Tensor:
    weights = ops.cast(mask, states.dtype)[:, :, None]
    return ops.sum(states * weights, axis=1) / ops.sum(weights, axis=1)


def unit_length(vectors: Tensor) -> Tensor:
    return vectors * ops.rsqrt(ops.sum(ops.square(vectors), axis=-1, keepdims=True) + 1e-12)


def inner_products(left: Tensor, right: Tensor) -> Tensor:
    return ops.matmul(left, ops.swapaxes(right, -1, -2))


class Composite(keras.Layer):
    """A layer whose weights are stored under its attributes' names, which no Keras release can change."""

    def stored_variables(self) -> dict[str, keras.Variable]:
        found: dict[str, keras.Variable] = {}
        for name, value in vars(self).items():
            if name.startswith("_"):
                continue
            parts = {f"{name}{at}": item for at, item in enumerate(value)} if isinstance(value, list) else {name: value}
            for prefix, part in parts.items():
                if isinstance(part, Composite):
                    found |= {f"{prefix}/{key}": variable for key, variable in part.stored_variables().items()}
                elif isinstance(part, keras.Layer):
                    found |= {f"{prefix}/{variable.name}": variable for variable in part.weights}
        return found

    def export(self) -> Weights:
        return {name: np.array(variable.numpy()) for name, variable in self.stored_variables().items()}

    def restore(self, weights: Weights) -> None:
        """Variables that `weights` lacks keep their initial values."""
        variables = self.stored_variables()
        for name, value in weights.items():
            variables[name].assign(value)

    def build(self, *shapes: object) -> None:
        """Sublayers build themselves when first called."""


class TiedEmbedding(keras.Layer):
    """One matrix that turns ids into vectors, and vectors into logits over the vocabulary."""

    def __init__(self, vocabulary_size: int, width: int) -> None:
        super().__init__()
        self.table = self.add_weight(shape=(vocabulary_size, width), initializer="zeros", name="table")

    def call(self, ids: Tensor) -> Tensor:
        return ops.take(self.table, ids, axis=0)

    def logits(self, vectors: Tensor) -> Tensor:
        return inner_products(vectors, self.table)


class SinusoidalPositions(keras.Layer):
    def __init__(self, mode: str, width: int, max_length: int) -> None:
        super().__init__()
        self._mode = mode
        self._table = sinusoids(max_length, width)

    def call(self, vectors: Tensor) -> Tensor:
        positions = ops.convert_to_tensor(self._table)[None, : ops.shape(vectors)[1]]
        if self._mode == "add":
            return vectors + positions
        return ops.concatenate([vectors, ops.zeros_like(vectors[:, :, :1]) + positions], axis=-1)


class LSTM(keras.Layer):
    """Keras's own has the same weights but applies `kernel` step by step, which trains slower on a CPU."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self._hidden = hidden
        self.recurrence = keras.layers.RNN(_Recurrence(hidden), return_sequences=True)

    def build(self, shape: tuple[int, ...]) -> None:
        gates = 4 * self._hidden
        self.kernel = self.add_weight(shape=(shape[-1], gates), initializer="glorot_uniform", name="kernel")
        self.bias = self.add_weight(shape=(gates,), initializer="zeros", name="bias")
        self.bias.assign(np.repeat([0, 1, 0, 0], self._hidden))

    def call(self, inputs: Tensor) -> Tensor:
        return self.recurrence(ops.matmul(inputs, self.kernel) + self.bias)


class _Recurrence(keras.Layer):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.state_size, self.output_size = [hidden, hidden], hidden
        self.kernel = self.add_weight(shape=(hidden, 4 * hidden), initializer="orthogonal", name="recurrent_kernel")

    def call(self, gates: Tensor, carried: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        state, cell = carried
        write, keep, candidate, show = ops.split(gates + ops.matmul(state, self.kernel), 4, axis=-1)
        cell = ops.sigmoid(keep) * cell + ops.sigmoid(write) * ops.tanh(candidate)
        state = ops.sigmoid(show) * ops.tanh(cell)
        return state, [state, cell]


class BiLSTM(Composite):
    """Reverses each row within its own length, so that padding comes last in both directions and touches nothing."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.forward = LSTM(hidden)
        self.backward = LSTM(hidden)

    def call(self, inputs: Tensor, valid: Tensor) -> Tensor:
        lengths = ops.sum(ops.cast(valid, "int32"), axis=1, keepdims=True)
        steps = ops.shape(inputs)[1]
        reversal = ops.one_hot(lengths - 1 - ops.arange(steps, dtype="int32")[None], steps)
        backward = ops.matmul(reversal, self.backward(ops.matmul(reversal, inputs)))
        return ops.concatenate([self.forward(inputs), backward], axis=-1)


class TransformerBlock(Composite):
    """Pre-norm self-attention, then a pre-norm feed-forward layer."""

    def __init__(self, width: int, heads: int, feed_forward: int, dropout: float) -> None:
        super().__init__()
        self._heads, self._width = heads, width
        self.attention_norm = keras.layers.LayerNormalization(epsilon=LAYER_NORM_EPSILON)
        self.query_key_value = keras.layers.Dense(3 * width)
        self.mix = keras.layers.Dense(width)
        self.feed_forward_norm = keras.layers.LayerNormalization(epsilon=LAYER_NORM_EPSILON)
        self.expand = keras.layers.Dense(feed_forward, activation="relu")
        self.contract = keras.layers.Dense(width)
        self.dropout = keras.layers.Dropout(dropout)

    def call(self, states: Tensor, valid: Tensor, training: bool = False) -> Tensor:
        states = states + self.dropout(self._attend(self.attention_norm(states), valid), training=training)
        return states + self.dropout(self.contract(self.expand(self.feed_forward_norm(states))), training=training)

    def _attend(self, states: Tensor, valid: Tensor) -> Tensor:
        batch, steps, _ = ops.shape(states)
        head_width = self._width // self._heads
        query, key, value = (
            ops.swapaxes(ops.reshape(part, (batch, steps, self._heads, head_width)), 1, 2)
            for part in ops.split(self.query_key_value(states), 3, axis=-1)
        )
        weights = masked_softmax(inner_products(query, key) * head_width**-0.5, valid[:, None, None, :])
        return self.mix(ops.reshape(ops.swapaxes(ops.matmul(weights, value), 1, 2), (batch, steps, self._width)))
