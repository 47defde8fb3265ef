"""Fits a student's class biases and temperature to dev sets."""

import numpy as np

from model import metrics

_ROUNDS = 50


def calibration(judged: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, float]:
    """From each set's logits and labels: what to add to the logits, and the first set's temperature after that.

    Rule-made pairs are seldom entailed, so each class's mean probability is brought back to its share of the sets.
    """
    (first, _), classes = judged[0], judged[0][0].shape[1]
    truths, shift = [np.eye(classes)[labels] for _, labels in judged], np.zeros(classes)
    temperature = metrics.fit_temperature(first, truths[0])
    for _ in range(_ROUNDS):
        given = sum(metrics.softmax((logits + shift) / temperature).mean(axis=0) for logits, _ in judged)
        shift += temperature * np.log(sum(truth.mean(axis=0) for truth in truths) / given)
    return shift, metrics.fit_temperature(first + shift, truths[0])
