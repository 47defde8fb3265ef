"""A hub Transformer on one core. A batch has rows of one length, so nothing is padded or masked.

Many layers share a graph, because they then share its working memory, which stays in the core's cache.
"""

import numpy as np

from model.data.batching import batches_of_equal
from model.data.ragged import Ragged
from model.runtime.architectures import ARCHITECTURES
from model.runtime.architectures.base import LENGTH, ROWS, Architecture, Config
from model.runtime.checkpoint import Checkpoint
from model.runtime.graph import Graph, Node
from model.runtime.kernel import Kernel

POOLINGS = ("cls", "mean", "max")
_BATCH_TOKENS = 192
# A graph holds at most 2 GB.
_LAYERS_TOGETHER = 6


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
        self._stages = [
            stage(model, range(model.layers)[first : first + _LAYERS_TOGETHER], pooling or "cls", int8)
            for first in range(0, model.layers, _LAYERS_TOGETHER)
        ]
        self._stages += [] if pooling else [head(model)]

    def outputs(self, tokens: Ragged, rows: np.ndarray) -> np.ndarray:
        """Logits, or pooled states. A token is its id and its segment."""
        order = np.argsort(tokens.lengths[rows], kind="stable")
        tokens = tokens.take(rows[order])
        batches = batches_of_equal(tokens.lengths, tokens.lengths, _BATCH_TOKENS)
        results = [self._batch(tokens.rectangle(batch, tokens.values)) for batch in batches]
        return np.concatenate(results)[np.argsort(order)]

    def _batch(self, tokens: np.ndarray) -> np.ndarray:
        states = self._model.embeddings(tokens[..., 0], tokens[..., 1], np.arange(tokens.shape[1]))
        for stage in self._stages:
            (states,) = stage(states)
        return states[:, 0]


def stage(model: Architecture, layers: range, pooling: str, int8: bool) -> Kernel:
    graph = Graph(int8)
    gain, offset = model.weights.layer("embeddings.LayerNorm")
    states = graph.input(3, len(gain))
    if layers.start == 0:
        states = graph.normalise(states, gain, offset, model.epsilon)
    for layer in layers:
        attended = _attention(model, layer, states)
        if layer == model.layers - 1 and pooling == "cls":
            states, attended = (graph.slice(each, 1, 0, 1) for each in (states, attended))
        states = _feed_forward(model, layer, states, attended)
    if layers.stop == model.layers and pooling != "cls":
        states = getattr(graph, pooling)(states, axis=1)
    return Kernel(states)


def _attention(model: Architecture, layer: int, states: Node) -> Node:
    graph = states.graph
    query, key, value = (model.weights.layer(f"{model.layer}.{layer}.{name}") for name in model.names[:3])
    width = len(query[1]) // model.heads

    def by_head(kernel: np.ndarray, bias: np.ndarray, scale: float = 1) -> Node:
        projected = graph.dense(states, kernel * scale, bias * scale)
        return graph.transpose(graph.reshape(projected, (ROWS, LENGTH, model.heads, width)), (2, 0, 1, 3))

    weights = graph.softmax(model.affinities(layer, by_head(*query, model.query_scale(width)), by_head(*key)))
    attended = graph.transpose(graph.matmul(weights, by_head(*value)), (1, 2, 0, 3))
    return graph.reshape(attended, (ROWS, LENGTH, model.heads * width))


def _feed_forward(model: Architecture, layer: int, states: Node, attended: Node) -> Node:
    graph = states.graph
    mix, attention_norm, expand, contract, output_norm = (
        model.weights.layer(f"{model.layer}.{layer}.{name}") for name in model.names[3:]
    )
    states = graph.normalise(states + graph.dense(attended, *mix), *attention_norm, model.epsilon)
    expanded = graph.elementwise("GELU", graph.dense(states, *expand))
    return graph.normalise(states + graph.dense(expanded, *contract), *output_norm, model.epsilon)


def head(model: Architecture) -> Kernel:
    graph = Graph(int8=False)
    hidden, activation, output = model.head
    kernel, bias = model.weights.layer(hidden)
    features = graph.elementwise(activation, graph.dense(graph.input(3, len(kernel)), kernel, bias))
    return Kernel(graph.dense(features, *model.weights.layer(output)))
