"""The stored form of a model: a folder of JSON and safetensors, from which no code runs."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import safetensors.numpy
from filelock import FileLock

from model import storage
from model.bundle.config import Config, EncoderConfig, EsimConfig
from model.errors import InputError

FORMAT_VERSION = 1
EMBEDDED = str(Path(__file__).parents[1] / "embedded")
EARLIER_EMBEDDED = {name: str(Path(__file__).parents[1] / name) for name in ("embedded-1", "embedded-2", "embedded-3")}
"""By name. Each keeps only its configuration and the weights in which it differs from the embedded bundle."""
CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE = "config.json", "tokenizer.json", "weights.safetensors"

Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Bundle:
    config: Config
    tokenizer: str
    esim: Weights
    encoder: Weights


@dataclass(frozen=True)
class StoredBundle:
    """A bundle's verified files."""

    config: Config
    files: dict[str, bytes]
    fingerprint: str

    @property
    def encoder_fingerprint(self) -> str:
        """Covers all that decides an embedding, and nothing of ESIM."""
        stored, config = safetensors.numpy.load(self.files[WEIGHTS_FILE]), self.config
        weights = {name: value for name, value in stored.items() if name.startswith("encoder/")}
        weights.setdefault("encoder/embedding/table", stored["esim/embedding/table"])
        contents = [self.files[TOKENIZER_FILE], *(weights[name].tobytes() for name in sorted(weights))]
        return _fingerprint(
            {"max_tokens": config.max_tokens, "sizes": asdict(config.encoder), "files": list(map(_sha256, contents))}
        )

    def unpack(self) -> Bundle:
        stored = safetensors.numpy.load(self.files[WEIGHTS_FILE])
        networks: dict[str, Weights] = {"esim": {}, "encoder": {}}
        for key, value in stored.items():
            network, _, name = key.partition("/")
            networks[network][name] = value.astype(np.float32)
        networks["encoder"].setdefault("embedding/table", networks["esim"]["embedding/table"])
        return Bundle(self.config, self.files[TOKENIZER_FILE].decode(), **networks)


def located(folder: str) -> str:
    """As a worker can find it. An embedded bundle's name stays a name, unless a bundle is stored under it here."""
    is_name = folder in ("embedded", *EARLIER_EMBEDDED) and not Path(folder, CONFIG_FILE).exists()
    return folder if is_name else storage.canonical(folder)


def earlier_embedded(fingerprint: object) -> str | None:
    """Gives the name of the earlier embedded bundle that has it."""
    return next(
        (name for name, folder in EARLIER_EMBEDDED.items() if _fingerprint(_document(folder)) == fingerprint), None
    )


def embedded_tokenizer() -> str:
    return _read(EMBEDDED, TOKENIZER_FILE).decode()


def is_embedded_vocabulary(tokenizer: bytes) -> bool:
    return _sha256(tokenizer) == _document(EMBEDDED)["checksums"][TOKENIZER_FILE]


