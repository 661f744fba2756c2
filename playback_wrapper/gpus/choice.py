"""Takes the emptiest GPUs that no other run holds."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from playback_wrapper.gpus.gpu import Gpu


class Selection(Struct, frozen=True):
    gpus: list[Gpu] = []
    visible_devices: str | None = None
    """For HIP_VISIBLE_DEVICES. None leaves the inherited masks to decide."""
    rocr_mask: str | None = None
    """The inherited mask that `visible_devices` counts within."""
    shared: list[Gpu] = []
    """Those of the GPUs that another run holds."""


def by_room(gpus: list[Gpu]) -> list[Gpu]:
    """Sort the GPUs, emptiest first. APUs come last: their pool is host memory, and looks vast."""
    return sorted(gpus, key=lambda g: (g.is_apu, g.free_bytes is None, -(g.free_bytes or 0)))


@contextlib.contextmanager
def lease(candidates: list[Gpu], count: int, environ: Mapping[str, str]) -> Iterator[Selection]:
    """Hold the first `count` candidates that are free, or share some if too few are.

    The locks are advisory and belong to this process, so a crash releases them.
    """
    with contextlib.ExitStack() as locks:
        held: list[Gpu] = []
        for gpu in candidates:
            if len(held) < count and _try_lock(gpu, environ, locks):
                held.append(gpu)
        shared = [gpu for gpu in candidates if gpu not in held][: count - len(held)]
        chosen = [gpu for gpu in candidates if gpu in held or gpu in shared]
        mask = ",".join(str(gpu.ordinal) for gpu in chosen) or None
        yield Selection(chosen, mask, environ.get("ROCR_VISIBLE_DEVICES"), shared)


def is_leased(gpu: Gpu, environ: Mapping[str, str]) -> bool:
    with contextlib.ExitStack() as locks:
        return not _try_lock(gpu, environ, locks)


def _try_lock(gpu: Gpu, environ: Mapping[str, str], locks: contextlib.ExitStack) -> bool:
    import fcntl

    # Not under TMPDIR: every user of the host has to arrive at the same file.
    folder = Path(environ.get("HRR_TRIAGE_LOCK_DIR") or "/tmp")
    name = f"{gpu.pci}-{gpu.node}" if gpu.pci else f"index-{gpu.smi_index}"
    try:
        descriptor = _open_shared(folder / f"hrr-triage-gpu-{name}.lock")
    except OSError:
        # A lock that cannot be made must not keep a GPU from being used.
        return True
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        os.close(descriptor)
        return not isinstance(error, BlockingIOError)
    locks.callback(os.close, descriptor)
    return True


def _open_shared(path: Path) -> int:
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, flags)
    os.fchmod(descriptor, 0o444)
    return descriptor
