"""Gives an ESIM more hidden units without changing its answers, so that training goes on from all that it knows."""

from dataclasses import replace

import numpy as np

from model.bundle.files import Bundle

_GATES, _DIRECTIONS = 4, 2
# A token is enhanced to four parts, and each sentence is pooled to two. Every part has both directions.
_ENHANCED_BLOCKS, _POOLED_BLOCKS = 4 * _DIRECTIONS, 2 * 2 * _DIRECTIONS
# The spread of the weights that lead to a new unit, as a share of the old ones'.
_NEW_SPREAD = 0.5


def widened(bundle: Bundle, hidden: int) -> Bundle:
    """Random weights lead to the new units, and zeros lead from them."""
    old, rng = bundle.config.esim.hidden, np.random.default_rng(0)

    def new_places(blocks: int) -> np.ndarray:
        """The new units go at the end of each block of old ones."""
        ends = old * np.arange(1, blocks + 1)
        return ends.repeat(hidden - old)

    def with_new_inputs(kernel: np.ndarray, blocks: int) -> np.ndarray:
        return np.insert(kernel, new_places(blocks), 0, axis=0)

    def with_new_units(values: np.ndarray, blocks: int) -> np.ndarray:
        places = new_places(blocks)
        drawn = rng.normal(0, _NEW_SPREAD * values.std(), (*values.shape[:-1], len(places)))
        return np.insert(values, places, drawn, axis=-1)

    weights = dict(bundle.esim)
    for way in ("forward", "backward"):
        for name in (f"encode/{way}/recurrent_kernel", f"compose/{way}/recurrent_kernel", f"compose/{way}/kernel"):
            weights[name] = with_new_inputs(weights[name], 1)
        for layer in ("encode", "compose"):
            for part in ("kernel", "recurrent_kernel", "bias"):
                weights[f"{layer}/{way}/{part}"] = with_new_units(weights[f"{layer}/{way}/{part}"], _GATES)
        # Alignment takes the first BiLSTM's states through no weights, so the new ones must begin as zeros.
        new_candidates = slice(2 * hidden + old, 3 * hidden)
        for part in ("kernel", "recurrent_kernel", "bias"):
            weights[f"encode/{way}/{part}"][..., new_candidates] = 0

    weights["project/kernel"] = with_new_units(with_new_inputs(weights["project/kernel"], _ENHANCED_BLOCKS), 1)
    weights["project/bias"] = with_new_units(weights["project/bias"], 1)
    weights["hidden0/kernel"] = with_new_inputs(weights["hidden0/kernel"], _POOLED_BLOCKS)
    config = replace(bundle.config, esim=replace(bundle.config.esim, hidden=hidden))
    return replace(bundle, config=config, esim=weights)
