"""Tells a pack from a log by its first bytes."""

import contextlib
import io
import os
import sys
from enum import Enum, auto
from pathlib import Path
from typing import IO

from triage.errors import TriageError
from triage.workflows.packed.names import PACK_NAME

_TAR_MAGIC = slice(257, 265)
_OTHER_FORMATS = {b"7z\xbc\xaf\x27\x1c": "7z", b"Rar!\x1a\x07": "RAR"}


class PackFormat(Enum):
    TAR = auto()
    ZIP = auto()


def format_of(path: Path) -> PackFormat | None:
    """None for all else. A pipe is not opened, since what is read from it would be lost."""
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return _format_of(file, str(path))
    return None


def split_at_pack(path: Path) -> tuple[Path, str] | None:
    """Part `PACK/NAME` into the file and the name in it, which is empty for the whole pack."""
    file = next((each for each in (path, *path.parents) if os.path.lexists(each)), None)
    return (file, "/".join(path.relative_to(file).parts)) if file and format_of(file) else None


def log_beside_pack(pack: Path) -> Path | None:
    """`X.log`, which `capture` wrote beside the folder that became `X.tar.gz`."""
    log = Path(PACK_NAME.sub(".log", str(pack)))
    return log if log != pack and os.path.isfile(log) else None


def files_behind(path: str | Path) -> list[Path]:
    """The files that are read for a pack, or for a name in one."""
    # Refusing a format is for whoever opens it, and a traced program's arguments are its own.
    with contextlib.suppress(TriageError):
        if found := split_at_pack(Path(path)):
            return list(filter(None, (found[0], log_beside_pack(found[0]))))
    return []


def refuse_piped_pack() -> None:
    stream, head = sys.stdin.buffer, b""
    with contextlib.suppress(OSError):
        head = stream.peek() if isinstance(stream, io.BufferedReader) else b""
    if _format_of(io.BytesIO(head), "Standard input"):
        raise TriageError("Standard input is a tar or zip file. Save it, and give its path.")


def _format_of(file: IO[bytes], name: str) -> PackFormat | None:
    from triage.logs.unpacking import UnreadableRest, iter_blocks

    start, head = file.read(8), b""
    if start.startswith((b"PK\3\4", b"PK\5\6")):
        return PackFormat.ZIP
    for magic, other in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise TriageError(f"{name} is a {other} file. Unpack it, or pack it as tar or zip.")
    file.seek(0)
    with contextlib.suppress(UnreadableRest):
        for block in iter_blocks(file):
            if len(head := head + block) >= _TAR_MAGIC.stop:
                break
    is_empty_tar = head.startswith(bytes(_TAR_MAGIC.stop)) and PACK_NAME.search(name)
    is_tar = is_empty_tar or head[_TAR_MAGIC].startswith((b"ustar\0", b"ustar  \0"))
    return PackFormat.TAR if is_tar else None
