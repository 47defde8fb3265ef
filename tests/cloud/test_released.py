"""What users stored with a released format opens whole. The files are never regenerated.

They live in a bucket, because an output is tied to its input's path.
"""

import pytest
from google.api_core.exceptions import Conflict
from google.cloud.storage import Client

from model import storage
from pipeline.output.stored import receipt_from_json
from tests.support.jobs import ROOT, assert_same_scores, manifest, names, read, rejected, scored

pytestmark = pytest.mark.usefixtures("no_runner")

STORED = ROOT / "tests" / "released"
BUCKET = "gs://released"
NLI = "cross-encoder/nli-deberta-v3-xsmall@a150876415327c80daeff35ca6f68f5ed8cf5c24"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
COMMANDS = {
    "v1/out": ["in", f"--model={BUCKET}/bundle", "--precision=float32"],
    "v1/plain": ["days"],
    "v1/audited": [
        "days",
        *("--precision=int8", "--embeddings=none", "--keep_columns=id,label", "--column_prefix=x_"),
        *("--label_column=Label", "--label_names=entailment,neutral,contradiction"),
    ],
    "v1/hub": ["days", f"--nli_model={NLI}", f"--encoder_model={ENCODER}", "--embeddings=premise"],
    "v1/cascade": ["days", f"--escalate_to={NLI}", "--escalate_below=0.95", "--embeddings=none", "--precision=int8"],
    "v1/interrupted": ["days", "--embeddings=none"],
    "v2/pairs": ["days/0", "--keep_columns=id,label", "--embeddings=premise"],
    "v2/support": ["log", "--task=support"],
    "v2/classify": ["posts", "--task=classify", "--classes=sport,food"],
    "v2/embed": ["posts", "--task=embed", "--embedding_type=int8"],
    "v2/append": ["days/1", "--embeddings=none", "--append"],
    "v2/aside": ["days/1", "--embeddings=none", "--keep_columns=id"],
    "v2/unread": ["odd", "--embeddings=none"],
    "v2/agreement": ["many", "--embeddings=none", "--keep_columns=id", "--agreement=0.8", f"--escalate_to={NLI}"],
    "v3/pairs": ["days", "--keep_columns=id,label", "--embeddings=premise", "--row_keys"],
    "v3/support": ["log", "--task=support"],
    "v3/rank": ["queries", "--task=rank"],
    "v3/embed": ["posts", "--task=embed", "--embedding_type=int8"],
    "v3/append": ["days/1", "--embeddings=none", "--append"],
    "v3/aside": ["days/1", "--embeddings=none"],
    "v3/examples": ["posts", "--task=classify", f"--examples={BUCKET}/labelled"],
    "v3/private": ["posts", "--task=classify", f"--examples={BUCKET}/labelled", "--keep_columns=label"],
    "v3/learned": [
        "many_posts",
        *("--task=classify", f"--escalate_to={BUCKET}/teacher", "--agreement=0.9"),
        *("--precision=float32", "--unreadable_texts=score", "--scores=none"),
    ],
    "v3/stages": [
        "many",
        *(f"--escalate_via={BUCKET}/middle", f"--escalate_to={BUCKET}/strong", "--agreement=0.7"),
        *("--embeddings=none", "--keep_columns=id", "--precision=float32", "--scores=none"),
    ],
}


@pytest.fixture
def released(proxy):
    """Puts one output folder back as it was stored, and gives a function that repeats its command."""

    def restore(name):
        try:
            Client(project="test").create_bucket("released")
        except Conflict:
            for path in names(BUCKET):
                storage.at(BUCKET).delete(f"{BUCKET}/{path}")
        version, output = name.split("/")
        source, *flags = COMMANDS[name]
        named = [flag.partition(f"={BUCKET}/")[2] for flag in flags if BUCKET in flag]
        for folder in (output, source, *named):
            for path in names(STORED / version / folder):
                storage.write(f"{BUCKET}/{folder}/{path}", (STORED / version / folder / path).read_bytes())
        return lambda *more: scored(f"{BUCKET}/{source}", in_bucket(name), *flags, *more)

    return restore


def in_bucket(name):
    return f"{BUCKET}/{name.split('/')[1]}"


