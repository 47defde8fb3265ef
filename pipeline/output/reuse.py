"""Takes over an earlier run's part without scoring: as it is, audited anew, or copied into a new schema."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa

from model.data.formats.parquet import open_parquet
from model.data.formats.parquet_cursor import Cursor
from model.data.sources import SourceReader
from model.errors import InputError
from model.scoring.scorer import Outcome
from pipeline.audit.summary import Summary, summarise
from pipeline.input.footers import extended
from pipeline.input.pieces import Piece, Results, read_pieces
from pipeline.input.schemas import conform
from pipeline.input.slices import Slice
from pipeline.job import Job
from pipeline.output.claim import Run
from pipeline.output.folder import RECEIPTS, Receipt, files_of, parse_receipt
from pipeline.output.history import read_stored
from pipeline.output.parts import write_part, write_receipt
from pipeline.output.stored import receipt_from_json

_ADDED_TO_REJECTED = 3


class _DamagedError(Exception):
    pass


def reuse_part(run: Run, item: Slice, name: str, reader: SourceReader) -> Summary | None:
    """`name` is its receipt's, or empty. None if the part turns out to be damaged."""
    plan, receipt = run.plan, parse_receipt(name)
    stored = read_stored(run.folder, name, receipt_from_json) if isinstance(receipt, Receipt) else None
    summary = stored[1] if stored and isinstance(receipt, Receipt) and receipt.audit == plan.audit_fingerprint else None
    has_schema = receipt is not None and receipt.schema == plan.schema_fingerprint
    try:
        if summary and has_schema and item.part not in plan.restamp:
            return replace(summary, reused=item.rows)
        # Only scoring can tell a row's language, so that count is taken over.
        results = _stored_results(run, item, reader, foreign=stored[1].other_language if stored else 0)
        if not (has_schema and (summary or _is_described_rightly(run, item))):
            return replace(write_part(run, item, results, name, summary), reused=item.rows)
        if not summary:
            summary = Summary(parts=1)
            for piece, outcome in results:
                summary += summarise(piece, outcome, run.job.scorer.task, first_row_in_part=summary.scored)
    except _DamagedError:
        return None
    with run.publishing(item.part):
        write_receipt(run, item, summary)
    return replace(summary, reused=item.rows)


def receipt_since_planning(run: Run, part: str) -> str | None:
    """Where an earlier attempt under the same plan has finished the part."""
    if not (files := list(filter(None, map(run.folder.stat, files_of(part))))):
        return None
    receipts = run.folder.list(RECEIPTS, f"{part}.*").receipts.get(part, [])
    return next((each.name for each in receipts if isinstance(each, Receipt) and each.is_stamped_for(files)), None)


def read_part(run: Run, name: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
    """At least one table."""
    if (file := run.folder.stat(name)) is None:
        raise FileNotFoundError(f"{run.folder.path(name)} has been removed")
    with open_parquet(file) as parquet:
        yield from Cursor(parquet, columns or parquet.schema_arrow.names).tables(0, parquet.metadata.num_rows)


def _is_described_rightly(run: Run, item: Slice) -> bool:
    """Format 1 copied footers as they were, and could leave a part in another schema than its receipt's."""
    with closing(_checked(run, item.part)) as tables:
        table = next(tables).slice(0, 0)
    carried = table.select(range(table.num_columns - len(run.job.score_columns)))
    scores = dict(zip(run.job.score_columns, table.columns[carried.num_columns :], strict=True))
    return table.schema.equals(extended(conform(carried, run.plan.schema), run.plan.schema, scores).schema) and (
        table.schema.metadata == extended(carried.columns, carried.schema, scores).schema.metadata
        or not table.schema.metadata
    )


def _checked(run: Run, name: str, columns: list[str] | None = None) -> Generator[pa.Table, None, None]:
    try:
        yield from read_part(run, name, columns)
    except (InputError, FileNotFoundError, KeyError):
        raise _DamagedError from None


def _stored_results(run: Run, item: Slice, reader: SourceReader, foreign: int) -> Results:
    """As if the slice had just been scored. Its other columns come from the input while that is there."""
    job, plan = run.job, run.plan
    own, rejected = files_of(item.part)
    reasons = np.full(item.rows, "", object)
    for table in _checked(run, rejected) if run.folder.stat(rejected) else []:
        reasons[table.columns[-2].to_numpy() - item.start] = table.columns[-1].to_pylist()
    if source := plan.sources.get(item.path):
        pieces = read_pieces(reader, source, item, plan.schema, job.settings.columns)
    else:
        pieces = _own_pieces(run, item, reasons)

    tables = (_scores(job, table) for table in _checked(run, own, job.score_columns))
    ahead = next(tables)
    for piece in pieces:
        own_reasons = reasons[piece.rows - item.start]
        wanted = int((own_reasons == "").sum())
        while len(ahead) < wanted:
            if (more := next(tables, None)) is None:
                raise _DamagedError
            ahead = pa.concat_tables([ahead, more])
        yield piece, Outcome(ahead[:wanted], own_reasons, np.arange(wanted) < foreign)
        ahead, foreign = ahead[wanted:], foreign - wanted
    if len(ahead) or any(map(len, tables)):
        raise _DamagedError


def _scores(job: Job, table: pa.Table) -> pa.Table:
    """Format 1's pages have no checksums, and embeddings are not compressed, so only their length shows damage."""
    scores = table.rename_columns(job.scorer.task.columns)
    for name in job.scorer.task.embedded if job.settings.embedding_type == "float32" else []:
        column = scores[name].combine_chunks()
        vectors = column.flatten().to_numpy(zero_copy_only=False).reshape(-1, column.type.list_size)
        if column.null_count or not np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-3):
            raise _DamagedError
    return scores


def _own_pieces(run: Run, item: Slice, reasons: np.ndarray) -> Iterator[Piece]:
    """From the part and its rejected rows. Texts and labels that were not carried are null."""
    choice = run.job.settings.columns
    added = len(run.job.score_columns), _ADDED_TO_REJECTED
    for name, count, wanted in zip(files_of(item.part), added, (reasons == "", reasons != ""), strict=True):
        rows = item.start + np.flatnonzero(wanted)
        for whole in _checked(run, name) if len(rows) or name == item.part else []:
            table, own, rows = whole.select(range(whole.num_columns - count)), rows[: len(whole)], rows[len(whole) :]
            names = choice.text_columns(table.column_names, name) if choice.is_met_by(table.column_names) else []
            texts = [table[name] for name in names] or [pa.nulls(len(whole))] * len(choice.roles)
            texts = [role.plain(column) for role, column in zip(choice.roles, texts, strict=True)]
            if len(own) < len(whole):
                raise _DamagedError
            yield Piece(
                item, own, conform(table, run.plan.schema), texts, choice.label_column(table.schema).read(table), {}
            )
        if len(rows):
            raise _DamagedError
