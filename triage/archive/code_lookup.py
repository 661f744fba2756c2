"""Finds a kernel's code among the files of an archive."""

from collections.abc import Sequence
from pathlib import Path

from triage.archive.code_objects import read_code_file
from triage.archive.files import Store
from triage.model.archive import CodeLookup, KernelCode
from triage.wording.problems import BlindSpot

_MAX_FILES = 64
_MAX_BYTES = 1 << 30


def code_paths(store: Store, digests: Sequence[str]) -> list[Path]:
    """List the files that exist, in the order given, up to what can be read in a few seconds."""
    paths, room = [], _MAX_BYTES
    for path in filter(None, map(store.code_path, dict.fromkeys(digests))):
        paths.append(path)
        room -= path.lstat().st_size
        if room < 0 or len(paths) == _MAX_FILES:
            break
    return paths


def look_up_code(
    store: Store, names: Sequence[str], own: list[str], loaded: list[str]
) -> CodeLookup:
    """Find kernels in `own`, the code that their launches name, and then in all other code."""
    lacking, unread = set(names), None
    found: list[KernelCode] = []
    for path in code_paths(store, [*own, *loaded, *store.code_object_digests()]):
        if not lacking and path.stem not in own:
            break
        code = read_code_file(store.folder, path, names if path.stem in own else lacking)
        found += [kernel for kernel in code.kernels if kernel not in found]
        lacking -= {kernel.kernel_name for kernel in code.kernels}
        if code.unreadable:
            unread = unread or BlindSpot.CODE_UNREADABLE(name=path.name, reason=code.unreadable)
    found.sort(key=lambda kernel: names.index(kernel.kernel_name))
    return CodeLookup(tuple(found), unread if lacking else None)
