"""New settings cost no history, and `--keep_columns` leaves nothing behind."""

import shutil
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from model.scoring.learning.fitted import Fitted
from pipeline.job import JobError
from pipeline.launch.flags import parse
from tests.support.folder_life import failing_from, finish
from tests.support.jobs import MARKER, arguments, files_that_hold, manifest, pairs, rejected, save, scored, with_column
from tests.support.topics import topics

pytestmark = pytest.mark.usefixtures("no_runner")

ANEW = "--append", "--overwrite"
OF_PREMISES = "--text_column=premise"
CLASSIFY = "--task=classify", OF_PREMISES
TASKS = {
    "pairs": ["--row_keys"],
    "support": ["--task=support", "--column_prefix=x_"],
    "classify": [*CLASSIFY, "--classes=sport,food"],
    "embed": ["--task=embed", OF_PREMISES],
    "rank": ["--task=rank", "--query_column=hypothesis", "--passage_column=premise", "--embeddings=query"],
}


@pytest.fixture
def days(tmp_path):
    """The first has a rejected row between the others, and a malformed one."""
    first = with_column(pairs(4), "premise", ["A dog runs.", None, "A cat sleeps.", "Soup is served."])
    (tmp_path / "in" / "0").mkdir(parents=True)
    (tmp_path / "in" / "0" / "a.csv").write_text(first.to_pandas().to_csv(index=False) + f"4,A,B,{MARKER},more\n")
    second = pairs(3, 10)
    save(with_column(second, "id", second["id"].cast(pa.string())).select(second.column_names), tmp_path / "in/1/b")
    return tmp_path / "in" / "0", tmp_path / "in" / "1"


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize("task", TASKS)
def test_files_that_have_left_are_scored_again_from_their_parts(days, output, tmp_path, task):
    new = *CLASSIFY, "--classes=sport,food,pets", "--row_keys"
    expected = scored(days[0].parent, tmp_path / "whole", *new)
    scored(days[0], output, *TASKS[task])
    shutil.rmtree(days[0])
    table = scored(days[1], output, *new, *ANEW)
    assert table.sort_by("id").to_pylist() == [
        pytest.approx(row, abs=1e-4) for row in expected.sort_by("id").to_pylist()
    ]
    assert rejected(output)["source_row"].to_pylist() == [1, 4]
    assert "another number of cells" in rejected(output)["reason"][1].as_py()
    assert (manifest(output)["aside"]["parts"], manifest(output)["rows"]["kept"]) == (0, 5)
    scored(days[1], output, *new, "--append")
    assert manifest(output)["rows"]["reused"] == 8


@pytest.mark.parametrize("second_leaves_too", [False, True])
def test_a_change_of_settings_that_fails_anywhere_is_finished_by_the_next_run(
    days, output, tmp_path, second_leaves_too
):
    third = save(pairs(1, 20).drop_columns("id"), tmp_path / "third")
    scored(days[0].parent, begun := tmp_path / "begun", *TASKS["embed"])
    for step in range(0, 30, 3):
        shutil.rmtree(output, ignore_errors=True)
        shutil.copytree(begun, output)
        with suppress(OSError, JobError), failing_from(step):
            finish(parse(arguments(days[1], output, *TASKS["classify"], *ANEW))[0])
        table = scored(third if second_leaves_too else days[1], output, *TASKS["classify"], *ANEW)
        assert sorted(table["id"].drop_null().to_pylist()) == ["0", "10", "11", "12", "2", "3"]


def test_a_file_that_grew_as_the_settings_changed_counts_once(tmp_path, output):
    source = save(pairs(5), tmp_path / "in" / "a")
    scored(source.parent, output)
    source.unlink()
    save(pa.concat_tables([pairs(5), pairs(1, 5)]), source.with_name("b"))
    assert scored(source.parent, output, "--embeddings=none", *ANEW)["id"].to_pylist() == list(range(6))


def secret(table):
    frame = table.to_pandas().assign(premise=f"A {MARKER} sings.", user=MARKER)
    frame.loc[0, "hypothesis"] = None
    frame.attrs = {"owner": MARKER}
    return pa.Table.from_pandas(frame)


@pytest.mark.parametrize("before", [[], ["--task=support"], ["--keep_columns=id,user", "--embeddings=none"]])
def test_narrowing_a_folder_leaves_nothing_behind_and_loses_no_result(tmp_path, output, before):
    source = tmp_path / "in"
    for name, first in (("rewritten", 0), ("left", 10), ("rewritten", 20)):
        save(secret(pairs(3, first)), source / name)
        scored(source, output, *before)
    (source / "left").unlink()
    assert files_that_hold(MARKER, output)

    in_view = scored(source, output, *ANEW, "--keep_columns=id")
    assert files_that_hold(MARKER, output) == []
    aside = [pq.read_table(path) for path in (output / "_state" / "aside").glob("*.aside")]
    assert all("confidence" in table.column_names for table in aside)
    assert sorted(number for table in (in_view, *aside) for number in table["id"].to_pylist()) == [1, 2, 11, 12, 21, 22]
    if not before:
        assert (len(in_view), manifest(output)["model_loads"]) == (4, 0)
        assert len(scored(source, output, "--append", "--rewritten_files=keep", "--keep_columns=id")) == 6


def test_nothing_that_was_fitted_on_words_stays_where_the_texts_are_left_out(tmp_path, output):
    source, examples = tmp_path / "in", save(topics(30), tmp_path / "examples")
    flags = "--task=classify", f"--examples={examples}", "--keep_columns=label"
    notes = []
    for name, loads in (("a", 1), ("a", 0), ("b", 1)):
        save(topics(9, seed=ord(name)), source / name)
        table = scored(source, output, *flags)
        assert (table["predicted_label"], manifest(output)["model_loads"]) == (table["label"], loads)
        (stored,) = (Fitted.from_content(path.read_bytes()) for path in (output / "_state" / "fitted").iterdir())
        assert (stored.head, stored.tables) == (None, {})
        notes.append(manifest(output)["examples"])
    assert notes == [notes[0]] * 3
