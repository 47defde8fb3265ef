"""Random lives of a data lake, beside an oracle that knows what really happened to each file."""

import gzip
import itertools
import json
import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from tests.support.folder_life import FORMATS, PICKS
from tests.support.jobs import committed, job, manifest, save, scored

FLAGS = "--task=embed", "--append"
KEEP, REPLACE = "--rewritten_files=keep", "--rewritten_files=replace"


class Lake:
    def __init__(self, root):
        self.source, self.output, self._clock = root / "in", root / "out", 1_700_000_000

    def write(self, name, rows):
        path = self.source / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = "".join(json.dumps(row) + "\n" for row in rows).encode()
        if path.suffix == ".parquet":
            save(pa.Table.from_pylist(rows), path)
        else:
            path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
        self._clock += 60
        os.utime(path, (self._clock, self._clock))
        return path

    def texts(self, *flags):
        return sorted(scored(self.source, self.output, *FLAGS, *flags)["text"].to_pylist())

    def status(self, *flags):
        return job(self.source, self.output, *FLAGS, *flags)

    @property
    def reused(self):
        return manifest(self.output)["rows"]["reused"]


@dataclass(eq=False)
class RealFile:
    path: Path
    rows: list
    is_telling: bool = True
    """Whether no other file has its rows."""
    seen: list = field(default_factory=list)


class LakeLife(RuleBasedStateMachine):
    """Files that look alike are added, and others are moved, copied, compacted and expired."""

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp()).resolve()
        self.lake, self.numbers = Lake(self.root), itertools.count()
        self.present, self.expired = [], []

    @initialize(flags=st.sampled_from([[], ["--keep_columns=text"]]))
    def begin(self, flags):
        self.flags = flags
        self.lake.write("always.jsonl", [{"text": "Always here.", "user": -1}])
        self.add(".jsonl")
        self.run()

    @rule(suffix=FORMATS)
    def add(self, suffix):
        self._add("", suffix, self._new_rows(7))

    @rule(suffix=FORMATS, more=st.integers(0, 2))
    def add_a_ping(self, suffix, more):
        self._add("", suffix, [{"text": "ping", "user": 0}, *self._new_rows(more)], is_telling=False)

    @rule(suffix=FORMATS)
    def add_a_day_like_any_other(self, suffix):
        rows = [{"text": f"Greeting {number}.", "user": 0} for number in range(6)]
        self._add(f"date={next(self.numbers)}/", suffix, rows, is_telling=False)

    @rule(suffix=FORMATS)
    def add_the_same_texts_of_another_user(self, suffix):
        user = next(self.numbers)
        self._add("", suffix, [{"text": f"Question {number}.", "user": user} for number in range(6)])

    @precondition(lambda self: self.present)
    @rule(pick=PICKS)
    def move(self, pick):
        file = self.present[pick % len(self.present)]
        file.path = file.path.rename(file.path.with_name(f"{next(self.numbers)}-{file.path.name}"))

    @precondition(lambda self: self.present)
    @rule(pick=PICKS)
    def expire(self, pick):
        self.expired.append(self.present.pop(pick % len(self.present)))
        self.expired[-1].path.unlink()

    @precondition(lambda self: self._telling())
    @rule(pick=PICKS, is_absent_for_a_run=st.booleans())
    def return_renamed_and_longer(self, pick, is_absent_for_a_run):
        file = self._telling()[pick % len(self._telling())]
        self.expire(self.present.index(file))
        if is_absent_for_a_run:
            self.run()
        self.expired.remove(file)
        self._add("", ".parquet", file.rows + self._new_rows(2)).seen = file.seen

    @precondition(lambda self: self._telling())
    @rule(pick=PICKS)
    def compress_with_a_run_between(self, pick):
        file = self._telling()[pick % len(self._telling())]
        copy = self._add("", ".jsonl.gz", file.rows)
        self.run()
        self._forget(file)
        self.run()
        assert copy.seen == file.rows

    @precondition(lambda self: len(self._telling()) > 1)
    @rule(has_a_run_between=st.booleans())
    def compact(self, has_a_run_between):
        small = self._telling()[:3]
        self._add("", ".parquet", [row for file in reversed(small) for row in file.rows])
        if has_a_run_between:
            self.run()
        for file in small:
            self._forget(file)
        self.run()

    @precondition(lambda self: self._telling() and not self.flags)
    @rule(pick=PICKS)
    def copy_afresh_with_a_run_between(self, pick):
        file = self._telling()[pick % len(self._telling())]
        self.run()
        self.lake.write(file.path, file.rows[:5])
        self.run(KEEP)
        file.rows = file.rows + self._new_rows(2)
        self.lake.write(file.path, file.rows)

    @rule()
    def run(self, *flags):
        for file in self.present:
            file.seen = file.rows
        expected = [row["text"] for file in (*self.present, *self.expired) for row in file.seen]
        assert self.lake.status(*self.flags, *flags) == 0
        assert sorted(committed(self.lake.output)["text"].to_pylist()) == sorted(["Always here.", *expected])

    def teardown(self):
        if self.present:
            self.run(KEEP)
        shutil.rmtree(self.root)

    def _new_rows(self, count):
        return [{"text": f"Post {next(self.numbers)}.", "user": 0} for _ in range(count)]

    def _add(self, folder, suffix, rows, is_telling=True):
        path = self.lake.write(f"{folder}{next(self.numbers)}{suffix}", rows)
        self.present.append(RealFile(path, rows, is_telling))
        return self.present[-1]

    def _forget(self, file):
        file.path.unlink()
        self.present.remove(file)

    def _telling(self):
        return [file for file in self.present if file.is_telling]
