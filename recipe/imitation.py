"""Trains an ESIM to give the teacher's logits and, from each BiLSTM, the teacher's state at every word."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from model import storage
from model.bundle.files import Weights
from model.data.batching import runs
from model.data.ragged import Ragged
from recipe import student
from recipe.muon import muon_step
from recipe.readings import COMPONENTS, STEPS_PER_DEVIATION, Readings

_TEMPERATURE, _LABEL_SHARE = 2.0, 0.15
_LEARNING_RATE, _WEIGHT_DECAY, _WARMUP_SHARE = 2e-3, 0.05, 0.02
# By stage of the student: which of the teacher's depths it imitates, and that loss's weight at the start.
_IMITATED = {"encoded": (slice(0, 1), 4.0), "composed": (slice(1, 3), 12.0)}
_FADING = 0.8
_BATCH_TOKENS, _BATCHES_PER_STEP = 4400, 2
_STEPS_BETWEEN_SAVES, _TOKENS_FOR_WORD_PART = 250, 200_000


class Syllabus(NamedTuple):
    readings: Readings
    shares: np.ndarray
    """The chance that each pair is in an epoch."""
    epochs: int
    dropout: float


def imitate(start: Weights, syllabus: Syllabus, checkpoint: Path, report: Callable[[Weights], str]) -> Weights:
    """Resumes from `checkpoint`. Each batch of a step has a thread, which is faster than sharing each product."""
    torch.set_num_threads(1)
    batches = [rows for epoch in range(syllabus.epochs) for rows in _batches(syllabus, np.random.default_rng(epoch))]
    steps = len(batches) // _BATCHES_PER_STEP
    loss, learner = _Loss(syllabus, start["embedding/table"], sum(map(len, batches)) / len(batches)), _Learner(start)
    if checkpoint.exists():
        learner.restore(checkpoint)

    def gradients(at: int) -> tuple[Tensor, ...]:
        value = loss(learner.weights, batches[at], at / len(batches), np.random.default_rng(at))
        return torch.autograd.grad(value, list(learner.weights.values()))

    with ThreadPoolExecutor(_BATCHES_PER_STEP, initializer=partial(torch.set_flush_denormal, True)) as threads:
        for step in tqdm(range(learner.steps, steps), "imitating", steps, initial=learner.steps, mininterval=30):
            by_batch = threads.map(gradients, range(step * _BATCHES_PER_STEP, (step + 1) * _BATCHES_PER_STEP))
            rate = _LEARNING_RATE * min((step + 1) / (_WARMUP_SHARE * steps + 1), 1 - step / steps)
            learner.step([sum(each[1:], each[0]) for each in zip(*by_batch, strict=True)], rate, threads.map)
            if learner.steps % _STEPS_BETWEEN_SAVES == 0:
                learner.save(checkpoint)
            if learner.steps * syllabus.epochs % steps < syllabus.epochs:
                tqdm.write(f"step {learner.steps:,}: {report(learner.exported(start))}")
    return learner.exported(start)


def _batches(syllabus: Syllabus, rng: np.random.Generator) -> list[np.ndarray]:
    """Shuffled, and each of nearly one shape."""
    rows = np.flatnonzero(rng.random(len(syllabus.shares)) < syllabus.shares)
    lengths = syllabus.readings.lengths[rows]
    blurred = lengths + 2 * rng.random(lengths.shape)
    order = np.lexsort((blurred[:, 1], blurred[:, 0] // 2))
    stretches = runs(lengths[order].sum(axis=1).cumsum() // _BATCH_TOKENS)
    return [rows[order[stretches[at]]] for at in rng.permutation(len(stretches))]


class _Loss:
    def __init__(self, syllabus: Syllabus, table: np.ndarray, usual_rows: float) -> None:
        self._readings, self._dropout, self._table, self._usual_rows = (
            syllabus.readings,
            syllabus.dropout,
            table,
            usual_rows,
        )
        self._tokens = Ragged.of(np.arange(len(syllabus.readings.ids)), syllabus.readings.lengths.ravel())
        self._word_part = _word_part(syllabus.readings, table)

    def __call__(self, weights: student.Parameters, rows: np.ndarray, done: float, rng: np.random.Generator) -> Tensor:
        readings = self._readings
        tokens, masks = zip(*(self._tokens.padded(2 * rows + side) for side in (0, 1)), strict=True)
        ids = [readings.ids[side.T] for side in tokens]
        valid = [torch.from_numpy(mask.T.copy()) for mask in masks]
        stages = student.esim(weights, self._table, ids, valid, student.Dropout(self._dropout, rng))
        total = _of_logits(
            stages.logits, torch.from_numpy(readings.logits[rows]), torch.from_numpy(readings.labels[rows])
        )

        for side in (0, 1):
            stored = readings.states[tokens[side].T]
            wanted = torch.from_numpy(stored).float().div_(STEPS_PER_DEVIATION)
            wanted -= torch.from_numpy(self._word_part[ids[side]])
            shares = (valid[side] & torch.from_numpy(stored.any(axis=(2, 3)))) / (2 * valid[side].sum(0))
            for stage, (depths, weight) in _IMITATED.items():
                errors = student.dense(weights, stage, getattr(stages, stage)[side]) - wanted[:, :, depths].flatten(2)
                total = total + weight * (1 - _FADING * done) * (shares * errors.square().mean(2)).sum()
        return total / (self._usual_rows * _BATCHES_PER_STEP)


def _of_logits(logits: Tensor, teachers: Tensor, labels: Tensor) -> Tensor:
    own, wanted = (logits / _TEMPERATURE).log_softmax(1), (teachers / _TEMPERATURE).softmax(1)
    soft = _TEMPERATURE**2 * functional.kl_div(own, wanted, reduction="none").sum(1)
    hard = functional.cross_entropy(logits, labels.long().clamp(min=0), reduction="none")
    return soft.lerp(hard, _LABEL_SHARE * (labels >= 0)).sum()


def _word_part(readings: Readings, table: np.ndarray) -> np.ndarray:
    """What of a state is linear in its word's vector. The student has that already, and need not carry it along."""
    states, inputs = readings.states[:_TOKENS_FOR_WORD_PART], np.c_[table, np.ones_like(table[:, 0])]
    seen, targets = (
        inputs[readings.ids[: len(states)]],
        states.reshape(len(states), -1) / np.float32(STEPS_PER_DEVIATION),
    )
    kernel = np.linalg.solve(seen.T @ seen + np.eye(seen.shape[1], dtype=np.float32), seen.T @ targets)
    return (inputs @ kernel).reshape(len(table), *states.shape[1:])


