"""What users stored with a released format opens whole. The files are never regenerated.

They live in a bucket, because an output is tied to its input's path.
"""

import pytest
from google.api_core.exceptions import Conflict
from google.cloud.storage import Client

from model import storage
from tests.support.jobs import ROOT, assert_same_scores, manifest, names, read, rejected, scored

STORED = ROOT / "tests" / "released" / "v1"
BUCKET = "gs://released"
NLI = "cross-encoder/nli-deberta-v3-xsmall@a150876415327c80daeff35ca6f68f5ed8cf5c24"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
COMMANDS = {
    "out": ["in", f"--model={BUCKET}/bundle", "--precision=float32"],
    "plain": ["days"],
    "audited": [
        "days",
        *("--precision=int8", "--embeddings=none", "--keep_columns=id,label", "--column_prefix=x_"),
        *("--label_column=Label", "--label_names=entailment,neutral,contradiction"),
    ],
    "hub": ["days", f"--nli_model={NLI}", f"--encoder_model={ENCODER}", "--embeddings=premise"],
    "cascade": ["days", f"--escalate_to={NLI}", "--escalate_below=0.95", "--embeddings=none", "--precision=int8"],
    "interrupted": ["days", "--embeddings=none"],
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
        source, *flags = COMMANDS[name]
        for folder in (name, source, "bundle"):
            for path in names(STORED / folder):
                storage.write(f"{BUCKET}/{folder}/{path}", (STORED / folder / path).read_bytes())
        return lambda *more: scored(f"{BUCKET}/{source}", f"{BUCKET}/{name}", *flags, *more)

    return restore


@pytest.mark.parametrize("name", sorted(set(COMMANDS) - {"interrupted"}))
def test_a_finished_folder_is_continued_without_scoring(released, name):
    assert released(name)() == read(STORED / name)
    assert rejected(f"{BUCKET}/{name}") == rejected(STORED / name)
    before, after = manifest(STORED / name), manifest(f"{BUCKET}/{name}")
    assert (after["rows"]["reused"], after["model_loads"]) == (6, 0)
    for key in ("format_version", "settings", "fingerprints", "classes", "inputs", "parts"):
        assert after[key] == before[key]
    assert before["metrics"].items() <= after["metrics"].items()


def test_an_interrupted_folder_is_finished_by_the_model_that_began_it(released):
    table = released("interrupted")()
    assert manifest(f"{BUCKET}/interrupted")["rows"]["reused"] == 3
    assert table["confidence"].to_pylist() == pytest.approx(read(STORED / "plain")["confidence"].to_pylist(), abs=1e-4)


def test_a_trained_bundle_gives_the_same_scores(released, tmp_path):
    released("out")
    assert_same_scores(scored(f"{BUCKET}/in", tmp_path / "again", *COMMANDS["out"][1:]), read(STORED / "out"))
