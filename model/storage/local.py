"""Files on this machine."""

import hashlib
import os
import stat
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO

import google_crc32c

from model.storage.base import FileInfo

TEMPORARY_SUFFIX = ".pairscore-tmp"


def time_of_writing(version: str) -> str:
    """Gives the part of a local file's version that stays when the file is moved."""
    return version.partition("-")[2].rpartition("-")[0]


class LocalStorage:
    def canonical(self, path: str) -> str:
        return os.path.realpath(os.path.expanduser(path))

    def stat(self, path: str) -> FileInfo | None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not stat.S_ISREG(status.st_mode):
            return None
        # ctime too, because copying tools restore mtime.
        return FileInfo(path, status.st_size, f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}")

    def walk(self, folder: str, first_step: str = "*", needs: Callable[[str], bool] = bool) -> Iterator[FileInfo]:
        def on_error(error: OSError) -> None:
            # os.walk's default is to skip a folder that it cannot read, which would lose its rows silently.
            if not isinstance(error, FileNotFoundError | NotADirectoryError) and needs(error.filename):
                raise error

        above: dict[str, frozenset[str]] = {folder: frozenset()}
        for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
            ancestors, real = above.pop(parent), os.path.realpath(parent)
            if real in ancestors:  # A link back up the tree.
                folders.clear()
                continue
            folders[:] = [name for name in folders if parent != folder or fnmatchcase(name, first_step)]
            above |= {os.path.join(parent, name): ancestors | {real} for name in folders}
            for path in (os.path.join(parent, name) for name in names):
                if file := self.stat(path):
                    yield file
                elif os.path.islink(path):
                    # A broken link stands for missing rows, so it should fail when opened, not vanish here.
                    yield FileInfo(path, 0, "")

    def digest(self, file: FileInfo) -> str:
        with open(file.path, "rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    def checksum(self, file: FileInfo) -> str:
        value = 0
        with open(file.path, "rb") as stream:
            while block := stream.read(1 << 20):
                value = google_crc32c.extend(value, block)
        return f"{value:08x}"

    def read(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def open(self, file: FileInfo) -> IO[bytes]:
        return open(file.path, "rb")

    @contextmanager
    def create(self, path: str) -> Iterator[IO[bytes]]:
        folder = Path(path).parent
        folder.mkdir(parents=True, exist_ok=True)
        temporary = folder / f".{uuid.uuid4().hex}{TEMPORARY_SUFFIX}"
        try:
            with temporary.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)

    def move(self, path: str, target: str) -> None:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            os.replace(path, target)

    def delete(self, path: str) -> None:
        if os.path.isdir(path):
            with suppress(OSError):
                os.rmdir(path)
            return
        with suppress(FileNotFoundError, NotADirectoryError):
            os.remove(path)
