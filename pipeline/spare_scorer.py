"""Hands the scorer that chose `--agreement`'s threshold to a worker in the same process, which then loads nothing."""

from dataclasses import replace

from model.scoring.scorer import Scorer
from model.scoring.spec import ScorerSpec

_spare: dict[str, Scorer] = {}


def lend(spec: ScorerSpec) -> Scorer:
    discard()
    return _spare.setdefault(_key(spec), Scorer(spec))


def take_or_load(spec: ScorerSpec) -> Scorer:
    spare = _spare.pop(_key(spec), None)
    return spare.with_threshold(spec.threshold) if spare else Scorer(spec)


def discard() -> None:
    """Ends its processes, where no worker has taken it."""
    _spare.clear()


def _key(spec: ScorerSpec) -> str:
    return repr(replace(spec, threshold=None))
