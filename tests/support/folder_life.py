"""The life of an output folder, on the real planner, workers and commit, beside a model of the rows it should hold."""

import errno
import itertools
import shutil
import tempfile
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from model.scoring.scorer import Scorer
from model.scoring.settings import Settings
from model.scoring.spec import ScorerSpec
from model.storage.local import LocalStorage
from pipeline import graph
from pipeline.job import Job, JobError, Request
from pipeline.launch import flags
from pipeline.output import stored
from pipeline.output.commit import commit
from pipeline.planner import make_plan
from pipeline.start import start
from tests.support.jobs import ROOT, arguments, committed, manifest, pairs, rejected, save, with_column

NAMES = st.sampled_from("abc")
SHAPES = st.sampled_from(["plain", "respelled", "wider", "with a reject"])
DAMAGE = {
    "emptied": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: content[: len(content) // 2] + bytes(8) + content[len(content) // 2 + 8 :],
    "deleted": None,
}


def work(source, output):
    finish(flags.parse(arguments(source, output))[0])


def finish(job):
    """The graph's steps, without a runner."""
    run = start(job, make_plan(job))
    worker = graph.ProcessUnit(job, runner_retries=True)
    worker._scorer = _scorer(job.scorer)
    try:
        summaries = [summary for at in range(len(run.plan.units)) for _, summary in worker.process((run.id, at))]
    finally:
        worker.finish_bundle()
    commit(run, sum(summaries, graph.Summary()))


@cache
def _spec():
    return ScorerSpec.resolve(Settings(model=ROOT / "tests" / "released" / "v1" / "bundle"))


_scorer = cache(Scorer)


@contextmanager
def failing_from(first):
    """Every change to a file from the n-th on fails, as if the process had died there."""
    steps = itertools.count()

    def failing(method):
        def call(*given):
            if next(steps) >= first:
                raise OSError(errno.EIO, "injected")
            return method(*given)

        return call

    changes = {name: failing(getattr(LocalStorage, name)) for name in ("delete", "move")}
    with patch.multiple(LocalStorage, **changes), patch.object(Path, "replace", failing(Path.replace)):
        yield


class FolderLife(RuleBasedStateMachine):
    """A file's every content has ids of its own, so any row tells where it came from."""

    sequences = commits = 0

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp()).resolve()
        self.output, self.first_ids = self.root / "out", itertools.count(0, 10)
        self.inputs = {}
        self.in_view, self.aside = {}, {}
        """By name, the ids that the last commit left so."""
        self.possible = {name: [] for name in "abc"}
        """What failed runs may have finished since."""
        self.harmed = set()
        self.state_is_damaged = False
        self.has_failed = False

    @initialize(shape=SHAPES)
    def begin(self, shape):
        self.write("a", shape)

    @rule(name=NAMES, shape=SHAPES)
    def write(self, name, shape):
        table = pairs(3, next(self.first_ids))
        self.inputs[name] = table["id"].to_pylist()
        if shape == "with a reject":
            table = with_column(table, "premise", ["A dog.", None, "A cat."])
        table = with_column(table, "note", pa.array(["x"] * 3)) if shape == "wider" else table
        save(table.rename_columns({"id": "ID"}) if shape == "respelled" else table, self.root / "in" / name)

    @precondition(lambda self: len(self.inputs) > 1)
    @rule(pick=st.integers(0, 2))
    def remove(self, pick):
        name = sorted(self.inputs)[pick % len(self.inputs)]
        (self.root / "in" / name).unlink()
        del self.inputs[name]

    @precondition(lambda self: self.output.exists())
    @rule(pick=st.integers(0, 1000), how=st.sampled_from(sorted(DAMAGE)))
    def damage(self, pick, how):
        if not (files := sorted(filter(Path.is_file, self.output.rglob("*")))):
            return
        path = files[pick % len(files)]
        path.write_bytes(DAMAGE[how](path.read_bytes())) if DAMAGE[how] else path.unlink()
        if ".parquet" in path.name and path.name.startswith("part-") and path.suffix != ".json":
            self.harmed.add(path.name.split("-")[1])
        elif path.parent.name == "receipts" and self.state_is_damaged:
            # With a part's receipt and the plan both gone, nothing may be left that says whose it is.
            self.harmed.add(path.name.split("-")[1])
        self.state_is_damaged |= path.parent.name in ("plans", "receipts") or path.name == "_SUCCESS"
        if path.parent.name == "plans":
            self.harmed |= {name for name in "abc" if not self._has_receipts(name)}

    @rule(append=st.booleans(), at=st.integers(0, 24))
    def fail(self, append, at):
        with suppress(OSError, JobError), failing_from(at):
            self.run(append)
            return
        self.has_failed = True
        for name, ids in self.inputs.items():
            self.possible[name].append(ids)
        # A commit that failed late has done its setting aside.
        self.harmed |= self.aside.keys()

    @rule(append=st.booleans())
    def run(self, append):
        finish(Job((str(self.root / "in"),), str(self.output), _spec(), Request(append=append)))
        FolderLife.commits += 1
        tables = [committed(self.output), *filter(None, [rejected(self.output)])]
        assert len({pq.read_schema(path).remove_metadata() for path in self.output.glob("part-*")}) == 1
        ids = [number for table in tables for number in table["id" if "id" in table.column_names else "ID"].to_pylist()]
        found = {name: sorted(set(ids) & set(itertools.chain(*self._versions(name)))) for name in "abc"}
        assert sorted(ids) == sorted(itertools.chain(*found.values()))
        for name, own in found.items():
            assert own in self._allowed(name, append), (name, own)
        assert {Path(entry["path"]).name for entry in manifest(self.output)["inputs"]} == set(filter(found.get, found))

        leaving = {name: ids for name, ids in self.in_view.items() if found[name] != ids}
        uncertain = self.has_failed or self.state_is_damaged
        earlier = {name: ids for name, ids in self.aside.items() if uncertain or not leaving}
        self.aside = {name: ids for name, ids in (earlier | leaving).items() if not found[name]}
        self.in_view = {name: ids for name, ids in found.items() if ids}
        self.harmed = (self.harmed | (set(earlier) if uncertain else set())) - self.in_view.keys()
        self.possible = {name: [] if name in self.in_view else own for name, own in self.possible.items()}
        self.has_failed = self.state_is_damaged = False

    def teardown(self):
        self.run(append=True)
        FolderLife.sequences += 1
        shutil.rmtree(self.root)

    def _versions(self, name):
        known = (self.inputs.get(name), self.in_view.get(name), self.aside.get(name), *self.possible[name])
        return list(filter(None, known))

    def _allowed(self, name, append):
        if name in self.inputs or not append:
            return [self.inputs.get(name, [])]
        last = self.in_view.get(name) or self.aside.get(name) or []
        return [last, *self.possible[name], *[[]] * (name in self.harmed)]

    def _has_receipts(self, name):
        receipts = list(self.output.glob(f"_state/receipts/part-{name}-*"))
        return receipts and all(stored.receipt_from_json(path.read_bytes()) for path in receipts)
