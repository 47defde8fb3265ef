"""What sets one post-norm Transformer encoder apart from another. The defaults are BERT's."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from model.runtime.checkpoint import Checkpoint
from model.runtime.graph import Node, Size

Config = dict[str, Any]
ROWS, LENGTH = Size(axis=0), Size(axis=1)


class LayerNames(NamedTuple):
    """Of a layer's weights, in the order of their use."""

    query: str
    key: str
    value: str
    mix: str
    attention_norm: str
    expand: str
    contract: str
    output_norm: str


class Architecture:
    prefix: ClassVar[str]
    layer: ClassVar = "encoder.layer"
    names: ClassVar = LayerNames(
        query="attention.self.query",
        key="attention.self.key",
        value="attention.self.value",
        mix="attention.output.dense",
        attention_norm="attention.output.LayerNorm",
        expand="intermediate.dense",
        contract="output.dense",
        output_norm="output.LayerNorm",
    )
    head: ClassVar[tuple[str, str, str]]
    """A classifier's hidden layer, its activation and its output layer."""
    usual: ClassVar[Config] = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
    """The only values that are supported for these keys of the configuration."""

    def __init__(self, config: Config, weights: Checkpoint) -> None:
        self.config, self.weights = config, weights
        self.layers: int = config["num_hidden_layers"]
        self.heads: int = config["num_attention_heads"]
        self.epsilon: float = config.get("layer_norm_eps", 1e-12)

    @classmethod
    def supports(cls, config: Config) -> bool:
        return all(config.get(key, value) == value for key, value in cls.usual.items())

    @classmethod
    def most_tokens(cls, config: Config) -> int:
        return config.get("max_position_embeddings", 512)

    def embeddings(self, ids: np.ndarray, segments: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """A row for each token, before normalisation."""
        return self._rows("word", ids) + self._rows("position", positions) + self._rows("token_type", segments)

    def query_scale(self, head_width: int) -> float:
        return head_width**-0.5

    def affinities(self, layer: int, queries: Node, keys: Node) -> Node:
        """(head, row, query, key), from (head, row, token, width)."""
        return queries.graph.inner_products(queries, keys)

    def _rows(self, table: str, indices: np.ndarray) -> np.ndarray:
        """A table with one segment serves both sides of a pair."""
        rows = self.weights.stored(f"embeddings.{table}_embeddings.weight")
        return rows[np.minimum(indices, len(rows) - 1) if table == "token_type" else indices].astype(np.float32)
