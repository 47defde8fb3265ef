"""What earlier runs left in a folder. Each fact is stored more than once, so that damage to one file loses none."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple, TypeVar

from model import storage
from model.errors import InputError
from pipeline.input.digests import RowsDigest
from pipeline.input.slices import Origin, Slice, Standing
from pipeline.output import stored
from pipeline.output.folder import CLAIM, MANIFEST, PLANS, SUCCESS, Folder
from pipeline.output.plan import Changes, Plan, Record

Result = TypeVar("Result")


class KnownFile(NamedTuple):
    """An input file that an earlier run has planned."""

    id: str
    origin: Origin
    slices: list[Slice]
    """In the order of their rows, and without overlap."""
    abandoned: list[Slice]
    """Its other slices, which a failed run cut from a content that the file may no longer have."""

    @property
    def committed(self) -> list[Slice]:
        return [item for item in self.slices if item.is_committed]

    @property
    def is_latest(self) -> bool:
        return self.origin.standing == Standing.LATEST


def read_stored(folder: Folder, name: str, parse: Callable[[bytes], Result | None]) -> Result | None:
    """Gives None for a file that is missing or damaged."""
    try:
        return parse(folder.read(name))
    except (FileNotFoundError, NotADirectoryError):
        return None


def recorded(folder: Folder) -> Record | None:
    """Gives what the folder's last run was made with."""
    if claim := read_stored(folder, CLAIM, stored.claim_from_json):
        return claim.record
    if manifest := read_stored(folder, MANIFEST, stored.manifest_from_json):
        return manifest.record
    return next((plan.record for plan in _plans(folder) if plan.record.settings), None)


class History:
    """Reads a folder, and refuses one that holds other people's files."""

    def __init__(self, folder: Folder) -> None:
        if storage.at(folder.root).stat(folder.root):
            raise InputError(f"--output {folder.root} is a file; give a folder")
        self._folder = folder
        self.listing = folder.list()
        self.digest = cache(self._digest)
        self.record = recorded(folder)
        if others := self.listing.other_peoples_files(has_record=self.record is not None):
            raise InputError(
                f"{folder.root} holds files that pairscore did not write ({', '.join(sorted(others)[:3])}); "
                "move them away or choose another --output"
            )

    @cached_property
    def plan(self) -> Plan | None:
        return next(iter(_plans(self._folder)), None)

    @cached_property
    def files(self) -> list[KnownFile]:
        """The input files that have parts in the folder, or should have."""
        by_id = defaultdict(list)
        for item in self._slices().values():
            if item.rows and (item.is_committed or item.part in self.listing.parts):
                by_id[item.file_id].append(item)
        return [_known_file(file_id, slices) for file_id, slices in sorted(by_id.items())]

    @cached_property
    def last_commit(self) -> frozenset[str]:
        """The parts of the last commit. A run that failed since has deleted its manifest, but planned from it."""
        if self._in_manifest or not self.plan:
            return frozenset(_parts(self._in_manifest))
        changes = self.uncommitted_changes
        return (frozenset(_parts(self.plan.slices)) - changes.added) | changes.removed

    @cached_property
    def kept_files(self) -> set[str]:
        """The ids of the files that had left, and that `--append` kept in view, if the last run committed."""
        if not self.plan or SUCCESS not in self.listing.files:
            return set()
        return {item.file_id for item in self.plan.slices if not self.plan.source_of(item)}

    @property
    def uncommitted_changes(self) -> Changes:
        """What the last run set out to change, if it failed."""
        has_committed = self._in_manifest or SUCCESS in self.listing.files
        return self.plan.changes if self.plan and not has_committed else Changes()

    def notes(self, part: str) -> stored.PartNotes | None:
        """Gives what the part's receipt says, if it has one that can be read."""
        names = (receipt.name for receipt in self.listing.full_receipts(part))
        contents = (read_stored(self._folder, name, stored.receipt_from_json) for name in names)
        return next(filter(None, contents), None)

    def _digest(self, part: str) -> RowsDigest:
        notes = self.notes(part)
        return notes.digest if notes else RowsDigest()

    def _slices(self) -> dict[str, Slice]:
        """Gives every known slice by its part: from the last plan, and else from the receipts and the manifest."""
        slices = {item.part: item for item in self._as_planned()}
        unplanned_parts = self.listing.parts - slices.keys()
        for notes in storage.in_parallel(self.notes, unplanned_parts):
            if notes:
                # In doubt a part counts as committed, so that its rows are not replaced unasked.
                slices[notes.slice.part] = notes.slice._replace(is_committed=True)
        if unplanned_parts or not self.plan:
            # The manifest is of the last commit, so what it says of a file is later than any receipt.
            just_after_all = max((item.origin.planned for item in slices.values()), default=0) + 1e-3
            for listed in self._in_manifest:
                item = slices.get(listed.part, listed)
                origin = item.origin._replace(path=listed.path, planned=just_after_all)
                slices[item.part] = item._replace(origin=origin, is_committed=True)
        return slices

    def _as_planned(self) -> list[Slice]:
        if not (plan := self.plan):
            return []
        was_committed = SUCCESS in self.listing.files or _parts(self._in_manifest) == _parts(plan.slices)
        if was_committed:
            return [*plan.displaced, *(item._replace(is_committed=True) for item in plan.slices)]
        # That run failed, so what it decided about files that have left was never carried out.
        slices = []
        for item in (*plan.displaced, *plan.slices):
            standing = plan.standings_before.get(item.file_id, item.origin.standing)
            slices.append(item._replace(origin=item.origin._replace(standing=standing)))
        return slices

    @cached_property
    def _in_manifest(self) -> list[Slice]:
        manifest = read_stored(self._folder, MANIFEST, stored.manifest_from_json)
        return manifest.slices if manifest else []


def _known_file(file_id: str, slices: list[Slice]) -> KnownFile:
    """Of slices that overlap, it takes a committed one before any other, and a later one before an earlier."""
    origin = max((item.origin for item in slices), key=lambda origin: origin.planned)
    chosen: list[Slice] = []
    abandoned = []
    is_in_doubt = False
    for item in sorted(slices, key=lambda item: (item.start, not item.is_committed, -item.origin.planned)):
        overlaps = bool(chosen) and item.start < chosen[-1].stop
        is_of_last_plan = item.origin.planned == origin.planned
        # The last run meant to score committed rows again, so the rows that it added do not follow on from those.
        is_in_doubt |= overlaps and is_of_last_plan
        if not overlaps and (item.is_committed or (is_of_last_plan and not is_in_doubt)):
            chosen.append(item._replace(origin=origin))
        else:
            abandoned.append(item)
    return KnownFile(file_id, origin, chosen, abandoned)


def _parts(slices: list[Slice]) -> set[str]:
    return {item.part for item in slices}


def _plans(folder: Folder) -> list[Plan]:
    """Gives the latest first. There are several only after a run was killed as it began."""
    plans = (read_stored(folder, name, stored.plan_from_json) for name in folder.list(PLANS).files if "/." not in name)
    return sorted(filter(None, plans), key=lambda plan: -plan.started)
