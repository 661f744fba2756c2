"""Device masks, as the runtime reads them. The first bad entry discards itself and the rest."""

import re
from collections.abc import Mapping
from dataclasses import replace

from playback_wrapper.gpus.gpu import Gpu

ROCR = "ROCR_VISIBLE_DEVICES"
HIP = "HIP_VISIBLE_DEVICES"
CUDA = "CUDA_VISIBLE_DEVICES"
MASKS = (ROCR, HIP, CUDA, "GPU_DEVICE_ORDINAL")


def after_rocr_mask(gpus: list[Gpu], environ: Mapping[str, str]) -> list[Gpu]:
    """What the HIP layer sees, with the ordinals that its mask counts."""
    if ROCR in environ:
        chosen: list[Gpu] = []
        for entry in (entry.strip().lower() for entry in environ[ROCR].split(",")):
            matches = _by_index(gpus, entry.lstrip("0") or entry[:1]) or _by_uuid(gpus, entry)
            if len(matches) != 1 or any(matches[0] is gpu for gpu in chosen):
                break
            chosen.append(matches[0])
        gpus = chosen
    return [replace(gpu, ordinal=ordinal) for ordinal, gpu in enumerate(gpus)]


def after_hip_mask(gpus: list[Gpu], mask: str | None) -> list[Gpu]:
    if mask is None:
        return gpus
    chosen: list[Gpu] = []
    for entry in mask.split(","):
        matches = _by_index(gpus, entry) or _by_uuid(gpus, entry.lower())
        if not matches:
            break
        if matches[0] not in chosen:
            chosen.append(matches[0])
    return chosen


def hip_mask(environ: Mapping[str, str]) -> str | None:
    return environ.get(HIP, environ.get(CUDA))


def is_repeated_by_scheduler(environ: Mapping[str, str]) -> bool:
    """Slurm gives both layers the host's numbers, which stack and hide the GPUs that it granted."""
    return HIP not in environ and ROCR in environ and environ.get(CUDA) == environ[ROCR]


def describe_masks(environ: Mapping[str, str]) -> str:
    return " ".join(f"{name}={environ[name]}" for name in (ROCR, HIP, CUDA) if name in environ)


def _by_index(gpus: list[Gpu], entry: str) -> list[Gpu]:
    return gpus[int(entry) : int(entry) + 1] if re.fullmatch(r"0|[1-9][0-9]{0,5}", entry) else []


def _by_uuid(gpus: list[Gpu], entry: str) -> list[Gpu]:
    if not re.fullmatch(r"gpu-[0-9a-f]+", entry):
        return []
    return [gpu for gpu in gpus if gpu.uuid and gpu.uuid.lower().startswith(entry)]
