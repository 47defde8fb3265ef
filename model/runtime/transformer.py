"""A hub Transformer on one core, with nothing padded.

Dense layers take a block of tokens as one matrix, whichever sequences they belong to. Only attention needs to know
the sequences, and it takes those of one length together.
"""

import numpy as np

from model.data.batching import batches_of_equal, by_length
from model.data.ragged import Ragged
from model.runtime.architectures import ARCHITECTURES
from model.runtime.architectures.base import Architecture, Config
from model.runtime.checkpoint import Checkpoint
from model.runtime.graph import Graph, Node
from model.runtime.kernel import Kernel

POOLINGS = ("cls", "mean", "max")
_BLOCK_TOKENS = 256
# Attention's tables should stay in a core's own cache.
_AFFINITIES_TOGETHER = 8192


def architecture_of(folder: str, config: Config) -> Architecture:
    kind = ARCHITECTURES[config["model_type"]]
    return kind(config, Checkpoint(folder, kind.prefix))


def check_weights(folder: str, config: Config, with_head: bool) -> None:
    """Refuses a model that lacks some, without reading any."""
    model = architecture_of(folder, config)
    model.embeddings(*np.zeros((3, 1), np.int64))
    names = [f"{model.layer}.{layer}.{name}" for layer in range(model.layers) for name in model.names]
    for name in [*names, *model.head[::2] * with_head]:
        model.weights.stored(f"{name}.weight")


class FastTransformer:
    def __init__(self, folder: str, config: Config, pooling: str | None, int8: bool) -> None:
        """Without a pooling it is a classifier."""
        self._model = model = architecture_of(folder, config)
        self._pooling = pooling
        self._first = _entry(model, int8)
        self._layers = [_after_attention(model, layer, int8) for layer in range(model.layers)]
        self._head = None if pooling else _head(model)

    def outputs(self, tokens: Ragged, rows: np.ndarray) -> np.ndarray:
        """Logits, or pooled states. A token is its id and its segment."""
        return by_length(lambda block: self._block(tokens.take(rows[block])), tokens.lengths[rows], _BLOCK_TOKENS)

    def _block(self, tokens: Ragged) -> np.ndarray:
        positions = np.arange(len(tokens.values)) - np.repeat(tokens.starts, tokens.lengths)
        ids, segments = tokens.values.T
        states, *projections = self._first(self._model.embeddings(ids, segments, positions))
        for layer, kernel in enumerate(self._layers):
            # Of the last layer's results, a classifier reads only the first token's.
            first_only = layer == len(self._layers) - 1 and self._pooling in (None, "cls")
            attended = self._attend(layer, projections[0], tokens, first_only)
            states, *projections = kernel(attended, states[tokens.starts] if first_only else states)
        if self._pooling in ("mean", "max"):
            return np.stack([getattr(own, self._pooling)(axis=0) for own in np.split(states, tokens.starts[1:])])
        return self._head(states)[0] if self._head else states

    def _attend(self, layer: int, projections: np.ndarray, tokens: Ragged, first_only: bool) -> np.ndarray:
        by_head = projections.reshape(len(projections), 3, self._model.heads, -1)
        attended = np.empty((len(tokens if first_only else projections), *by_head.shape[2:]), np.float32)
        for batch in batches_of_equal(tokens.lengths, tokens.lengths**2, _AFFINITIES_TOGETHER):
            queries, keys, values = tokens.rectangle(batch, by_head).transpose(2, 0, 3, 1, 4)
            weights = self._model.affinities(layer, queries[:, :, :1] if first_only else queries, keys)
            weights -= weights.max(axis=-1, keepdims=True)
            np.exp(weights, out=weights)
            weights /= np.einsum("...i->...", weights)[..., None]
            target = attended[batch, None] if first_only else tokens.rectangle(batch, attended)
            np.matmul(weights, values, out=target.swapaxes(1, 2))
        return attended.reshape(len(attended), -1)


def _entry(model: Architecture, int8: bool) -> Kernel:
    graph = Graph(int8)
    gain, offset = model.weights.layer("embeddings.LayerNorm")
    states = graph.normalise(graph.input(2, len(gain)), gain, offset, model.epsilon)
    return Kernel(states, _projections(model, 0, states))


def _after_attention(model: Architecture, layer: int, int8: bool) -> Kernel:
    """From one layer's attention up to the next one's."""
    graph = Graph(int8)
    mix, attention_norm, expand, contract, output_norm = (
        model.weights.layer(f"{model.layer}.{layer}.{name}") for name in model.names[3:]
    )
    attended, states = (graph.input(2, width) for width in mix[0].shape)
    states = graph.normalise(states + graph.dense(attended, *mix), *attention_norm, model.epsilon)
    expanded = graph.elementwise("GELU", graph.dense(states, *expand))
    states = graph.normalise(states + graph.dense(expanded, *contract), *output_norm, model.epsilon)
    return Kernel(states, *([_projections(model, layer + 1, states)] if layer + 1 < model.layers else []))


def _projections(model: Architecture, layer: int, states: Node) -> Node:
    """Queries, already scaled, then keys and values."""
    query, *others = (model.weights.layer(f"{model.layer}.{layer}.{name}") for name in model.names[:3])
    scaled = [part * model.query_scale(len(query[1]) // model.heads) for part in query]
    return states.graph.dense(states, *(np.concatenate(parts, axis=-1) for parts in zip(scaled, *others, strict=True)))


def _head(model: Architecture) -> Kernel:
    graph = Graph(int8=False)
    hidden, activation, output = model.head
    kernel, bias = model.weights.layer(hidden)
    features = graph.elementwise(activation, graph.dense(graph.input(2, len(kernel)), kernel, bias))
    return Kernel(graph.dense(features, *model.weights.layer(output)))
