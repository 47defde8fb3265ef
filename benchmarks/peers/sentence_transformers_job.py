"""The whole job in sentence-transformers, which sorts by length and uses every core."""

import argparse
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from sentence_transformers import CrossEncoder, SentenceTransformer

CROSS_ENCODER, ENCODER = "cross-encoder/nli-MiniLM2-L6-H768", "sentence-transformers/all-MiniLM-L6-v2"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--input")
    parser.add_argument("--output", type=Path)
    flags = parser.parse_args()
    table = pq.read_table(flags.input)
    classifier, encoder = CrossEncoder(CROSS_ENCODER), SentenceTransformer(ENCODER)

    pairs = list(zip(table["premise"].to_pylist(), table["hypothesis"].to_pylist(), strict=True))
    scores = classifier.predict(pairs, batch_size=32, apply_softmax=True)
    names = classifier.model.config.id2label
    table = table.append_column("predicted_label", [[names[at] for at in scores.argmax(axis=1).tolist()]])
    for at, name in names.items():
        table = table.append_column(f"score_{name}", [scores[:, at]])

    distinct = pa.chunked_array([*table["premise"].chunks, *table["hypothesis"].chunks]).unique()
    vectors = encoder.encode(distinct.to_pylist(), batch_size=64, normalize_embeddings=True)
    for side in ("premise", "hypothesis"):
        matrix = vectors[pc.index_in(table[side], distinct).to_numpy()]
        table = table.append_column(
            f"{side}_embedding", pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
        )
    flags.output.mkdir()
    pq.write_table(table, flags.output / "part.parquet", use_dictionary=False)


if __name__ == "__main__":
    main()
