"""Where results go: private, whole or not at all, and never inside an archive."""

import contextlib
import os
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TextIO

from triage.archive.discovery import capture_root, find_processes
from triage.archive.files import is_inside
from triage.errors import TriageError, reason_of


def refuse_inside(target: Path, archives: Iterable[Path], option: str) -> None:
    for archive in archives:
        root = capture_root(find_processes(archive)[0])
        if is_inside(root, target):
            raise TriageError(
                f"{target} is inside the archive {root}, which is never written to. "
                f"Give {option} a path outside it."
            )


def refuse_overwriting(target: Path, inputs: Iterable[str | Path]) -> None:
    for source in inputs:
        if os.path.isfile(target) and os.path.isfile(source) and os.path.samefile(target, source):
            raise TriageError(f"{target} is one of the inputs. Give -o another path.")


def work_directory(named: Path | None, archive: Path, environ: Mapping[str, str]) -> Path:
    if named:
        refuse_inside(named, [archive], "--workdir")
        return make_private_folder(named)
    root = capture_root(find_processes(archive)[0])
    parent = Path(environ.get("TMPDIR") or tempfile.gettempdir())
    if is_inside(root, parent) or not os.access(parent, os.W_OK):
        parent = Path("/tmp")
    default = parent / f"hrr-triage-{os.getuid() if hasattr(os, 'getuid') else 'user'}"
    refuse_inside(default, [archive], "--workdir")
    with contextlib.suppress(OSError):
        default.mkdir(mode=0o700, exist_ok=True)
        if _is_ours(default):
            default.chmod(0o700)
            return default.absolute()
    try:
        # Anyone can claim a predictable name in a shared folder.
        return Path(tempfile.mkdtemp(prefix="hrr-triage-", dir=parent)).absolute()
    except OSError as error:
        raise _cannot_make(parent, error) from error


def make_private_folder(folder: Path) -> Path:
    """Make a folder that only the user can enter. One that exists is left as it is."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise _cannot_make(folder, error) from error
    return folder.absolute()


def stamp() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.getpid()}"


def write_text(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[TextIO]:
    """Open a file that appears under its name, with mode 0600, only once it is whole."""
    try:
        if path.exists() and not path.is_file():
            with path.open("w", encoding="utf-8") as device:
                yield device
            return
        target = Path(os.path.realpath(path))
        descriptor, partial = tempfile.mkstemp(dir=target.parent, prefix=".", suffix=".partial")
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                yield file
            os.replace(partial, target)
        finally:
            Path(partial).unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise cannot_write(path, error) from error


def _is_ours(folder: Path) -> bool:
    status = folder.lstat()
    is_owner = not hasattr(os, "getuid") or status.st_uid == os.getuid()
    return stat.S_ISDIR(status.st_mode) and is_owner and os.access(folder, os.W_OK)


def cannot_write(what: object, error: OSError, option: str = "") -> TriageError:
    fix = f"Choose {option or 'a path'} in a writable folder with room on its disk."
    return TriageError(f"Cannot write {what}: {reason_of(error)}. {fix}")


def _cannot_make(folder: Path, error: OSError) -> TriageError:
    return TriageError(f"Cannot make the folder {folder}: {reason_of(error)}. Choose another path.")
