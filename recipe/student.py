"""`model.network.esim.Esim` in PyTorch, arranged for long training on a CPU. Tensors are (time, row, width)."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from model.bundle.config import WORD_MATCH_GAIN

Parameters = dict[str, Tensor]
"""By their names in a bundle."""

FAST_TYPE = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
"""The type to multiply in. Other processors only emulate bfloat16."""

_NEVER = -1e4


class Stages(NamedTuple):
    encoded: list[Tensor]
    """The first BiLSTM's states, for each sentence of the pair. They are zero past a row's end."""
    composed: list[Tensor]
    logits: Tensor


class Dropout:
    def __init__(self, rate: float, rng: np.random.Generator) -> None:
        self._dropped, self._rng = round(256 * rate), rng

    def __call__(self, values: Tensor) -> Tensor:
        if not self._dropped:
            return values
        kept = np.frombuffer(self._rng.bytes(values.numel()), np.uint8) >= self._dropped
        factors = torch.from_numpy(kept.view(np.uint8)).to(values.dtype).mul_(256 / (256 - self._dropped))
        return values * factors.view(values.shape)


def esim(weights: Parameters, table: Tensor, sides: list[np.ndarray], valid: list[Tensor], dropout: Dropout) -> Stages:
    """`sides` are rows of `table`. Alignment is in float32, and all else in the type of the weights."""
    words = [table[side] for side in sides]
    encoded = [_both_ways(weights, "encode", dropout(side), mask) for side, mask in zip(words, valid, strict=True)]
    by_row = [side.transpose(0, 1).contiguous().float() for side in encoded]
    a_unit, b_unit = (functional.normalize(side.float(), dim=2).transpose(0, 1) for side in words)
    cosines = a_unit @ b_unit.mT
    affinity = by_row[0] @ by_row[1].mT + WORD_MATCH_GAIN * cosines

    composed, pooled = [], []
    for side, (affinities, matches) in enumerate([(affinity, cosines), (affinity.mT, cosines.mT)]):
        padding = _NEVER * ~valid[1 - side].T[:, None]
        aligned = ((affinities + padding).softmax(2) @ by_row[1 - side]).to(table.dtype).transpose(0, 1).contiguous()
        nearest = (matches + padding).amax(2).T.to(table.dtype)
        states = _both_ways(
            weights, "compose", dropout(_project(weights, encoded[side], aligned, nearest)), valid[side]
        )
        peaks = (states + (_NEVER * ~valid[side][:, :, None]).to(table.dtype)).max(0).values
        composed.append(states)
        pooled += [states.sum(0) / valid[side].sum(0)[:, None], peaks]
    hidden = dense(weights, "hidden0", dropout(torch.cat(pooled, 1))).tanh()
    return Stages(encoded, composed, dense(weights, "logits", dropout(hidden)))


def dense(weights: Parameters, name: str, inputs: Tensor) -> Tensor:
    return functional.linear(inputs, weights[f"{name}/kernel"].T, weights[f"{name}/bias"])


def _project(weights: Parameters, own: Tensor, aligned: Tensor, nearest: Tensor) -> Tensor:
    """The difference is linear in the other two, so its weights fold into theirs."""
    of_own, of_aligned, of_difference, of_product, of_features = weights["project/kernel"].split(own.shape[2])
    features = WORD_MATCH_GAIN * torch.stack([nearest, nearest**4], 2)
    total = weights["project/bias"]
    for inputs, kernel in [
        (features, of_features),
        (own, of_own + of_difference),
        (aligned, of_aligned - of_difference),
        (own * aligned, of_product),
    ]:
        total = torch.addmm(total, inputs.flatten(0, 1), kernel)
    return total.relu().unflatten(0, own.shape[:2])


def _both_ways(weights: Parameters, name: str, inputs: Tensor, valid: Tensor) -> Tensor:
    forward = _lstm(weights, f"{name}/forward", inputs)
    backward = _reversed(_lstm(weights, f"{name}/backward", _reversed(inputs, valid)), valid)
    return torch.cat([forward, backward], 2) * valid[:, :, None].to(inputs.dtype)


def _reversed(values: Tensor, valid: Tensor) -> Tensor:
    """Turns each row round within its own length, so that its padding stays at the end."""
    times, rows = torch.arange(valid.shape[0])[:, None], torch.arange(valid.shape[1])
    mirrored = torch.where(valid, valid.sum(0) - 1 - times, times)
    return _Swap.apply(values.flatten(0, 1), (mirrored * len(rows) + rows).flatten()).view(values.shape)


class _Swap(torch.autograd.Function):
    """Exchanges rows two by two. The same exchange gives the gradient, far faster than the general rule does."""

    @staticmethod
    def forward(context: Any, values: Tensor, partners: Tensor) -> Tensor:
        context.partners = partners
        return values.index_select(0, partners)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient.index_select(0, context.partners), None


def _lstm(weights: Parameters, name: str, inputs: Tensor) -> Tensor:
    kernel, recurrent, bias = (weights[f"{name}/{part}"] for part in ("kernel", "recurrent_kernel", "bias"))
    start = inputs.new_zeros(1, inputs.shape[1], len(recurrent))
    parameters = [kernel.T.contiguous(), recurrent.T.contiguous(), bias, torch.zeros_like(bias)]
    options = {"num_layers": 1, "dropout": 0.0, "train": True, "bidirectional": False, "batch_first": False}
    return torch.lstm(inputs, (start, start), parameters, has_biases=True, **options)[0]
