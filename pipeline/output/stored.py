"""What `_state/` holds, key by key, so that no change to a class changes what is stored.

Format 1 had no checksums, no record of departed files, and receipts that vouch only for sizes. Its claim and plan are
read here; its receipts' summaries are made again from the parts. A reader gives None for whatever is damaged.
"""

import base64
import hashlib
import json
from collections import Counter
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from model.data.formats.base import Layout
from model.data.sources import Source
from model.errors import InputError
from model.scoring.agreement import Calibration
from model.scoring.label_audit import LabelAudit
from model.storage import FileInfo
from pipeline.audit.summary import Example, Summary
from pipeline.input.slices import Input, Slice
from pipeline.job import fingerprint
from pipeline.output.plan import Plan, Record

Result = TypeVar("Result")

STATE_VERSION = 2
MANIFEST_VERSION = 1

_SLICE = ("part", "path", "digest", "start", "rows", "file_rows", "naming", "planned", "is_superseded")
_CALIBRATION = ("threshold", "sampled", "bound")
_EXAMPLE = ("rank", "source_file", "source_row", "part", "part_row", "quotes", "predicted", "confidence", "given")
_COUNTS = ("parts", "scored", "truncated", "mostly_unknown", "other_language", "escalated", "foreign_labels")
_COUNTERS, _TABLES = ("reasons", "rejected_by_part"), ("predictions", "confidences", "similarities")
_SHORTLISTS = ("most_confident", "least_confident", "wanting", "label_issues")
_AUDIT = ("confusion", "reliability", "two_way_reliability")


def _reader(parse: Callable[[Any], Result]) -> Callable[[bytes], Result | None]:
    @wraps(parse)
    def read(content: bytes) -> Result | None:
        try:
            document = json.loads(content)
            if (version := int(document.get("format_version", 1))) > STATE_VERSION:
                raise InputError(
                    f"the output folder has format version {version}, and this release reads up to {STATE_VERSION}; "
                    "upgrade pairscore"
                )
            if version > 1 and document.pop("checksum") != _checksum(document):
                return None
            return parse(document)
        except InputError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError):
            return None

    return read


def claim_to_json(run: str, record: Record) -> bytes:
    return _sealed({"run": run, **_record_keys(record)})


@_reader
def claim_from_json(document: Any) -> tuple[str, Record]:
    return document["run"], _record(document)


@_reader
def manifest_from_json(document: Any) -> tuple[Record, list[Slice]]:
    naming, inputs = document["fingerprints"]["settings"], {item["path"]: item for item in document["inputs"]}
    record = _record({"settings": document["settings"], "naming": naming, "calibration": document.get("calibration")})
    slices = []
    for part in document["parts"]:
        origin, rows = inputs[part["source_file"]], part["scored"] + part["rejected"]
        slices.append(
            Slice(part["name"], origin["path"], origin["digest"], part["first_row"], rows, origin["rows"], naming, 0)
        )
    return record, slices


def plan_to_json(plan: Plan) -> bytes:
    schemas: dict[str, int] = {}
    inputs = [
        {
            "file": [source.file.path, source.file.size, source.file.version],
            "name": source.name,
            "digest": digest,
            "partitions": source.partitions,
            "format": source.format,
            "schema": schemas.setdefault(_schema_text(source.layout.schema), len(schemas)),
            "cuts": source.layout.cuts,
            "details": source.layout.details,
        }
        for source, digest in plan.inputs
    ]
    return _sealed(
        {
            **_record_keys(plan.record),
            "sources": inputs,
            "source_schemas": list(schemas),
            "schema": _schema_text(plan.schema),
            "started": plan.started,
            "reading": plan.reading,
            "kept": [_values(item, _SLICE) for item in plan.kept],
            "displaced": [_values(item, _SLICE) for item in plan.displaced],
            "aside_before": sorted(plan.aside_before),
            "finished": plan.finished,
            "restamp": sorted(plan.restamp),
            "columnless": plan.columnless,
            "warnings": plan.warnings,
        }
    )


@_reader
def plan_from_json(document: Any) -> Plan:
    if "format_version" not in document:
        return _plan_of_format_1(document)
    schema_at = cache(lambda number: _schema(document["source_schemas"][number]))
    return Plan(
        record=_record(document),
        inputs=[
            _input(item, item["format"], Layout(schema_at(item["schema"]), item["cuts"], item["details"]))
            for item in document["sources"]
        ],
        schema=_schema(document["schema"]),
        started=document["started"],
        reading=document["reading"],
        kept=[Slice(**_named(item, _SLICE)) for item in document["kept"]],
        displaced=[Slice(**_named(item, _SLICE)) for item in document["displaced"]],
        aside_before=frozenset(document["aside_before"]),
        finished=document["finished"],
        restamp=frozenset(document["restamp"]),
        columnless=document["columnless"],
        warnings=document["warnings"],
    )


def _plan_of_format_1(document: Any) -> Plan:
    """Enough to name its parts. It has neither its settings nor its files' schemas."""
    inputs = [_input(item, "parquet", Layout(pa.schema([]), item["cuts"])) for item in document["sources"]]
    return Plan(
        Record({}, document["settings_fingerprint"]), inputs, _schema(document["schema"]), document["started"], ""
    )


def receipt_to_json(item: Slice, summary: Summary) -> bytes:
    return _sealed(
        {
            "slice": _values(item, _SLICE),
            **{name: getattr(summary, name) for name in (*_COUNTS, *_COUNTERS)},
            **{name: getattr(summary, name).tolist() for name in _TABLES},
            **{name: getattr(summary.audit, name).tolist() for name in _AUDIT},
            **{name: [_values(example, _EXAMPLE) for example in getattr(summary, name)] for name in _SHORTLISTS},
        }
    )


@_reader
def receipt_from_json(document: Any) -> tuple[Slice, Summary]:
    values: dict[str, Any] = {
        **{name: document[name] for name in _COUNTS},
        **{name: Counter(document[name]) for name in _COUNTERS},
        **{name: np.array(document[name]) for name in _TABLES},
        **{name: [Example(**_named(example, _EXAMPLE)) for example in document[name]] for name in _SHORTLISTS},
        "audit": LabelAudit(**{name: np.array(document[name]) for name in _AUDIT}),
    }
    return Slice(**_named(document["slice"], _SLICE)), Summary(**values)


def calibration_keys(calibration: Calibration | None) -> dict[str, Any] | None:
    return {name: getattr(calibration, name) for name in _CALIBRATION} if calibration else None


def _record_keys(record: Record) -> dict[str, Any]:
    return {"settings": record.settings, "naming": record.naming, "calibration": calibration_keys(record.calibration)}


def _record(document: Any) -> Record:
    settings, stored = dict(document["settings"]), document.get("calibration")
    calibration = Calibration(**{name: stored[name] for name in _CALIBRATION}) if stored else None
    return Record(settings, document.get("naming") or fingerprint(settings), calibration)


def _input(item: Any, kind: str, layout: Layout) -> Input:
    return Input(Source(FileInfo(*item["file"]), item["name"], item["partitions"], kind, layout), item["digest"])


def _values(item: object, keys: tuple[str, ...]) -> list[Any]:
    return [getattr(item, key) for key in keys]


def _named(values: list[Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return dict(zip(keys, values, strict=True))


def _schema_text(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize().to_pybytes()).decode()


def _schema(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))


def _sealed(document: dict[str, Any]) -> bytes:
    document = {"format_version": STATE_VERSION, **document}
    return json.dumps(document | {"checksum": _checksum(document)}).encode()


def _checksum(document: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(document).encode()).hexdigest()[:16]
