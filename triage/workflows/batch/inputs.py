"""Finds the archives and logs under some paths."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from triage.archive.discovery import capture_root, is_archive
from triage.errors import reason_of
from triage.model.results import InputError

_LOG_NAME = re.compile(
    r"(\.(log|txt|out|err|jsonl)|^dmesg[^.]*)(\.\d+)?(\.(gz|xz|bz2|zst))?$", re.IGNORECASE
)


class Input(Struct, frozen=True, order=True):
    path: str
    is_archive: bool


class Found(Struct):
    inputs: list[Input] = []
    errors: list[InputError] = []


def find_inputs(paths: Sequence[Path], skipped_folders: Sequence[Path]) -> Found:
    """Search the paths. A file that is named is a log, and links to folders are not followed."""
    found = Found()
    skipped = {os.path.realpath(folder) for folder in skipped_folders}
    for path in paths:
        if path.is_dir():
            _search(path.absolute(), skipped, found)
        elif path.is_file():
            found.inputs.append(Input(str(path.absolute()), is_archive=False))
        else:
            problem = "is not a file or a folder" if path.exists() else "does not exist"
            found.errors.append(InputError(str(path), f"{path} {problem}. Check the path."))
    unique = {os.path.realpath(item.path): item for item in sorted(found.inputs, reverse=True)}
    # An archive's own log, and a process of a root that is there too, would be counted twice.
    roots = {path: str(capture_root(Path(path))) for path in unique if unique[path].is_archive}
    repeats = {f"{root}.log" for root in roots.values()}
    repeats |= {path for path, root in roots.items() if root != path and root in unique}
    found.inputs = sorted(item for path, item in unique.items() if path not in repeats)
    return found


def _search(top: Path, skipped: set[str], found: Found) -> None:
    def note(error: OSError) -> None:
        found.errors.append(InputError(error.filename, f"Cannot list it: {reason_of(error)}."))

    for folder, subfolders, files in os.walk(top, onerror=note):
        if is_archive(Path(folder)) or folder.endswith(".hrr"):
            found.inputs.append(Input(folder, is_archive=True))
            subfolders.clear()
            continue
        visible = ((name, Path(folder, name)) for name in subfolders if not name.startswith("."))
        subfolders[:] = [name for name, path in visible if os.path.realpath(path) not in skipped]
        for path in (os.path.join(folder, name) for name in files if _LOG_NAME.search(name)):
            if os.path.isfile(path):
                found.inputs.append(Input(path, is_archive=False))
            else:
                found.errors.append(InputError(path, "It is a broken link, or not a regular file."))
