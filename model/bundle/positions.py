"""Sinusoidal positions, as a table that both the Keras model and the fast path read."""

import numpy as np


def sinusoids(length: int, width: int) -> np.ndarray:
    """Row p - 1 has sin(p / 10000^(2i / width)) at 2i and the cosine at 2i + 1."""
    entries = np.arange(width)
    angles = np.arange(1, length + 1)[:, None] / 10_000 ** (2 * (entries // 2) / width)
    return np.where(entries % 2 == 0, np.sin(angles), np.cos(angles)).astype(np.float32)
