"""Muon (Jordan et al. 2024), which steps along the orthogonal matrix nearest to the momentum."""

import torch
from torch import Tensor

from recipe.student import FAST_TYPE

_MOMENTUM, _ROUNDS = 0.95, 5
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
# The size of AdamW's usual step, so that one learning rate serves both.
_STEP_RMS = 0.2


def muon_step(matrix: Tensor, gradient: Tensor, momentum: Tensor, rate: float, decay: float) -> None:
    """In place. PyTorch's own always works in bfloat16, which most processors only emulate."""
    momentum.lerp_(gradient, 1 - _MOMENTUM)
    direction = orthogonalised(gradient.lerp(momentum, _MOMENTUM).to(FAST_TYPE))
    matrix.mul_(1 - rate * decay).sub_(direction, alpha=rate * _STEP_RMS * max(matrix.shape) ** 0.5)


def orthogonalised(matrix: Tensor) -> Tensor:
    """With every singular value brought near to 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
