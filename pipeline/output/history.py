"""What earlier runs left in a folder. Each fact is stored more than once, so that damage to one file loses none."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

from model import storage
from model.errors import InputError
from pipeline.input.slices import Slice
from pipeline.output import stored
from pipeline.output.folder import CLAIM, MANIFEST, PLANS, SUCCESS, Folder, Receipt
from pipeline.output.plan import Plan, Record

Result = TypeVar("Result")


def read_stored(folder: Folder, name: str, parse: Callable[[bytes], Result | None]) -> Result | None:
    """None if it is missing or damaged."""
    try:
        return parse(folder.read(name))
    except (FileNotFoundError, NotADirectoryError):
        return None


def recorded(folder: Folder) -> Record | None:
    """What its last run was made with."""
    if claim := read_stored(folder, CLAIM, stored.claim_from_json):
        return claim[1]
    if manifest := read_stored(folder, MANIFEST, stored.manifest_from_json):
        return manifest[0]
    return next((plan.record for plan in _plans(folder) if plan.record.settings), None)


class History:
    def __init__(self, folder: Folder) -> None:
        if storage.at(folder.root).stat(folder.root):
            raise InputError(f"--output {folder.root} is a file; give a folder")
        self._folder, self.listing, self.record = folder, folder.list(), recorded(folder)
        if foreign := self.listing.foreign(has_record=self.record is not None):
            raise InputError(
                f"{folder.root} holds files that pairscore did not write ({', '.join(sorted(foreign)[:3])}); "
                "move them away or choose another --output"
            )

    @cached_property
    def plan(self) -> Plan | None:
        return next(iter(_plans(self._folder)), None)

    @cached_property
    def aside_before(self) -> frozenset[str]:
        """The parts that the last commit left aside. One that failed halfway may have put more there."""
        if SUCCESS in self.listing.files:
            return frozenset(part for part in self.listing.parts if not self.listing.is_in_view(part))
        return self.plan.aside_before if self.plan else frozenset()

    def origins(self, explained: set[str]) -> list[Slice]:
        """Of the parts that are not `explained`: those in the folder, and those that should be."""
        known = {item.part: item for item in (*self.plan.displaced, *self.plan.slices)} if self.plan else {}
        expected = {item.part for item in self.plan.kept} if self.plan else set()
        if self.plan and SUCCESS in self.listing.files:
            expected |= {item.part for item in self.plan.slices}
        unknown = self.listing.parts - explained - known.keys()
        known |= {item.part: item for item in filter(None, storage.in_parallel(self._from_receipt, unknown))}
        if (not self.plan or unknown) and (manifest := read_stored(self._folder, MANIFEST, stored.manifest_from_json)):
            committed_at = max((item.planned for item in known.values()), default=0) + 1e-3
            known |= {item.part: item._replace(planned=committed_at) for item in manifest[1]}
            expected |= {item.part for item in manifest[1]}
        return [known[part] for part in sorted((self.listing.parts | expected) & known.keys() - explained)]

    def _from_receipt(self, part: str) -> Slice | None:
        names = (receipt.name for receipt in self.listing.receipts.get(part, []) if isinstance(receipt, Receipt))
        contents = (read_stored(self._folder, name, stored.receipt_from_json) for name in names)
        return next((content[0] for content in contents if content), None)


def _plans(folder: Folder) -> list[Plan]:
    """The latest first. There are several only after a run was killed as it began."""
    plans = (read_stored(folder, name, stored.plan_from_json) for name in folder.list(PLANS).files if "/." not in name)
    return sorted(filter(None, plans), key=lambda plan: -plan.started)
