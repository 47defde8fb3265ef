"""A footer's metadata describes the table that it came with. This keeps it true of the tables that are written."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

_SPARK, _PANDAS, _HUGGING_FACE, _GEO = b"org.apache.spark.sql.parquet.row.metadata", b"pandas", b"huggingface", b"geo"
# Other writers' schemas, which their readers trust over the file's own, and notes on how the bytes were laid out.
_ONLY_OF_THE_INPUT = (
    *(b"parquet.avro.", b"avro.", b"parquet.proto.", b"thrift.", b"iceberg.", b"writer.model."),
    *(b"com.apache.spark.", b"hoodie", b"duckdb.", b"content_defined_chunking", b"POLARS_"),
)
_SPARK_TYPES = {
    **{"bool": "boolean", "int8": "byte", "int16": "short", "int32": "integer", "int64": "long", "null": "void"},
    **{"uint8": "short", "uint16": "integer", "uint32": "long", "uint64": "decimal(20,0)"},
    **{"float": "float", "double": "double", "date32[day]": "date"},
    **{
        kind: kind.removeprefix("large_").removesuffix("_view")
        for base in ("string", "binary")
        for kind in (base, f"large_{base}", f"{base}_view")
    },
}


def merged_metadata(schemas: Sequence[pa.Schema], widened: set[str]) -> dict[bytes, bytes]:
    """The first file's word on each key, less what would be untrue of the other files' rows."""
    metadata = {key: value for schema in reversed(schemas) for key, value in (schema.metadata or {}).items()}
    if len({_class_labels(schema) for schema in schemas}) > 1:
        metadata.pop(_HUGGING_FACE, None)

    def for_pandas(document: Any) -> None:
        for column in document["columns"]:
            if column["field_name"] in widened:
                column |= {"pandas_type": "object", "numpy_type": "object", "metadata": None}

    def for_spark(document: Any) -> None:
        document["fields"] = [field for field in document["fields"] if field["name"] not in widened]

    metadata = _edited(metadata, {_PANDAS: for_pandas, _SPARK: for_spark})
    return {key: value for key, value in metadata.items() if not key.startswith(_ONLY_OF_THE_INPUT)}


def shareable(schema: pa.Schema, kept: Sequence[str]) -> pa.Schema:
    """Leaves only what describes the kept columns. The rest of a footer, such as pandas's attrs, may hold anything."""

    def for_pandas(document: Any) -> None:
        document.pop("attributes", None)

    known = {
        key: value for key, value in (schema.metadata or {}).items() if key in (_SPARK, _PANDAS, _HUGGING_FACE, _GEO)
    }
    fields = [field for field in schema if field.name in kept]
    metadata = _describing(fields, pa.schema(fields, _edited(known, {_PANDAS: for_pandas})))
    return pa.schema([field if field.name in kept else field.remove_metadata() for field in schema], metadata)


def extended(columns: Sequence[pa.ChunkedArray], schema: pa.Schema, added: dict[str, pa.Array]) -> pa.Table:
    fields = [*schema, *(pa.field(name, column.type) for name, column in added.items())]
    return pa.Table.from_arrays([*columns, *added.values()], schema=pa.schema(fields, _describing(fields, schema)))


def _describing(fields: list[pa.Field], carried: pa.Schema) -> dict[bytes, bytes]:
    def for_pandas(document: Any) -> None:
        document["columns"] = [column for column in document["columns"] if column["field_name"] in carried.names]
        document["index_columns"] = [name for name in document["index_columns"] if name in carried.names]

    def for_spark(document: Any) -> None:
        """Spark's own words stay, since only they tell an instant from a local time, and name its vector types."""
        known = {
            field["name"]: field | {"nullable": True} for field in document["fields"] if field["name"] in carried.names
        }
        document["fields"] = [known.get(field.name) or _spark_field(field) for field in fields]

    def for_hugging_face(document: Any) -> None:
        features = document["info"]["features"]
        document.clear()
        document["info"] = {"features": {name: features[name] for name in carried.names if name in features}}

    def for_geo(document: Any) -> None:
        document["columns"] = {name: column for name, column in document["columns"].items() if name in carried.names}
        document["columns"][document["primary_column"]]  # A KeyError drops the key with its geometry.
        for column in document["columns"].values():
            column.pop("bbox", None)

    edits = {_PANDAS: for_pandas, _SPARK: for_spark, _HUGGING_FACE: for_hugging_face, _GEO: for_geo}
    return _edited(carried.metadata or {}, edits)


def _edited(metadata: dict[bytes, bytes], edits: Mapping[bytes, Callable[[Any], None]]) -> dict[bytes, bytes]:
    """A description that cannot be mended is dropped."""
    result = {key: value for key, value in metadata.items() if key not in edits}
    for key, edit in edits.items():
        with suppress(KeyError, TypeError, ValueError):
            edit(document := json.loads(metadata[key]))
            result[key] = json.dumps(document).encode()
    return result


def _spark_field(field: pa.Field) -> dict[str, Any]:
    return {"name": field.name, "type": _spark_type(field.type), "nullable": True, "metadata": {}}


def _spark_type(kind: pa.DataType) -> Any:
    if pa.types.is_struct(kind):
        return {"type": "struct", "fields": list(map(_spark_field, kind))}
    if pa.types.is_map(kind):
        entries = {"keyType": _spark_type(kind.key_type), "valueType": _spark_type(kind.item_type)}
        return {"type": "map", **entries, "valueContainsNull": True}
    if pa.types.is_nested(kind):
        return {"type": "array", "elementType": _spark_type(kind.value_type), "containsNull": True}
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if pa.types.is_timestamp(kind) and kind.unit != "ns":
        return "timestamp"
    return _spark_type(kind.value_type) if pa.types.is_dictionary(kind) else _SPARK_TYPES[str(kind)]


def _class_labels(schema: pa.Schema) -> Iterable[str]:
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[_HUGGING_FACE])["info"]["features"]
        return tuple(json.dumps([name, kind["names"]]) for name, kind in features.items() if "names" in kind)
    return ()
