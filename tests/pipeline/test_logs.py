"""Logs as applications write them: nested, with objects for sources, and with columns that are empty."""

import json

import apache_beam as beam
import pandas
import polars
import pyarrow as pa
import pytest
from apache_beam.testing.util import assert_that, equal_to

import model
from pipeline import ScorePairs
from tests.support.jobs import job, manifest, pairs, read, save, scored

pytestmark = pytest.mark.usefixtures("no_runner")

PASSAGES = ["The library opens at ten.", "The cafe sells soup."]
ANSWERS, LABELS = (
    [PASSAGES[1], "The cafe sells live tigers.", "I don't know."],
    ["supported", "unsupported", "supported"],
)
PATHS = {"premise_column": "outputs.contexts", "hypothesis_column": "outputs.answer", "label_column": "review.verdict"}


def nested_log(metadata):
    contexts = [{"page_content": text, "metadata": metadata} for text in PASSAGES]
    return [
        {"id": at, "outputs": {"contexts": contexts, "answer": answer}, "review": {"verdict": LABELS[at]}}
        for at, answer in enumerate(ANSWERS)
    ]


def write_lines(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def as_flags(settings):
    return ["--task=support", *(f"--{name}={value}" for name, value in settings.items())]


@pytest.mark.parametrize("metadata", [{"page": 1}, {}], ids=["as a struct", "as JSON text"])
@pytest.mark.parametrize("more", [{}, {"keep_columns": "id", "premise_column": "outputs.contexts.page_content"}])
def test_a_flag_takes_a_path_into_a_nested_column(tmp_path, refused, metadata, more):
    source, output = write_lines(tmp_path / "log.jsonl", nested_log(metadata)), tmp_path / "out"
    assert scored(source, output, *as_flags(PATHS | more))["predicted_label"].to_pylist() == LABELS
    measures = manifest(output)["metrics"]
    assert (measures["accuracy"], measures["without_claims"]) == (1, 1)
    assert ("live tigers" in (output / "_report.html").read_text()) == (not more)

    misspelt = as_flags(PATHS | {"premise_column": "outputs.contxts"})
    assert "--premise_column" in refused(job(source, tmp_path / "other", *misspelt))
    another_field = as_flags(PATHS | more | {"premise_column": "outputs.answer"})
    assert "--premise_column was" in refused(job(source, output, *another_field))


@pytest.mark.parametrize("path", ["choices.1.text", "choices[1].text"])
def test_a_number_in_a_path_picks_an_item(tmp_path, path):
    rows = [{"choices": [{"text": " "}, {"text": "A dog runs."}]}, {"choices": [{"text": "A cat."}]}]
    table = scored(write_lines(tmp_path / "log.jsonl", rows), tmp_path / "out", "--task=embed", f"--text_column={path}")
    assert table["choices"].to_pylist() == [rows[0]["choices"]]


def test_a_column_whose_name_has_the_dot_wins(tmp_path):
    table = pa.table({"a": [{"b": " "}], "a.b": ["A dog runs."]})
    assert len(scored(save(table, tmp_path / "in"), tmp_path / "out", "--task=embed", "--text_column=a.b")) == 1


def test_the_library_and_the_transform_take_paths_too():
    rows, scorer = nested_log({"page": 1}), model.load(task="support", **PATHS)
    for frame in (pandas.DataFrame(rows), polars.DataFrame(rows), pa.Table.from_pylist(rows)):
        assert pa.table(scorer.annotate(frame))["predicted_label"].to_pylist() == LABELS
    with beam.Pipeline("FnApiRunner") as pipeline:
        results = pipeline | beam.Create(rows) | ScorePairs(task="support", **PATHS)
        assert_that(
            results | beam.Map(lambda row: (row["id"], row["predicted_label"])), equal_to(list(enumerate(LABELS)))
        )


@pytest.mark.parametrize("name", ["log.csv", "log.json", "log.parquet"])
def test_an_empty_column_gives_way_to_one_with_values(tmp_path, name):
    frame = pandas.DataFrame(
        {"contexts": None, "retrieval_context": [PASSAGES] * 3, "answer": "", "actual_output": ANSWERS}
    )
    writers = {"log.csv": frame.to_csv, "log.json": lambda path: frame.to_json(path, orient="records")}
    writers.get(name, frame.to_parquet)(tmp_path / name)
    assert scored(tmp_path / name, tmp_path / "out", "--task=support")["predicted_label"].to_pylist() == LABELS
    assert model.load(task="support").annotate(frame)["predicted_label"].tolist() == LABELS


def test_each_file_has_its_own_counts_also_after_it_has_left(tmp_path):
    source, output = tmp_path / "logs", tmp_path / "out"
    for day, answers in {"mon": ANSWERS, "tue": ANSWERS[1:2] * 2}.items():
        write_lines(source / f"{day}.jsonl", [{"contexts": PASSAGES, "answer": answer} for answer in answers])
    for _ in ("scored", "kept"):
        scored(source, output, "--task=support", "--append")
        counts = {entry["path"][-9:]: entry["predictions"] for entry in manifest(output)["inputs"]}
        assert counts == {"mon.jsonl": {"supported": 2, "unsupported": 1}, "tue.jsonl": {"unsupported": 2}}
        (source / "mon.jsonl").unlink(missing_ok=True)
    report = (output / "_report.html").read_text()
    assert report.index("state nothing") < report.index("Least supported") < report.index("Classes by input file")
    assert ">logs/tue.jsonl<" in report


def test_without_scores_the_labels_are_still_audited(tmp_path, refused):
    source = save(pairs(60), tmp_path / "in")
    whole, narrow = (scored(source, tmp_path / kind, f"--scores={kind}") for kind in ("all", "none"))
    assert narrow == whole.drop_columns([name for name in whole.column_names if name.startswith("score_")])
    assert manifest(tmp_path / "none")["metrics"] == manifest(tmp_path / "all")["metrics"]
    assert len(read(tmp_path / "none", "_label_issues")) == len(read(tmp_path / "all", "_label_issues"))
    assert "--scores=none" in refused(job(source, tmp_path / "out", "--task=embed", "--scores=none"))


@pytest.mark.parametrize("kind", [pandas.DataFrame, polars.DataFrame, pa.table])
def test_annotate_can_give_nulls_for_a_row_that_cannot_be_scored(kind):
    frame, scorer = kind({"premise": [None, "A dog runs.", " "], "hypothesis": ["It moves."] * 3}), model.load()
    table = pa.table(scorer.annotate(frame, errors="null"))
    assert table["predicted_label"].is_null().to_pylist() == [True, False, True]
    assert table["confidence"][1] == scorer.score(["A dog runs."], ["It moves."])["confidence"][0]
    assert pa.table(scorer.annotate(frame[:1], errors="null"))["confidence"].null_count == 1


@pytest.mark.parametrize(
    "value", [{"n": 1, "body": {"id": 2, "text": "A dog."}}, [{"n": 1, "content": "A dog."}], ["A dog."]]
)
def test_a_nested_column_given_as_a_text_is_refused_with_a_path_that_works(tmp_path, no_runner, refused, value):
    source = tmp_path / "in.jsonl"
    source.write_text(2 * (json.dumps({"text": value}) + "\n"))
    path = refused(job(source, tmp_path / "out", "--task=embed")).partition("such as ")[2].split()[0]
    assert len(scored(source, tmp_path / "out", "--task=embed", f"--text_column={path}")) == 2


def test_a_log_of_chats_is_read_and_the_report_leads_with_its_worst_rows(tmp_path, no_runner):
    def chat(answer):
        return [{"role": "user", "content": "Tigers?"}, {"role": "assistant", "content": answer}]

    answers = [chat("The shop sells maps."), chat("The shop sells tigers."), "The shop sells maps."]
    rows = [{"question": "What is <sold>?", "context": "The shop sells maps.", "answer": answer} for answer in answers]
    for count in (2, 3):
        (source := tmp_path / "log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows[:count]))
        table = scored(source, tmp_path / str(count), "--task=support")
        assert table["predicted_label"].to_pylist() == ["supported", "unsupported", "supported"][:count]
    report = (tmp_path / "3" / "_report.html").read_text()
    assert report.index("What is &lt;sold&gt;?") < report.index("<mark>The shop sells tigers.") < report.index("<svg")


def test_a_passage_is_ranked_with_its_title(tmp_path, no_runner):
    titles, text = ["Elm Bridge", None, ""], "It was built in 1874."
    table = pa.table({"query": ["when was Elm Bridge built"] * 3, "title": titles, "text": [text] * 3})
    scorer = model.load(task="rank")
    expected = scorer.score(table["query"], [f"Elm Bridge {text}", text, text])["score"].to_pylist()
    in_job = scored(save(table, tmp_path / "in"), tmp_path / "out", "--task=rank", "--keep_columns=query")
    for scores in (in_job["score"].to_pylist(), scorer.annotate(table.to_pandas())["score"].tolist()):
        assert scores == pytest.approx(expected, abs=1e-4)
    with beam.Pipeline("FnApiRunner") as pipeline:
        rows = pipeline | beam.Create(table.to_pylist()) | ScorePairs(task="rank")
        assert_that(
            rows | beam.Map(lambda row: round(row["score"], 2)), equal_to([round(each, 2) for each in expected])
        )
