"""Writes a slice's part, its rejected rows, and last its receipt."""

from contextlib import ExitStack
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from model import storage
from model.data.formats.base import BATCH_BYTES
from model.scoring.outcome import Outcome
from pipeline.audit.summary import Summary, summarise
from pipeline.input.digests import RowsDigest
from pipeline.input.footers import extended
from pipeline.input.pieces import Digester, Piece, ScoredPieces, columns_to_hash, rows_where
from pipeline.input.slices import Slice
from pipeline.job import ADDED_TO_REJECTED, ROW_KEYS, Job
from pipeline.output.claim import Run
from pipeline.output.folder import files_of
from pipeline.output.provenance import Provenance
from pipeline.output.receipts import Receipt
from pipeline.output.stored import PartNotes, receipt_to_json


class Draft:
    """A Parquet file that begins with its first table and appears when `stack` closes."""

    def __init__(self, path: str, stack: ExitStack, footer: dict[str, str] | None = None) -> None:
        self._path, self._stack, self._footer = path, stack, footer
        self._writer: pq.ParquetWriter | None = None

    def write(self, table: pa.Table) -> None:
        if self._writer is None:
            stream = self._stack.enter_context(storage.at(self._path).create(self._path))
            self._writer = self._stack.enter_context(parquet_writer(stream, table))
            if self._footer:
                self._writer.add_key_value_metadata(self._footer)
        self._writer.write_table(table)


def scored_rows(job: Job, schema: pa.Schema, piece: Piece, outcome: Outcome) -> pa.Table:
    added = dict(zip(job.score_columns, outcome.scores.columns, strict=True))
    if job.request.row_keys:
        added |= zip(job.added_beside(schema.names, *ROW_KEYS), _keys(piece, outcome.accepted), strict=True)
    return extended(rows_where(piece.carried, outcome.accepted), schema, added)


def _keys(piece: Piece, wanted: np.ndarray) -> list[pa.Array]:
    return [pa.repeat(piece.slice.path, wanted.sum()), pa.array(piece.rows[wanted])]


def write_part(
    run: Run,
    item: Slice,
    results: ScoredPieces,
    provenance: Provenance,
    earlier_receipt: str = "",
    known_summary: Summary | None = None,
    known_digest: RowsDigest | None = None,
) -> PartNotes:
    """The last three arguments are for a part that is written again, and are what still holds of the last time."""
    job, schema = run.job, run.plan.schema
    summary, digester = Summary(parts=1), digester_for(run, item)
    with ExitStack() as stack:
        # Each on a stack of its own, so that the part appears last.
        part_path, rejected_path = map(run.folder.path, files_of(item.part))
        part = Draft(part_path, stack.enter_context(ExitStack()), provenance.as_footer())
        rejected = Draft(rejected_path, stack.enter_context(ExitStack()))
        for piece, outcome in results:
            part.write(scored_rows(job, schema, piece, outcome))
            if not outcome.accepted.all():
                rejected.write(_rejected_rows(job, schema, piece, outcome))
            summary += summarise(piece, outcome, job.scorer.results, first_row_in_part=summary.scored)
            digester.update(piece)
        digest = best_digest(run, item, digester, known_digest)
        notes = PartNotes(item, known_summary or summary, digest, provenance)
        with run.publishing(item.part):
            # First, because a part with a receipt that does not fit counts as damaged.
            if earlier_receipt:
                run.folder.delete(earlier_receipt)
            stack.close()
            write_receipt(run, notes)
    return notes


def digester_for(run: Run, item: Slice) -> Digester:
    source = run.plan.source_of(item)
    return Digester(columns_to_hash(run.job, source, run.plan.schema) if source else None)


def best_digest(run: Run, item: Slice, digester: Digester, known: RowsDigest | None) -> RowsDigest:
    """Without its input file, a slice was read back from a part, which need not hold all that the file did."""
    if run.plan.can_score(item):
        return digester.digest()
    known = known or RowsDigest()
    return known._replace(first_texts=known.first_texts or digester.digest().first_texts)


def write_receipt(run: Run, notes: PartNotes) -> None:
    part, rejected = files_of(notes.slice.part)
    names = [part, rejected] if notes.summary.rejected else [part]
    files = list(filter(None, map(run.folder.stat, names)))
    if len(files) == len(names):
        receipt = Receipt.of(part, run.plan.schema_fingerprint, run.plan.audit_fingerprint, files)
        run.folder.write(receipt.name, receipt_to_json(notes))


def _rejected_rows(job: Job, schema: pa.Schema, piece: Piece, outcome: Outcome) -> pa.Table:
    rows = ~outcome.accepted
    origin = [*_keys(piece, rows), pa.array(outcome.reasons[rows], pa.string())]
    added = dict(zip(job.added_beside(schema.names, *ADDED_TO_REJECTED), origin, strict=True))
    return extended(rows_where(piece.carried, rows), schema, added)


def parquet_writer(stream: IO[bytes], first: pa.Table) -> pq.ParquetWriter:
    """Dictionaries, statistics and compression gain nothing on embeddings, and the first two copy a huge value."""
    schema = first.schema
    small = [
        field.name
        for field in schema
        if not pa.types.is_nested(field.type) and first[field.name].nbytes < BATCH_BYTES / 2
    ]
    embeddings = [field.name for field in schema if pa.types.is_fixed_size_list(field.type)]
    codecs = {
        path: "none" if path.removesuffix(".list.element") in embeddings else "snappy" for path in _leaves(schema)
    }
    return pq.ParquetWriter(
        stream, schema, use_dictionary=small, write_statistics=small, compression=codecs, write_page_checksum=True
    )


def size_of(table: pa.Table) -> int:
    """Gives the number of bytes that the table would take as a part."""
    with parquet_writer(counter := pa.MockOutputStream(), table) as writer:
        writer.write_table(table)
    return counter.size()


def _leaves(schema: pa.Schema) -> list[str]:
    """Gives the paths of the Parquet columns that a schema is stored in."""
    footers: list[pq.FileMetaData] = []
    # Not `schema.empty_table()`, which cannot build a nested extension type.
    pq.write_table(pa.Table.from_batches([], schema), pa.BufferOutputStream(), metadata_collector=footers)
    return [column.path for column in footers[0].schema]
