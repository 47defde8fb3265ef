"""Brings a hub model's files to this machine, from Hugging Face, a bucket or a folder."""

import hashlib
import json
from functools import cache
from pathlib import Path

import platformdirs
from filelock import FileLock

from model import storage
from model.errors import InputError
from model.storage import FileInfo

# Weights in other formats are left for sentence-transformers to fetch, if it is needed.
_WANTED = ["*.json", "*.txt", "*.model", "model.safetensors", "model-*.safetensors"]
_UNWANTED = ["onnx/*", "openvino/*"]


def folder_digest(folder: str) -> str:
    contents = [(file.path.removeprefix(folder), _digest(file)) for file in _files(folder)]
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()


def local_copy(folder: str, digest: str) -> str:
    """A folder in a bucket is downloaded once a machine."""
    if folder_digest(folder) != digest:
        raise InputError(f"{folder} is not the model that the job started with; leave it unchanged during a run")
    if not storage.is_remote(folder):
        return folder
    copy = str(platformdirs.user_cache_path("pairscore", ensure_exists=True) / digest)
    with FileLock(f"{copy}.lock"):
        for file in _files(folder):
            path = copy + file.path.removeprefix(folder)
            cached = storage.at(path).stat(path)
            if not cached or storage.at(path).checksum(cached) != storage.at(folder).checksum(file):
                storage.write(path, storage.read(file.path))
    return copy


@cache
def snapshot(repository: str, commit: str) -> str:
    return str(download(repository, commit))


def download(repository: str, revision: str | None) -> Path:
    """The cache keeps it in a folder named after the commit."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=_WANTED, ignore_patterns=_UNWANTED))
    except Exception as error:  # The client's errors share no base class.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{repository} is neither a folder nor a model that Hugging Face serves to this machine ({cause}); "
            "check the name"
        ) from None


def _files(folder: str) -> list[FileInfo]:
    return sorted(file for file in storage.at(folder).walk(folder) if "/." not in file.path.removeprefix(folder))


@cache
def _digest(file: FileInfo) -> str:
    return storage.at(file.path).digest(file)
