"""`--append` while files move, grow, rotate and are written afresh."""

import gzip
import json
import shutil

import deltalake
import pyarrow as pa
import pytest

from tests.support.folder_life import ids_in
from tests.support.jobs import committed, job, manifest, names, pairs, rejected, save, scored, with_column

pytestmark = pytest.mark.usefixtures("no_runner")


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


def lines(table):
    return "".join(json.dumps(row) + "\n" for row in table.to_pylist())


def blank(count, first_id):
    return with_column(pairs(count, first_id), "premise", [" "] * count)


def appended(source, output, *flags):
    """Gives the ids that the folder then holds, and how many of their rows were not scored again."""
    scored(source, output, "--append", *flags)
    return ids_in(committed(output), rejected(output)), manifest(output)["rows"]["reused"]


def test_a_moved_file_is_the_same_file_and_its_rows_follow_it(source, output, tmp_path):
    save(with_column(pairs(3), "premise", ["A dog.", None, "A cat."]), source / "new" / "a.parquet")
    appended(source, output)
    (source / "new").rename(source / "state=done")
    moved = source.rename(tmp_path / "elsewhere")
    assert appended(moved, output) == ([0, 1, 2], 3)
    assert committed(output)["state"].to_pylist() == ["done", "done"]
    assert rejected(output)["source_file"].to_pylist() == [str(moved / "state=done" / "a.parquet")]
    assert manifest(output)["warnings"] == []


def test_two_identical_files_in_the_input_are_two(source, output):
    first = save(pairs(2), source / "a.parquet")
    appended(source, output)
    shutil.copy(first, source / "b.parquet")
    assert appended(source, output) == ([0, 0, 1, 1], 2)
    first.rename(source / "c.parquet")
    assert appended(source, output) == ([0, 0, 1, 1], 4)


def test_only_the_new_rows_of_a_grown_file_are_scored(source, output):
    (source / "log.jsonl").write_text(lines(pairs(3)))
    save(pairs(3, 10), source / "table.parquet")
    appended(source, output)
    (source / "log.jsonl").write_text(lines(pairs(3)) + lines(pairs(1, 3)))
    save(pa.concat_tables([pairs(3, 10), pairs(1, 13)]), source / "table.parquet")
    assert appended(source, output) == ([0, 1, 2, 3, 10, 11, 12, 13], 6)


@pytest.mark.parametrize("damaged", ["part-*", "_state/receipts/*"])
def test_a_file_that_grew_and_moved_is_known_despite_damage(source, output, damaged):
    save(pairs(5), source / "a.parquet")
    appended(source, output)
    (source / "a.parquet").unlink()
    save(pa.concat_tables([pairs(5), pairs(1, 5)]), source / "b.parquet")
    next(output.glob(damaged)).write_bytes(b"")
    assert appended(source, output)[0] == list(range(6))


def test_a_file_whose_only_part_was_deleted_is_scored_again(source, output):
    save(pairs(2), source / "a.parquet")
    appended(source, output)
    next(output.glob("part-*")).unlink()
    assert appended(source, output) == ([0, 1], 0)
    assert manifest(output)["warnings"] == []


def test_a_line_that_was_half_written_is_scored_once_it_is_whole(source, output):
    whole = lines(pairs(4))
    (source / "log.jsonl").write_text(whole[:-20])
    scored(source, output, "--append")
    assert len(rejected(output)) == 1
    (source / "log.jsonl").write_text(whole + lines(pairs(1, 4)))
    assert appended(source, output)[0] == [0, 1, 2, 3, 4]
    assert rejected(output) is None


@pytest.mark.parametrize(("name", "pack"), [("log.jsonl.1", bytes), ("log.jsonl.1.gz", gzip.compress)])
def test_a_log_that_grew_and_was_rotated_is_followed(source, output, name, pack):
    (source / "log.jsonl").write_text(lines(pairs(3)))
    appended(source, output)
    (source / name).write_bytes(pack((lines(pairs(3)) + lines(pairs(1, 3))).encode()))
    (source / "log.jsonl").write_text(lines(pairs(2, 10)))
    assert appended(source, output) == ([0, 1, 2, 3, 10, 11], 3)


@pytest.mark.parametrize(("choice", "expected"), [("keep", [0, 1, 2, 10, 11]), ("replace", [10, 11])])
def test_a_file_written_afresh_is_refused_until_its_results_are_decided(source, output, refused, choice, expected):
    (source / "log.jsonl").write_text(lines(pairs(3)))
    appended(source, output)
    before = names(output)
    (source / "log.jsonl").write_text(lines(pairs(2, 10)))
    message = refused(job(source, output, "--append"))
    assert "--rewritten_files=keep" in message
    assert "--rewritten_files=replace" in message
    assert names(output) == before
    assert appended(source, output, f"--rewritten_files={choice}")[0] == expected
    assert appended(source, output) == (expected, len(expected))


def test_a_moved_table_has_only_the_rows_of_its_current_version(source, output, tmp_path):
    for first in (0, 3):
        deltalake.write_deltalake(source, pairs(3, first), mode="append")
    appended(source, output)
    deltalake.DeltaTable(source).delete("id = 1")
    deltalake.DeltaTable(source).optimize.compact()
    assert appended(source.rename(tmp_path / "moved"), output)[0] == [0, 2, 3, 4, 5]


@pytest.mark.parametrize("remedy", ["mend", "remove", "allow"])
def test_a_broken_day_fails_until_something_is_done(source, output, refused, remedy):
    save(pairs(100), source / "1.parquet")
    appended(source, output)
    broken = save(blank(40, 100), source / "2.parquet")
    for _ in range(2):
        assert "40 of the 40 rows that are new since the last commit" in refused(job(source, output, "--append"), 1)
        assert not (output / "_SUCCESS").exists()
    if remedy == "mend":
        save(pairs(40, 100), broken)
    if remedy == "remove":
        broken.unlink()
    flags = ["--max_rejected_fraction=1"] if remedy == "allow" else []
    assert appended(source, output, *flags)[0] == list(range(100 if remedy == "remove" else 140))
    assert manifest(output)["rows"]["rejected"] == (40 if remedy == "allow" else 0)


def test_a_handful_of_new_rows_is_too_few_to_fail_a_job(source, output):
    save(pairs(20), source / "1.parquet")
    appended(source, output)
    save(blank(3, 20), source / "2.parquet")
    assert appended(source, output) == (list(range(23)), 20)
