import itertools
import os
import random
from pathlib import Path

import pytest

import model
from model import storage, train
from model.bundle.files import EMBEDDED
from tests.support.jobs import job, manifest, names, pairs, save, scored, with_column


@pytest.fixture
def source(bucket):
    for at in range(3):
        save(pairs(10, 10 * at), f"{bucket}/in/day={at}/é #[1].parquet")
    return f"{bucket}/in"


def test_results_are_the_local_ones_and_reruns_are_incremental(source, bucket, tmp_path):
    output = f"{bucket}/in/scores"
    for at in range(3):
        save(pairs(10, 10 * at), tmp_path / "in" / f"day={at}" / "é #[1].parquet")
    assert scored(source, output) == scored(tmp_path / "in", tmp_path / "out")
    save(pairs(2, 50), f"{source}/day=0/é #[1].parquet")
    storage.at(source).delete(f"{source}/day=1/é #[1].parquet")
    assert scored(f"{source}/day=*", output)["id"].to_pylist() == [50, 51, *range(20, 30)]
    assert manifest(output)["rows"]["reused"] == 10


def test_transient_answers_are_retried(source, bucket, proxy):
    statuses = itertools.cycle([429, None, None, 503, None, 500, None, None])
    proxy.fault = lambda *_: next(statuses)
    assert scored(source, f"{bucket}/out")["id"].to_pylist() == list(range(30))


def test_a_job_resumes_after_an_outage(source, bucket, proxy, refused):
    uploads = itertools.count()
    proxy.fault = lambda method, path: 503 if "upload" in path and next(uploads) >= 5 else None
    assert "run the same command again" in refused(job(source, f"{bucket}/out"), 1)
    proxy.fault = lambda *_: None
    assert "_SUCCESS" not in names(f"{bucket}/out")
    assert len(scored(source, f"{bucket}/out")) == 30
    assert manifest(f"{bucket}/out")["rows"]["reused"] == 10


def test_only_the_needed_ranges_are_read(bucket, proxy):
    rng = random.Random(0)
    save(with_column(pairs(50), "image", [rng.randbytes(100_000) for _ in range(50)]), f"{bucket}/big.parquet")
    scored(f"{bucket}/big.parquet", f"{bucket}/out", "--keep_columns=id")
    assert 0 < sum(size for method, path, size in proxy.requests if method == "GET" and "big.parquet" in path) < 300_000


def test_a_bundle_is_cached_and_verified(source, bucket, proxy, tmp_path):
    for file in Path(EMBEDDED).iterdir():
        storage.write(f"{bucket}/bundle/{file.name}", file.read_bytes())

    def downloads():
        return sum(method == "GET" and "safetensors" in path for method, path, _ in proxy.requests)

    expected = scored(source, tmp_path / "a", f"--model={bucket}/bundle")
    assert scored(source, tmp_path / "b", f"--model={bucket}/bundle") == expected
    assert downloads() == 1
    (cached,) = tmp_path.glob("*/weights.safetensors")
    cached.write_bytes(b"damaged")
    assert scored(source, tmp_path / "c", f"--model={bucket}/bundle") == expected
    assert downloads() == 2


def test_training_reads_and_writes_buckets(source, bucket):
    assert train.main([f"--train={source}", f"--output={bucket}/bundle", "--preset=tiny", "--max_steps=1"]) == 0
    assert names(f"{bucket}/bundle") == ["config.json", "tokenizer.json", "weights.safetensors"]
    assert model.load(f"{bucket}/bundle").score(["a"], ["b"])["premise_embedding"].type.list_size == 16


def test_a_missing_bucket_is_named(source, bucket, refused):
    assert "gs://absent does not exist" in refused(job("gs://absent/in", f"{bucket}/out"))
    assert "gs://absent does not exist" in refused(job(source, "gs://absent/out"))


@pytest.mark.parametrize(
    ("method", "status", "remedy"), [("GET", 403, "roles/"), ("POST", 403, "roles/"), ("GET", 401, "login")]
)
def test_missing_permission_has_a_remedy(source, bucket, proxy, refused, method, status, remedy):
    proxy.fault = lambda asked, _: status if asked == method else None
    assert remedy in refused(job(source, f"{bucket}/out"))


def test_missing_credentials_have_a_remedy(proxy, monkeypatch, tmp_path, refused):
    # The client looks for credentials only without an emulator. Its endpoint stays on loopback.
    monkeypatch.setenv("API_ENDPOINT_OVERRIDE", os.environ["STORAGE_EMULATOR_HOST"])
    monkeypatch.setenv("HTTPS_PROXY", os.environ["STORAGE_EMULATOR_HOST"])
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    assert "gcloud auth application-default login" in refused(job("gs://any/in", tmp_path / "out"))
