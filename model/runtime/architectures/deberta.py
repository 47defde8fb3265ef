"""DeBERTa-v2 and v3 (He et al. 2021), whose attention also weighs each token against its distance to the other."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from model.runtime.architectures.base import Architecture, Config
from model.runtime.checkpoint import Checkpoint
from model.runtime.graph import Graph
from model.runtime.kernel import Kernel


class Deberta(Architecture):
    prefix = "deberta"
    names = Architecture.names._replace(
        query="attention.self.query_proj", key="attention.self.key_proj", value="attention.self.value_proj"
    )
    head = "pooler.dense", "GELU", "classifier"
    usual: ClassVar[Config] = {"hidden_act": "gelu", "pooler_hidden_act": "gelu", "conv_kernel_size": 0}

    def __init__(self, config: Config, weights: Checkpoint) -> None:
        super().__init__({"layer_norm_eps": 1e-7} | config, weights)
        terms = config.get("pos_att_type") or []
        self._terms = {"c2p", "p2c"}.intersection(terms.lower().split("|") if isinstance(terms, str) else terms)
        self._farthest = self.most_tokens(config) - 1

    @classmethod
    def supports(cls, config: Config) -> bool:
        return super().supports(config) and config.get("embedding_size") in (None, config["hidden_size"])

    def embeddings(self, ids: np.ndarray, segments: np.ndarray, positions: np.ndarray) -> np.ndarray:
        vectors = self._rows("word", ids)
        if self.config.get("position_biased_input", True):
            vectors += self._rows("position", positions)
        if self.config.get("type_vocab_size"):
            vectors += self._rows("token_type", segments)
        return vectors

    def query_scale(self, head_width: int) -> float:
        return (head_width * (1 + len(self._terms))) ** -0.5

    def affinities(self, layer: int, queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
        scores = super().affinities(layer, queries, keys)
        for term, table in self._by_offset[layer].items():
            if term == "c2p":
                scores += self._against_offsets(queries, table, keys.shape[2])
            else:
                scores += self._against_offsets(keys, table, queries.shape[2]).swapaxes(-1, -2)
        return scores

    def _against_offsets(self, tokens: np.ndarray, table: np.ndarray, others: int) -> np.ndarray:
        """[..., i, j] is token i times the table's entry for the offset j - i.

        Only the offsets that occur are multiplied. Row i then needs a stretch that begins one place before row
        i - 1's, which a view with a shorter stride gives without a gather.
        """
        count = tokens.shape[2]
        products = tokens @ table[:, :, self._farthest - count + 1 : self._farthest + others]
        *outer, row, column = products.strides
        return as_strided(products[..., count - 1 :], (*products.shape[:3], others), (*outer, row - column, column))

    @cached_property
    def _by_offset(self) -> list[dict[str, np.ndarray]]:
        """Each layer's position keys and queries, as (head, width, offset). They depend on no text."""
        if not self.config.get("relative_attention"):
            return [{}] * self.layers
        embeddings = self.weights["encoder.rel_embeddings.weight"]
        rows = self._table_rows(np.arange(-self._farthest, self._farthest + 1), span=len(embeddings) // 2)

        def projected(layer: int, term: str) -> np.ndarray:
            role = "key" if term == "c2p" else "query"
            name = (
                f"{self.layer}.{layer}.attention.self.{'' if self.config.get('share_att_key') else 'pos_'}{role}_proj"
            )
            graph = Graph(int8=False)
            x = graph.input(2, embeddings.shape[1])
            if "layer_norm" in self.config.get("norm_rel_ebd", ""):
                x = graph.normalise(x, *self.weights.layer("encoder.LayerNorm"), self.epsilon)
            (table,) = Kernel(graph.dense(x, *self.weights.layer(name)))(embeddings)
            table = table.reshape(len(table), self.heads, -1)
            # Both terms go by the query's position less the key's.
            by_offset = table[rows[::-1]] if term == "c2p" else table[rows] * self.query_scale(table.shape[2])
            return np.ascontiguousarray(by_offset.transpose(1, 2, 0))

        return [{term: projected(layer, term) for term in sorted(self._terms)} for layer in range(self.layers)]

    def _table_rows(self, distances: np.ndarray, span: int) -> np.ndarray:
        """Beyond a quarter of the table, distances share rows on a logarithmic scale."""
        if (near := self.config.get("position_buckets", -1) // 2) > 0:
            limit = max(self.config.get("max_relative_positions", -1), 0) or self.most_tokens(self.config)
            sizes = np.abs(distances).clip(near).astype(np.float32)
            far = np.ceil(np.log(sizes / near) / np.log(np.float32((limit - 1) / near)) * (near - 1)) + near
            distances = np.where(np.abs(distances) <= near, distances, np.sign(distances) * far).astype(np.int64)
        return (distances + span).clip(0, 2 * span - 1)