def read_bundle(folder: str | None) -> StoredBundle:
    """None is the embedded one. A remote bundle's large files are downloaded once a machine."""
    folder = "embedded" if folder is None else located(folder)
    if earlier := EARLIER_EMBEDDED.get(folder):
        return _earlier_bundle(earlier)
    folder = EMBEDDED if folder == "embedded" else folder
    content = _read(folder, CONFIG_FILE)
    try:
        document = json.loads(content)
        if (version := document["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"the bundle {folder} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade pairscore"
            )
        config, recorded = _parse(document), dict(document["checksums"])
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise _damaged(folder, f"{CONFIG_FILE} is not a bundle's configuration: {error!r}") from None
    fingerprint = _fingerprint(document)

    def verified(source: str) -> dict[str, bytes]:
        files = {name: _read(source, name) for name in (TOKENIZER_FILE, WEIGHTS_FILE)}
        for name, checksum in _checksums(document, files).items():
            if recorded.get(name) != checksum:
                raise _damaged(folder, f"the checksum of {name} is wrong")
        return files

    if not storage.is_remote(folder):
        return StoredBundle(config, verified(folder), fingerprint)
    cache = str(platformdirs.user_cache_path("pairscore", ensure_exists=True) / fingerprint)
    with FileLock(f"{cache}.lock"):
        try:
            files = verified(cache)
        except InputError:
            files = verified(folder)
            for name, content in files.items():
                storage.write(f"{cache}/{name}", content)
    return StoredBundle(config, files, fingerprint)


def _earlier_bundle(folder: str) -> StoredBundle:
    """Puts its own weights over the embedded ones, which must give the very file that it was released with."""
    document, files = _document(folder), read_bundle(None).files
    weights = safetensors.numpy.load(files[WEIGHTS_FILE]) | safetensors.numpy.load(_read(folder, WEIGHTS_FILE))
    files = files | {WEIGHTS_FILE: safetensors.numpy.save(weights)}
    if _checksums(document, files) != document["checksums"]:
        raise InputError(f"the bundle {Path(folder).name} is not as it was released; install pairscore again")
    return StoredBundle(_parse(document), files, _fingerprint(document))


def write_bundle(bundle: Bundle, folder: str) -> None:
    for name, content in bundle_files(bundle).items():
        storage.write(f"{folder}/{name}", content)


def bundle_files(bundle: Bundle) -> dict[str, bytes]:
    """Gives the files in the order to write them. Weights are float16, and a shared embedding is stored once."""
    networks = {"esim": bundle.esim, "encoder": bundle.encoder}
    stored = {
        f"{network}/{name}": np.ascontiguousarray(value, np.float16)
        for network, weights in networks.items()
        for name, value in weights.items()
    }
    if not all(np.isfinite(value).all() for value in stored.values()):
        raise InputError("training diverged, so no bundle was written; lower --learning_rate")
    if np.array_equal(stored["esim/embedding/table"], stored["encoder/embedding/table"]):
        del stored["encoder/embedding/table"]
    files = {WEIGHTS_FILE: safetensors.numpy.save(stored), TOKENIZER_FILE: bundle.tokenizer.encode()}
    document = {"format_version": FORMAT_VERSION, **asdict(bundle.config)}
    if not bundle.config.class_weights:
        del document["class_weights"]
    document["checksums"] = _checksums(document, files)
    return files | {CONFIG_FILE: json.dumps(document, indent=2).encode() + b"\n"}


def _document(folder: str) -> dict[str, Any]:
    return json.loads(_read(folder, CONFIG_FILE))


def _fingerprint(document: dict[str, Any]) -> str:
    return _sha256(json.dumps(document, sort_keys=True).encode())


def _parse(document: dict[str, Any]) -> Config:
    config = Config(
        classes=tuple(map(str, document["classes"])),
        temperature=float(document["temperature"]),
        max_tokens=int(document["max_tokens"]),
        embedding_width=int(document["embedding_width"]),
        esim=EsimConfig(**document["esim"]),
        encoder=EncoderConfig(**document["encoder"]),
        class_weights=tuple(map(float, document.get("class_weights", ()))),
    )
    weights = config.class_weights
    if weights and (len(weights) != len(config.classes) or not all(0 < weight < math.inf for weight in weights)):
        raise ValueError("class_weights must have a positive number for each class")
    if not 0 < config.temperature < math.inf or config.max_tokens < 1 or len(set(config.classes)) < len(config.classes):
        raise ValueError("temperature and max_tokens must be positive, and classes distinct")
    return config


def _checksums(document: dict[str, Any], files: dict[str, bytes]) -> dict[str, str]:
    """Covers all that must agree with the weights. The rest of the configuration may be edited."""
    sizes = [len(document["classes"]), document["embedding_width"], document["esim"], document["encoder"]]
    contents = {name: files[name] for name in (TOKENIZER_FILE, WEIGHTS_FILE)}
    contents["sizes"] = json.dumps(sizes, sort_keys=True).encode()
    return {name: _sha256(content) for name, content in contents.items()}


def _read(folder: str, name: str) -> bytes:
    try:
        return storage.read(f"{folder}/{name}")
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{folder} is not a model bundle: it has no {name}; give a folder written by `python -m model.train`"
        ) from None


def _damaged(folder: str, cause: str) -> InputError:
    return InputError(f"the bundle {folder} is damaged ({cause}); copy or train it again")


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
