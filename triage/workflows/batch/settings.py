"""All that a replay's result depends on, apart from its archive."""

import os
from collections.abc import Mapping
from pathlib import Path

from playback_wrapper.engines import find_image_id
from playback_wrapper.native import rocm_root
from triage.workflows.options import ReplayMode, ReplayOptions
from triage.workflows.output import replay_inputs
from triage.workflows.replay.preparation import effective_mode

_PREFIXES = ("HRR_", "HIP_", "HSA_", "ROCM_", "ROCR_", "AMD_", "CLR_", "GPU_", "DEBUG_", "LD_")
_OF_NO_EFFECT = ("HRR_TRIAGE_", "_VISIBLE_DEVICES", "_DEVICE_ORDINAL")
"""A scheduler grants other GPUs each time."""
_RUNTIME = ("libamdhip64.so*", "libhsa-runtime64.so*")


def describe_replays(options: ReplayOptions, environ: Mapping[str, str]) -> str:
    """Text that changes with the options, the variables, playback, its runtime and its image."""
    variables = sorted(
        (name, value)
        for name, value in environ.items()
        if name.startswith(_PREFIXES) and not any(part in name for part in _OF_NO_EFFECT)
    )
    programs = [Path(os.path.realpath(path)) for path in replay_inputs(options)]
    folders = [rocm_root(environ) / "lib", *(path.parent.parent / "lib" for path in programs)]
    folders += map(Path, filter(None, environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)))
    libraries = sorted(path for each in folders for name in _RUNTIME for path in each.glob(name))
    files = [(str(path), state) for path in (*programs, *libraries) if (state := file_state(path))]
    return ascii((options.as_words(), options.gpu, variables, files, _image_id(options, environ)))


def file_state(path: str | Path) -> list[int]:
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns]


def _image_id(options: ReplayOptions, environ: Mapping[str, str]) -> bytes:
    """A tag such as `nightly` names another image each day."""
    engine = effective_mode(options, environ)
    if options.image and engine in (ReplayMode.DOCKER, ReplayMode.PODMAN):
        return find_image_id(str(engine), options.image, environ).encode()
    return b""
