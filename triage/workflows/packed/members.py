"""Walks the files of a pack, which someone else made, and refuses one that could do harm."""

import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any, NamedTuple, cast

from triage.errors import TriageError
from triage.logs.unpacking import BAD_COMPRESSION, decompressed
from triage.wording import clipped, size_in_words
from triage.workflows.packed.formats import PackFormat, format_of

MAX_BYTES = 256 << 30
MAX_MEMBERS = 1_000_000
DAMAGE = (
    *BAD_COMPRESSION,
    tarfile.TarError,
    zipfile.BadZipFile,
    ValueError,
    OverflowError,
    RuntimeError,
)
"""What reading a pack can raise. The last is zipfile's, for a password or a rare method."""

_LONGEST_READ = 16 << 20
_ONLY_FILES = "Pack it again with files only, as `tar --dereference --hard-dereference` does."
_BY_HAND = "If you trust it, unpack it yourself and give the folder."


class Member(NamedTuple):
    name: str
    """Relative, and with no `.` or `..` in it."""
    size: int
    open: Callable[[], Any]
    """It works until the next member is taken."""


def iter_files(pack: Path, label: str, target: Path, most_bytes: int) -> Iterator[Member]:
    """Yield the regular files in order, each checked for unpacking into `target`."""
    total = 0
    with open(pack, "rb") as file:
        walk = _iter_zip if format_of(pack) is PackFormat.ZIP else _iter_tar
        for count, (info, opener) in enumerate(walk(file), 1):
            name, total = _checked_name(info, label, target), total + info.size
            if count > MAX_MEMBERS:
                raise TriageError(f"{label} has over {MAX_MEMBERS:,} members. {_BY_HAND}")
            if total > most_bytes:
                limit = size_in_words(MAX_BYTES)
                raise TriageError(f"{label} unpacks to over the limit of {limit}. {_BY_HAND}")
            if info.isfile():
                yield Member(name, info.size, opener)


def _checked_name(info: tarfile.TarInfo, label: str, target: Path) -> str:
    path, shown = PurePosixPath(info.name), clipped(info.name, 200)
    if path.is_absolute() or ".." in path.parts or PureWindowsPath(info.name).is_absolute():
        raise TriageError(
            f"{label} is refused: the path {shown} leads out of it. Pack it again with paths "
            "that are relative, and have no `..`."
        )
    if not (info.isfile() or info.isdir()):
        kind = "a link" if info.issym() or info.islnk() else "a device or a pipe"
        raise TriageError(f"{label} is refused: {shown} in it is {kind}. {_ONLY_FILES}")
    if info.size < 0 or (info.isfile() and not path.parts):
        raise tarfile.ReadError("a member has no name or size")
    # Python has it from 3.11.4 on. It also sees a link that is already on the disk.
    if hasattr(tarfile, "data_filter"):
        tarfile.data_filter(info, str(target))
    return path.as_posix()


def _iter_zip(file: IO[bytes]) -> Iterator[tuple[tarfile.TarInfo, Callable[[], Any]]]:
    """Describe each member as tar does, so that one set of checks serves both."""
    kinds = {0: tarfile.REGTYPE, stat.S_IFREG: tarfile.REGTYPE, stat.S_IFLNK: tarfile.SYMTYPE}
    # `zip` gives the mode of a pipe to the ordinary file that it read from one.
    kinds[stat.S_IFIFO] = tarfile.REGTYPE
    with zipfile.ZipFile(file) as pack:
        for each in pack.infolist():
            # Windows PowerShell writes its own separator.
            info = tarfile.TarInfo(each.filename.replace("\\", "/"))
            kind = kinds.get(stat.S_IFMT(each.external_attr >> 16 & 0xFFFF), tarfile.CHRTYPE)
            info.type = tarfile.DIRTYPE if info.name.endswith("/") else kind
            info.size = each.file_size
            yield info, partial(pack.open, each)


def _iter_tar(file: IO[bytes]) -> Iterator[tuple[tarfile.TarInfo, Callable[[], Any]]]:
    head = file.read(tarfile.BLOCKSIZE)
    file.seek(0)
    stream = _WatchedStream(decompressed(head, file) or file)
    with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r:") as pack:
        while info := pack.next():
            yield info, partial(pack.extractfile, info)
    # tarfile takes a cut or garbled header for the end, and the ranks after it would be lost.
    if stream.last_read != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError("it is cut off or garbled")
    # A checksum comes last, after the padding.
    stream.read(_LONGEST_READ)


class _WatchedStream:
    """Keeps what tarfile read last, and stops it from taking a header of any size into memory."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.seek, self.tell = stream.seek, stream.tell
        self.last_read: bytes = b""

    def seekable(self) -> bool:
        return True

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _LONGEST_READ:
            raise tarfile.ReadError("a header is too large")
        self.last_read = bytes(self._stream.read(size))
        return self.last_read
