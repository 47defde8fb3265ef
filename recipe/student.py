"""`model.network.esim.Esim` in PyTorch, arranged for long training on a CPU. Tensors are (time, row, width)."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from model.bundle.config import WORD_MATCH_GAIN

Parameters = dict[str, Tensor]
"""By their names in a bundle."""

_SHUT = -40.0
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
        return values * torch.from_numpy(kept * np.float32(256 / (256 - self._dropped))).view(values.shape)


def esim(
    weights: Parameters, table: np.ndarray, sides: list[np.ndarray], valid: list[Tensor], dropout: Dropout
) -> Stages:
    """`sides` are rows of `table`. The first input product, and its dropout, are taken once for each distinct word."""
    in_use, renumbered = np.unique(np.concatenate(sides), return_inverse=True)
    words, ids = torch.from_numpy(table[in_use]), torch.from_numpy(renumbered).split(list(map(len, sides)))
    noisy = dropout(words)
    by_word = [_gates(weights, f"encode/{way}", noisy) for way in ("forward", "backward")]
    a, b = encoded = [
        _both_ways(weights, "encode", [functional.embedding(side, gates) for gates in by_word], mask)
        for side, mask in zip(ids, valid, strict=True)
    ]
    unit = functional.normalize(words, dim=1)
    cosines = functional.embedding(ids[0].T, unit) @ functional.embedding(ids[1].T, unit).mT
    affinity = a.transpose(0, 1) @ b.permute(1, 2, 0) + WORD_MATCH_GAIN * cosines

    composed, pooled = [], []
    for side, (affinities, matches) in enumerate([(affinity, cosines), (affinity.mT, cosines.mT)]):
        padding = _NEVER * ~valid[1 - side].T[:, None]
        aligned = ((affinities + padding).softmax(2) @ encoded[1 - side].transpose(0, 1)).transpose(0, 1)
        projected = dropout(_project(weights, encoded[side], aligned.contiguous(), (matches + padding).amax(2).T))
        gates = [_gates(weights, f"compose/{way}", projected) for way in ("forward", "backward")]
        composed.append(states := _both_ways(weights, "compose", gates, valid[side]))
        peaks = (states + _NEVER * ~valid[side][:, :, None]).max(0).values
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


def _gates(weights: Parameters, name: str, inputs: Tensor) -> Tensor:
    return functional.linear(inputs, _doubled(weights[f"{name}/kernel"]).T, _doubled(weights[f"{name}/bias"]))


def _both_ways(weights: Parameters, name: str, gates: list[Tensor], valid: Tensor) -> Tensor:
    states = [
        Recurrence.apply(inputs, _doubled(weights[f"{name}/{way}/recurrent_kernel"]), valid, step)
        for inputs, way, step in zip(gates, ("forward", "backward"), (1, -1), strict=True)
    ]
    return torch.cat(states, 2)


def _doubled(by_gate: Tensor) -> Tensor:
    """tanh(x) is 2 sigmoid(2x) - 1, so with the candidate's weights doubled one sigmoid serves all four gates."""
    return by_gate * torch.tensor([1.0, 1.0, 2.0, 1.0]).repeat_interleave(by_gate.shape[-1] // 4)


class Recurrence(torch.autograd.Function):
    """An LSTM that is given its input product, which it overwrites. PyTorch's own would take that for every token."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, kernel: Tensor, valid: Tensor, step: int) -> Tensor:
        gates = inputs.data
        gates[(~valid).nonzero(as_tuple=True)] = _SHUT
        write, keep, candidate, show = (part.unbind() for part in gates.chunk(4, 2))
        cells, squashed, states = (gates.new_empty(*valid.shape, len(kernel)) for _ in range(3))
        cell = state = gates.new_zeros(cells.shape[1:])
        for time in range(len(gates))[::step]:
            gates[time].addmm_(state, kernel).sigmoid_()
            cell = torch.mul(keep[time], cell, out=cells[time]).sub_(write[time])
            cell.addcmul_(write[time], candidate[time], value=2)
            state = torch.mul(show[time], torch.tanh(cell, out=squashed[time]), out=states[time])
        context.save_for_backward(kernel, gates, cells, squashed, states)
        context.step = step
        return states

    @staticmethod
    def backward(context: Any, by_state: Tensor) -> tuple[Tensor, Tensor, None, None]:
        kernel, gates, cells, squashed, states = context.saved_tensors
        step, transposed, by_gate = context.step, kernel.T.contiguous(), torch.empty_like(gates)
        write, keep, candidate, show = (part.unbind() for part in gates.chunk(4, 2))
        by_write, by_keep, by_candidate, by_show = (part.unbind() for part in by_gate.chunk(4, 2))
        by_cell, later = torch.zeros_like(cells[0]), None
        for time in range(len(gates))[::-step]:
            total = by_state[time] if later is None else torch.addmm(by_state[time], later, transposed)
            by_cell += torch.ops.aten.tanh_backward(total * show[time], squashed[time])
            torch.addcmul(-by_cell, by_cell, candidate[time], value=2, out=by_write[time])
            torch.mul(by_cell, cells[time - step] if 0 <= time - step < len(gates) else 0, out=by_keep[time])
            torch.mul(by_cell, write[time], out=by_candidate[time]).mul_(2)
            torch.mul(total, squashed[time], out=by_show[time])
            later = by_gate[time]
            torch.ops.aten.sigmoid_backward.grad_input(later, gates[time], grad_input=later)
            by_cell *= keep[time]
        before, after = (slice(None, -1), slice(1, None))[::step]
        return by_gate, states[before].flatten(0, 1).T @ by_gate[after].flatten(0, 1), None, None
