"""The embedded ESIM's weights in PyTorch and ONNX Runtime, for batches that need no padding."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn

from model.bundle.config import WORD_MATCH_GAIN
from model.bundle.files import Weights

Engine = Callable[[np.ndarray, np.ndarray], np.ndarray]


class TorchEsim(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.embedding = nn.Embedding.from_pretrained(torch.tensor(weights["embedding/table"]))
        self.encode, self.compose = (_lstm(weights, name) for name in ("encode", "compose"))
        self.project, self.hidden, self.logits = (_linear(weights, name) for name in ("project", "hidden0", "logits"))

    def forward(self, premises: Tensor, hypotheses: Tensor) -> Tensor:
        a_words, b_words = self.embedding(premises), self.embedding(hypotheses)
        a, b = self.encode(a_words)[0], self.encode(b_words)[0]
        cosines = nn.functional.normalize(a_words, dim=2) @ nn.functional.normalize(b_words, dim=2).transpose(1, 2)
        affinity = a @ b.transpose(1, 2) + WORD_MATCH_GAIN * cosines
        pooled = [
            *self._side(a, b, affinity, cosines),
            *self._side(b, a, affinity.transpose(1, 2), cosines.transpose(1, 2)),
        ]
        return self.logits(self.hidden(torch.cat(pooled, 1)).tanh())

    def _side(self, own: Tensor, other: Tensor, affinity: Tensor, cosines: Tensor) -> tuple[Tensor, Tensor]:
        aligned, nearest = affinity.softmax(2) @ other, cosines.amax(2, keepdim=True)
        parts = [own, aligned, own - aligned, own * aligned, WORD_MATCH_GAIN * nearest, WORD_MATCH_GAIN * nearest**4]
        composed = self.compose(self.project(torch.cat(parts, 2)).relu())[0]
        return composed.mean(1), composed.amax(1)


def engines(weights: Weights, scratch: Path) -> dict[str, Engine]:
    """Each is single-threaded, to be called from one thread a core, which beats their own threading."""
    torch.set_num_threads(1)
    network = TorchEsim(weights).eval()
    exact, reduced = scratch / "float32.onnx", scratch / "int8.onnx"
    with warnings.catch_warnings(action="ignore"):
        example = torch.zeros((1, 3), dtype=torch.int32)
        axes = {name: {0: "rows", 1: f"{name}_length"} for name in "ab"}
        torch.onnx.export(network, (example, example), exact, input_names=["a", "b"], dynamic_axes=axes, dynamo=False)
    quantize_dynamic(exact, reduced, weight_type=QuantType.QInt8, op_types_to_quantize=["MatMul", "LSTM"])

    def in_torch(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return network(torch.from_numpy(a), torch.from_numpy(b)).numpy()

    return {"PyTorch": in_torch, "ONNX Runtime float32": _session(exact), "ONNX Runtime int8": _session(reduced)}


def _session(path: Path) -> Engine:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    return lambda a, b: session.run(None, {"a": a, "b": b})[0]


def _linear(weights: Weights, name: str) -> nn.Linear:
    kernel = weights[f"{name}/kernel"]
    layer = nn.Linear(*kernel.shape)
    layer.load_state_dict({"weight": torch.tensor(kernel.T), "bias": torch.tensor(weights[f"{name}/bias"])})
    return layer


def _lstm(weights: Weights, name: str) -> nn.LSTM:
    width, gates = weights[f"{name}/forward/kernel"].shape
    layer = nn.LSTM(width, gates // 4, batch_first=True, bidirectional=True)
    state = {}
    for direction, suffix in (("forward", "l0"), ("backward", "l0_reverse")):
        for ours, theirs in (("kernel", "weight_ih"), ("recurrent_kernel", "weight_hh"), ("bias", "bias_ih")):
            state[f"{theirs}_{suffix}"] = torch.tensor(weights[f"{name}/{direction}/{ours}"].T)
        state[f"bias_hh_{suffix}"] = torch.zeros(gates)
    layer.load_state_dict(state)
    return layer
