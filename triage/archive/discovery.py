"""Which folders of a capture hold a process."""

import os
import re
from pathlib import Path

from triage.archive.files import is_inside
from triage.errors import ArchiveError, reason_of

EVENTS_FILE = "events.bin"
MAX_PROCESSES = 4096
_PROCESS_NAME = re.compile(r"pid-([0-9]+)")


def find_processes(archive: str | os.PathLike[str]) -> list[Path]:
    """The process folders of a capture root, by pid; or the one folder that was named."""
    path = Path(os.path.realpath(archive))
    if Path(archive).name == EVENTS_FILE:
        path = Path(os.path.realpath(Path(archive).parent))
    if _holds_process(path):
        return [path]
    try:
        children = [child for child in path.iterdir() if _PROCESS_NAME.fullmatch(child.name)]
    except NotADirectoryError as error:
        raise ArchiveError(
            f"{archive} is a file, and an archive is a folder. Unpack it if it is packed; "
            "if it is a log, use `hrr-triage analyze --log`."
        ) from error
    except OSError as error:
        raise ArchiveError(
            f"Cannot open the archive {archive}: {reason_of(error)}. "
            "Check the path and its permissions."
        ) from error
    if len(children) > MAX_PROCESSES:
        raise ArchiveError(
            f"{archive} holds over {MAX_PROCESSES:,} processes. Pass one pid-N folder of it."
        )
    processes = [child for child in children if is_inside(path, child) and _holds_process(child)]
    if not processes:
        raise ArchiveError(
            f"{archive} holds no readable {EVENTS_FILE}, by itself or in a pid-N folder (links "
            "that lead out of it are not followed). Pass the folder that "
            "HIP_HRR_CAPTURE_OUTPUT named, or one pid-N folder of it."
        )
    return sorted(processes, key=lambda child: int(child.name[4:]))


def is_archive(path: Path) -> bool:
    try:
        return _holds_process(path) or any(map(_is_process, path.iterdir()))
    except OSError:
        return False


def choose_process(processes: list[Path], wanted: str) -> Path:
    """The process that the user named as `pid-N` or `N`."""
    for process in processes:
        if process.name in (wanted, f"pid-{wanted}"):
            return process
    names = ", ".join(process.name for process in processes[:20])
    raise ArchiveError(f"The archive has no process {wanted}. Choose one of: {names}.")


def capture_root(process: Path) -> Path:
    """All that counts as the archive, and must not be written to."""
    return process.parent if _PROCESS_NAME.fullmatch(process.name) else process


def has_siblings(process: Path) -> bool:
    root = capture_root(process)
    others = (path for path in root.glob("pid-*") if path != process) if root != process else ()
    return any(map(_is_process, others))


def log_beside(archive: Path) -> str | None:
    """The program's own output, where `capture` keeps it."""
    path = f"{capture_root(find_processes(archive)[0])}.log"
    return path if os.path.isfile(path) else None


def _is_process(path: Path) -> bool:
    return _PROCESS_NAME.fullmatch(path.name) is not None and _holds_process(path)


def _holds_process(path: Path) -> bool:
    return os.path.lexists(path / EVENTS_FILE)
