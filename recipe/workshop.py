"""Runs pairscore's own commands in one folder, and skips those that have finished."""

import hashlib
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from model.bundle.files import CONFIG_FILE
from recipe.corpus import Pair, write_pairs


@dataclass(frozen=True)
class Workshop:
    folder: Path

    def __truediv__(self, name: str) -> Path:
        return self.folder / name

    def dedicate_to(self, sources: list[Path]) -> bool:
        """Whether the folder is new, or its steps were made from these very files."""
        stamp = self / "sources.sha256"
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
        if not any(self.folder.glob("*")):
            self.folder.mkdir(parents=True, exist_ok=True)
            stamp.write_text(digest)
        return stamp.exists() and stamp.read_text() == digest

    def pairs(self, name: str, make: Callable[[], list[Pair]]) -> str:
        if not (self / name).exists():
            write_pairs(make(), self / name)
        return name

    def train(self, bundle: str, sources: list[str], start: str | None = None, **flags: object) -> None:
        if not (self / bundle / CONFIG_FILE).exists():
            inputs = [self / source for source in sources]
            _run("model.train", train=inputs, output=self / bundle, init_from=start and self / start, **flags)

    def label(self, output: str, source: str, **flags: object) -> None:
        if not (self / output / "_SUCCESS").exists():
            _run("pipeline.run", input=self / source, output=self / output, **flags)


def _run(module: str, **flags: object) -> None:
    arguments = [
        f"--{name}={value}"
        for name, values in flags.items()
        for value in (values if isinstance(values, list) else [values])
        if value is not None
    ]
    print("python -m", module, *arguments, flush=True)
    if status := subprocess.run([sys.executable, "-m", module, *arguments], check=False).returncode:
        sys.exit(status)
