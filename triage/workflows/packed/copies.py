"""A pack's copy in the work directory. It stays, and gains the parts that later commands need."""

import contextlib
import os
import re
import shutil
from collections.abc import Collection
from enum import StrEnum
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING

from msgspec import Struct

from triage.archive.bundles import CODE_MAGICS
from triage.archive.discovery import EVENTS_FILE, capture_root
from triage.archive.files import LEFT_PACKED
from triage.errors import TriageError, reason_of
from triage.model.serialization import from_json, to_json
from triage.wording import clipped, size_in_words
from triage.workflows.options import Progress
from triage.workflows.output import make_private_folder, write_text
from triage.workflows.packed.homes import locked
from triage.workflows.packed.names import LOG_NAME, OF_A_PROCESS, PACK_NAME

if TYPE_CHECKING:
    from triage.workflows.packed.members import Member

_INDEX = ".index.json"
_ROOM_TO_LEAVE = 64 << 20
_STORED = re.compile(r"(?:^|/)(?:blobs/[^/]+/[^/]+\.blob|code_objects/[^/]+\.hsaco)$")
# macOS packs a file's attributes as another file of nearly its name.
_ATTRIBUTES = re.compile(r"(?:^|/)(?:__MACOSX/|\._[^/]*$)")


class Part(StrEnum):
    RECORDS = "records"
    CODE = "code"
    DATA = "data"
    LOGS = "logs"
    PACKS = "packs"
    OTHER = "other"


class Wanted(Struct, frozen=True):
    parts: Collection[Part]
    named: str = "."
    """A member to have whatever it is, or the folder outside which no capture is wanted."""

    def includes(self, name: str, part: Part) -> bool:
        if part in (Part.LOGS, Part.PACKS, Part.OTHER):
            return part in self.parts or name == self.named
        return part in self.parts and self.covers(name)

    def covers(self, name: str) -> bool:
        """One rank is judged with an eye on the others, so all of its capture counts."""
        return self.named == "." or Path(name).is_relative_to(capture_root(Path(self.named)))


class Copy(Struct, frozen=True):
    folder: Path
    members: dict[str, tuple[Part, int]]
    """Each file of the pack with its size, whether or not it is unpacked."""

    def list_names(self, part: Part) -> list[str]:
        return sorted(name for name, (own, _) in self.members.items() if own is part)

    def list_captures(self) -> list[str]:
        """The names of the capture roots. `.` is the pack itself."""
        events = (Path(name) for name in self.list_names(Part.RECORDS))
        roots = (capture_root(path.parent) for path in events if path.name == EVENTS_FILE)
        return sorted({root.as_posix() for root in roots})

    def list_remnants(self) -> list[str]:
        """The names of the captures that have other files, and no events."""
        names = (Path(n) for n, (part, _) in self.members.items() if part is Part.RECORDS)
        folders = (folder for name in names for folder in name.parents if folder.suffix == ".hrr")
        roots = self.list_captures()
        return sorted(
            folder.as_posix()
            for folder in set(folders)
            if not any(Path(root).is_relative_to(folder) for root in roots)
        )

    def list_missing(self, wanted: Wanted) -> set[str]:
        """Look at each file, since whatever cleans /tmp takes them one by one."""
        return {
            name
            for name, (part, size) in self.members.items()
            if wanted.includes(name, part) and _size_of(self.folder / name) != size
        }

    @property
    def size(self) -> int:
        return sum(size for _, size in self.members.values())


def unpack(
    pack: Path, label: str, home: Path, wanted: Wanted, progress: Progress, bytes_so_far: int
) -> Copy:
    """Bring what is wanted onto the disk. `label` is the pack's absolute name for the user."""
    folder = home.joinpath(*Path(label).parts[1:])
    with locked(home):
        copy = _read_index(home)
        missing = copy.list_missing(wanted) if copy else None
        if copy and not missing:
            return copy
        fresh = Copy(folder, {})
        try:
            _extract(pack, fresh, label, wanted, missing, bytes_so_far, progress)
        except BaseException:
            # Another command may be reading an older copy, and none is reading this one.
            if copy is None:
                shutil.rmtree(folder, ignore_errors=True)
            raise
        _list_what_is_left(fresh, wanted)
        write_text(home / _INDEX, to_json(fresh))
    return fresh


def _extract(
    pack: Path,
    copy: Copy,
    label: str,
    wanted: Wanted,
    missing: set[str] | None,
    bytes_so_far: int,
    progress: Progress,
) -> None:
    # Its libraries take time to import, and a copy that is there needs none.
    from triage.workflows.packed.members import DAMAGE, MAX_BYTES, iter_files

    make_private_folder(copy.folder)
    try:
        for member in iter_files(pack, label, copy.folder, MAX_BYTES - bytes_so_far):
            if _ATTRIBUTES.search(member.name) or PurePosixPath(member.name).name == LEFT_PACKED:
                continue
            with member.open() as source:
                head = source.read(max(map(len, CODE_MAGICS)))
                part = _part_of(member.name, head)
                copy.members[member.name] = (part, member.size)
                is_missing = missing is None or member.name in missing
                if is_missing and wanted.includes(member.name, part):
                    _write(copy.folder, member, head, source, label)
            progress.update(f"Unpacking {pack.name}", len(copy.members), None)
    except DAMAGE as error:
        reason = reason_of(error) if isinstance(error, OSError) else str(error)
        raise TriageError(
            f"Cannot unpack {label}: {clipped(reason, 200)}. Copy it again, or unpack what can be "
            "read and give the folder."
        ) from error


def _part_of(name: str, head: bytes) -> Part:
    base = PurePosixPath(name).name
    if _STORED.search(name):
        # Fat binaries lie among the blobs.
        return Part.CODE if name.endswith(".hsaco") or head.startswith(CODE_MAGICS) else Part.DATA
    if OF_A_PROCESS.search(name):
        return Part.RECORDS
    if PACK_NAME.search(base):
        return Part.PACKS
    return Part.LOGS if LOG_NAME.search(base) else Part.OTHER


def _write(folder: Path, member: "Member", head: bytes, rest: IO[bytes], label: str) -> None:
    """Neither the owner nor the mode comes from the pack."""
    path = folder / member.name
    if member.size + _ROOM_TO_LEAVE > (free := shutil.disk_usage(folder).free):
        raise TriageError(
            f"{label} holds a file of {size_in_words(member.size)}, and the work directory has "
            f"only {size_in_words(free)} free. Set HRR_TRIAGE_WORKDIR to a folder with more room."
        )
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(head)
        shutil.copyfileobj(rest, file, 1 << 20)


def _list_what_is_left(copy: Copy, wanted: Wanted) -> None:
    """Tell the reader which files are not missing from the capture, but only from this copy."""
    left: dict[Path, list[str]] = {}
    for name in sorted(copy.list_missing(Wanted((Part.CODE, Part.DATA), wanted.named))):
        path = copy.folder / name
        left.setdefault(path.parents[2 if path.suffix == ".blob" else 1], []).append(path.name)
    for events in (
        copy.folder / name for name in filter(wanted.covers, copy.list_names(Part.RECORDS))
    ):
        if events.name == EVENTS_FILE and events.parent in left and events.exists():
            write_text(events.with_name(LEFT_PACKED), to_json(left[events.parent]))
        elif events.name == EVENTS_FILE:
            events.with_name(LEFT_PACKED).unlink(missing_ok=True)


def _read_index(home: Path) -> Copy | None:
    with contextlib.suppress(OSError, ValueError):
        return from_json((home / _INDEX).read_bytes(), Copy)
    return None


def _size_of(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except OSError:
        return None