class _Learner:
    """ESIM's weights, a linear layer for each imitated stage, and their optimisers."""

    def __init__(self, start: Weights) -> None:
        weights = {name: torch.tensor(value) for name, value in start.items() if name != "embedding/table"}
        self._momenta = {
            name: torch.zeros_like(value)
            for name, value in weights.items()
            if value.ndim == 2 and name != "logits/kernel"
        }
        width = 2 * len(start["encode/forward/recurrent_kernel"])
        for stage, (depths, _) in _IMITATED.items():
            outputs = (depths.stop - depths.start) * COMPONENTS
            weights |= {f"{stage}/kernel": torch.zeros(width, outputs), f"{stage}/bias": torch.zeros(outputs)}
        self.weights, self.steps = {name: value.requires_grad_() for name, value in weights.items()}, 0
        self._adam = torch.optim.Adam(value for name, value in weights.items() if name not in self._momenta)

    def step(self, gradients: list[Tensor], rate: float, apply: Callable) -> None:
        by_name = dict(zip(self.weights, gradients, strict=True))
        for name, value in self.weights.items():
            value.grad = by_name[name]
        torch.nn.utils.clip_grad_norm_(self.weights.values(), 2.0)
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()

        def turn(name: str) -> None:
            muon_step(self.weights[name].detach(), by_name[name], self._momenta[name], rate, _WEIGHT_DECAY)

        list(apply(turn, self._momenta))
        self.steps += 1

    def exported(self, start: Weights) -> Weights:
        return start | {name: value.detach().numpy().copy() for name, value in self.weights.items() if name in start}

    def save(self, path: Path) -> None:
        with storage.at(str(path)).create(str(path)) as stream:
            torch.save([self.steps, self.weights, self._momenta, self._adam.state_dict()], stream)

    def restore(self, path: Path) -> None:
        self.steps, weights, self._momenta, adam = torch.load(path)
        self._adam.load_state_dict(adam)
        for name, value in weights.items():
            self.weights[name].detach().copy_(value.detach())