@pytest.mark.parametrize("name", sorted(set(COMMANDS) - {"v1/interrupted"}))
def test_a_finished_folder_is_continued_without_scoring(released, name):
    assert released(name)() == read(STORED / name)
    assert rejected(in_bucket(name)) == rejected(STORED / name)
    before, after = manifest(STORED / name), manifest(in_bucket(name))
    assert (after["rows"]["reused"], after["model_loads"]) == (before["rows"]["input"], 0)
    for key in ("format_version", "settings", "fingerprints", "classes"):
        assert after[key] == before[key]
    for key in ("inputs", "parts"):
        for then, now in zip(before[key], after[key], strict=True):
            assert (then | {"new": False}).items() <= (now | {"new": False}).items()
    assert [part["method"] for part in after["parts"]] == [part.get("method", 1) for part in before["parts"]]
    assert (before.get("examples") or {}).get("rows") == (after["examples"] or {}).get("rows")
    assert after["calibration"] == before.get("calibration")
    assert before["metrics"].items() <= after["metrics"].items()
    parquet_files = [path for path in names(in_bucket(name)) if path.endswith(".parquet")]
    assert parquet_files == sorted(part["name"] for part in after["parts"])


def test_texts_that_were_left_out_are_taken_out_of_an_earlier_folder(released):
    def quoting(folder):
        return [path for path in names(folder) if premise.encode() in storage.read(f"{folder}/{path}")]

    premise = next(filter(None, read(STORED / "v2/days/0", prefix="")["premise"].to_pylist()))
    assert quoting(STORED / "v2/pairs")
    released("v2/pairs")()
    assert quoting(in_bucket("v2/pairs")) == []


def test_attrs_and_fitted_words_are_taken_out_of_an_earlier_folder(released):
    def holding(folder, marker):
        return [path for path in names(folder) if marker in storage.read(f"{folder}/{path}")]

    for name, marker in (("v3/pairs", b"zebrafinch"), ("v3/private", b"of_terms")):
        assert holding(STORED / name, marker)
        released(name)()
        assert holding(in_bucket(name), marker) == []


def test_the_history_of_an_earlier_folder_is_scored_again_under_new_settings(released):
    table = released("v3/append")("--overwrite", "--embeddings=premise")
    assert sorted(table["id"].to_pylist()) == [1, 2, 3, 4, 5, *range(10, 16)]


def test_an_interrupted_folder_is_finished_by_the_model_that_began_it(released):
    table = released("v1/interrupted")()
    assert manifest(f"{BUCKET}/interrupted")["rows"]["reused"] == 3
    expected = read(STORED / "v1/plain")["confidence"].to_pylist()
    assert table["confidence"].to_pylist() == pytest.approx(expected, abs=1e-4)


def test_a_newer_esim_does_not_touch_a_folder_of_embeddings(released, capsys):
    released("v2/embed")("--overwrite")
    assert manifest(in_bucket("v2/embed"))["model_loads"] == 0
    assert "goes on with" not in capsys.readouterr().err


def test_an_earlier_audit_gains_what_the_estimate_of_wrong_labels_needs(released):
    released("v2/pairs")()
    (receipt,) = (path for path in names(f"{BUCKET}/pairs") if path.startswith("_state/receipts"))
    audit = receipt_from_json(storage.read(f"{BUCKET}/pairs/{receipt}")).summary.audit
    assert audit.given_scores.total() == audit.class_scores.total() / 3 == audit.labelled > 0


def test_parts_that_were_set_aside_come_back(released):
    assert sorted(released("v2/aside")("--append")["id"].to_pylist()) == [0, 1, 2, 10, 11, 12]
    assert manifest(f"{BUCKET}/aside")["model_loads"] == 0


def test_a_trained_bundle_gives_the_same_scores(released, tmp_path):
    released("v1/out")
    assert_same_scores(scored(f"{BUCKET}/in", tmp_path / "again", *COMMANDS["v1/out"][1:]), read(STORED / "v1/out"))


def test_only_the_parts_that_the_first_method_misread_make_a_folder_mixed(released):
    def state():
        document = manifest(in_bucket("v2/unread"))
        is_mixed = any("methods are mixed: 4 rows" in warning for warning in document["warnings"])
        return [part["method"] for part in document["parts"]], document["rows"]["reused"], is_mixed

    repeat = released("v2/unread")
    repeat()
    assert state() == ([1, 1, 1], 6, True)
    assert not any(repeat("--overwrite", "--model=embedded-3")["truncated"].to_pylist())
    assert state() == ([1, 3, 3], 2, False)
    assert "only English" in rejected(in_bucket("v2/unread"))["reason"][0].as_py()

    released("v2/unread")("--long_texts=cut", "--unreadable_texts=score")
    assert state() == ([1, 1, 1], 6, False)
