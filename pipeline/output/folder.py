"""The names in an output folder, and what a listing of it says."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from model import storage
from model.storage import FileInfo
from model.storage.local import TEMPORARY_SUFFIX
from pipeline.job import fingerprint

SUCCESS, MANIFEST, REPORT, LABEL_ISSUES = "_SUCCESS", "_manifest.json", "_report.html", "_label_issues.parquet"
REJECTED, RECEIPTS, LOADS, PLANS = "_rejected", "_state/receipts", "_state/loads", "_state/plans"
CLAIM, PROGRESS, ASIDE = "_state/claim.json", "_state/progress", "_state/aside"

_PART = r"part-\w*-[0-9a-f]{16}-\d{12}\.parquet"
_PART_FILE = re.compile(rf"(?:{ASIDE}/)?(?:{REJECTED}/)?({_PART})(?:\.aside)?")
_RECEIPT = re.compile(rf"{RECEIPTS}/({_PART})((?:\.[0-9a-f]+){{3,4}})\.json")
_TEMPORARY = re.compile(rf"(.*/)?\.[0-9a-f]{{32}}{re.escape(TEMPORARY_SUFFIX)}")
_PER_RUN = re.compile(rf"({LOADS}|{PLANS}|{PROGRESS})/[0-9a-f-]+")
# File managers drop these into any folder that they show.
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


def files_of(part: str) -> tuple[str, str]:
    return part, f"{REJECTED}/{part}"


def aside(name: str) -> str:
    """Under another extension, so that no glob for Parquet files finds it."""
    return f"{ASIDE}/{name}.aside"


class Receipt(NamedTuple):
    """Written after a part, and holds its summary. The name alone tells whether the part is whole."""

    part: str
    schema: str
    audit: str
    """Fingerprints of the carried columns, and of the settings that the summary depends on."""
    content: str
    """Of the checksums of the part and its rejected rows."""
    stamp: str
    """Of their sizes and times, which spares reading them again while it holds."""

    @classmethod
    def of(cls, part: str, schema: str, audit: str, files: list[FileInfo]) -> "Receipt":
        return cls(part, schema, audit, _content(files), _stamp(files))

    @property
    def name(self) -> str:
        return f"{RECEIPTS}/{'.'.join(self)}.json"

    def vouches_for(self, files: list[FileInfo]) -> bool:
        return self.is_stamped_for(files) or self.content == _content(files)

    def is_stamped_for(self, files: list[FileInfo]) -> bool:
        return self.stamp == _stamp(files)


class SizeReceipt(NamedTuple):
    """Format 1's."""

    part: str
    schema: str
    part_size: str
    rejected_size: str

    @property
    def name(self) -> str:
        return f"{RECEIPTS}/{'.'.join(self)}.json"

    def vouches_for(self, files: list[FileInfo]) -> bool:
        return [str(file.size) for file in files] == [size for size in self[2:] if size != "0"]


def parse_receipt(name: str) -> Receipt | SizeReceipt | None:
    if not (match := _RECEIPT.fullmatch(name)):
        return None
    marks = match[2].split(".")[1:]
    return Receipt(match[1], *marks) if len(marks) == 4 else SizeReceipt(match[1], *marks)


@dataclass(frozen=True)
class Listing:
    files: dict[str, FileInfo]

    @cached_property
    def parts(self) -> set[str]:
        """Those of which there is any file, in view or aside."""
        return {match[1] for name in self.files if (match := _PART_FILE.fullmatch(name))}

    @cached_property
    def receipts(self) -> dict[str, list[Receipt | SizeReceipt]]:
        by_part = defaultdict(list)
        for receipt in filter(None, map(parse_receipt, self.files)):
            by_part[receipt.part].append(receipt)
        return dict(by_part)

    @property
    def state(self) -> str:
        """Changes whenever the folder does."""
        return fingerprint(sorted(self.files.values()))

    def part_files(self, part: str) -> list[FileInfo]:
        """The part, then its rejected rows if it has any; in view or aside. None without the part."""
        own, rejected = (self.files.get(name) or self.files.get(aside(name)) for name in files_of(part))
        return [own, *filter(None, [rejected])] if own else []

    def finished(self, parts: Iterable[str]) -> dict[str, str]:
        """Each with its receipt's name. A part that no receipt fits is damaged; one without any may yet be whole."""
        found = {}
        for part in parts:
            if files := self.part_files(part):
                receipts = self.receipts.get(part, [])
                binding = [receipt for receipt in receipts if isinstance(receipt, Receipt)]
                in_order = sorted(binding, key=lambda receipt: not receipt.is_stamped_for(files)) or receipts
                if (fitting := next((each for each in in_order if each.vouches_for(files)), None)) or not receipts:
                    found[part] = fitting.name if fitting else ""
        return found

    def is_untouched(self, part: str, receipt_name: str) -> bool:
        """Since that receipt, and in view."""
        receipt = parse_receipt(receipt_name)
        is_in_place = all(not name.startswith(ASIDE) for name in self.names_of([part]))
        return isinstance(receipt, Receipt) and is_in_place and receipt.is_stamped_for(self.part_files(part))

    def is_in_view(self, part: str) -> bool:
        return any(name in self.files for name in files_of(part))

    def names_of(self, parts: Iterable[str]) -> list[str]:
        """Their files that exist, in view or aside."""
        names = (place for part in parts for name in files_of(part) for place in (name, aside(name)))
        return [name for name in names if name in self.files]

    def foreign(self, has_record: bool) -> list[str]:
        """What pairscore did not write. Where nothing is surely its own, even familiar names count."""
        names = [name for name in self.files if not _TEMPORARY.fullmatch(name) and not name.endswith(_LITTER)]
        others = [
            name
            for name in names
            if name != CLAIM and not any(kind.fullmatch(name) for kind in (_PART_FILE, _RECEIPT, _PER_RUN))
        ]
        fixed = (SUCCESS, MANIFEST, REPORT, LABEL_ISSUES) if has_record or len(others) < len(names) else ()
        return [name for name in others if name not in fixed]

    def litter(self, run: str) -> list[str]:
        """What other runs left behind that is neither a part nor a receipt."""
        return [
            name for name in self.files if (_PER_RUN.fullmatch(name) or _TEMPORARY.fullmatch(name)) and run not in name
        ]


@dataclass(frozen=True)
class Folder:
    root: str

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def list(self, below: str = "", first_step: str = "*") -> Listing:
        files = storage.at(self.root).walk(self.path(below).rstrip("/"), first_step)
        return Listing({file.path[len(self.root) + 1 :]: file for file in files})

    def stat(self, name: str) -> FileInfo | None:
        return storage.at(self.root).stat(self.path(name))

    def read(self, name: str) -> bytes:
        return storage.read(self.path(name))

    def write(self, name: str, content: bytes) -> None:
        storage.write(self.path(name), content)

    def delete(self, *names: str) -> None:
        storage.in_parallel(storage.at(self.root).delete, map(self.path, names))

    def move(self, targets: dict[str, str]) -> None:
        storage.in_parallel(lambda move: storage.at(self.root).move(*map(self.path, move)), targets.items())


def _content(files: list[FileInfo]) -> str:
    return "".join(storage.at(file.path).checksum(file) for file in files)


def _stamp(files: list[FileInfo]) -> str:
    return fingerprint([file.version for file in files])[:12]
