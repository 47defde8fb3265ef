"""What other tools, and other people, find in an output folder."""

import json

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.jobs import MARKER, committed, files_that_hold, job, manifest, pairs, save, scored, with_column

pytestmark = pytest.mark.usefixtures("no_runner")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


def test_every_usual_glob_gives_only_the_scored_rows(tmp_path, output):
    table = with_column(pairs(12), "label", ["neutral"] * 12)
    save(with_column(table, "premise", [None, *table["premise"].to_pylist()[1:]]), tmp_path / "in" / "a.parquet")
    scored(tmp_path / "in", output)
    save(pairs(3, 20), tmp_path / "in" / "b.parquet")
    scored(tmp_path / "in", output)
    (tmp_path / "in" / "b.parquet").unlink()
    scored(tmp_path / "in", output)

    def rows(path):
        return duckdb.execute("select count(*) from read_parquet(?)", [str(path)]).fetchall()[0][0]

    assert [rows(output / "*.parquet"), rows(output / "**" / "*.parquet"), rows(output)] == [11, 11, 11]
    assert [len(pl.read_parquet(output / glob)) for glob in ("*.parquet", "**/*.parquet")] == [11, 11]
    for name in ("_rejected", "_label_issues.parquet"):
        counts = {len(read(output / name)) for read in (pd.read_parquet, pq.read_table, pl.read_parquet)}
        assert counts == {rows(output / name / "*")}
        assert counts != {0}


@pytest.mark.parametrize(
    ("task", "label", "flags"),
    [
        ("pairs", "neutral", []),
        ("support", "supported", []),
        ("classify", "sport", ["--classes=sport,food", "--text_column=premise"]),
    ],
)
def test_nothing_in_the_folder_quotes_a_column_that_is_left_out(tmp_path, output, task, label, flags):
    rows = [
        {"id": at, "premise": f"A {MARKER} eats {at}.", "hypothesis": f"No {MARKER} sings.", "label": label}
        for at in range(8)
    ]
    rows[0] |= {"premise": None, "hypothesis": None, "extra": {MARKER: MARKER}}
    source = tmp_path / "in.jsonl"
    source.write_text("".join(json.dumps(row) + "\n" for row in rows) + f"{{{MARKER}\n")
    scored(source, output, f"--task={task}", "--keep_columns=id", *flags)
    assert manifest(output)["rows"]["scored"] == 7
    assert files_that_hold(MARKER, output) == []

    scored(source, tmp_path / "whole", f"--task={task}", *flags)
    assert "_report.html" in files_that_hold(MARKER, tmp_path / "whole")


def test_columns_that_differ_in_letter_case_are_other_settings(tmp_path, output, refused):
    source = save(pa.table({"Text": ["A dog."], "text": ["Stock prices fell."]}), tmp_path / "in")
    flags = ["--task=embed", "--keep_columns="]
    scored(source, output, *flags, "--text_column=Text")
    before = committed(output)
    assert "--text_column was Text and is now text" in refused(job(source, output, *flags, "--text_column=text"))
    scored(source, output, *flags, "--text_column=text", "--overwrite")
    assert committed(output) != before


@pytest.mark.parametrize("flag", ["--encoding=utf-16", "--keep_columns=ID", "--premise_column=PREMISE"])
def test_other_words_for_the_same_settings_score_nothing_again(tmp_path, output, flag):
    source = tmp_path / "in.csv"
    pairs(4).to_pandas().to_csv(source, index=False, encoding="utf-16")
    scored(source, output, "--keep_columns=id")
    scored(source, output, "--keep_columns=id", flag)
    assert manifest(output)["rows"]["reused"] == 4


@pytest.mark.parametrize("name", ["kept.csv", "kept.jsonl"])
def test_an_output_named_like_a_file_is_refused_with_a_line_that_exports_one(tmp_path, refused, name):
    source = save(pairs(3), tmp_path / "in")
    export = refused(job(source, tmp_path / name, "--embeddings=none")).partition("in Python with ")[2]
    assert not (tmp_path / name).exists()
    scored(source, tmp_path / "kept", "--embeddings=none")
    exec(export, {"pandas": pd})
    assert (tmp_path / name).read_text().count("entailment") >= 1
    scored(source, (tmp_path / "kept").rename(tmp_path / "begun.csv"), "--embeddings=none")
