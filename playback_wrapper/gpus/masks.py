"""Device masks, as the runtime reads them. The first bad entry discards itself and the rest."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from playback_wrapper.gpus.gpu import Gpu

ROCR = "ROCR_VISIBLE_DEVICES"
HIP = "HIP_VISIBLE_DEVICES"
CUDA = "CUDA_VISIBLE_DEVICES"
MASKS = (ROCR, HIP, CUDA, "GPU_DEVICE_ORDINAL")


def after_rocr_mask(gpus: list[Gpu], environ: Mapping[str, str]) -> list[Gpu]:
    """What the HIP layer sees, with the ordinals that its mask counts."""
    if ROCR in environ:
        gpus = _filtered_by_rocr(gpus, environ[ROCR])
    return [replace(gpu, ordinal=ordinal) for ordinal, gpu in enumerate(gpus)]


def after_hip_mask(gpus: list[Gpu], mask: str | None) -> list[Gpu]:
    """What a program sees. This follows Device::init in CLR's rocdevice.cpp."""
    if mask is None:
        return gpus
    chosen: list[Gpu] = []
    for entry in mask.split(","):
        if entry.startswith("GPU-"):
            matches = [gpu for gpu in gpus if (gpu.uuid or "GPU-XX").startswith(entry)]
        else:
            matches = [gpu for index, gpu in enumerate(gpus) if entry == str(index)]
        if not matches:
            break
        if matches[0] not in chosen:
            chosen.append(matches[0])
    return chosen


def hip_mask(environ: Mapping[str, str]) -> str | None:
    return environ.get(HIP, environ.get(CUDA))


def is_repeated_by_scheduler(environ: Mapping[str, str]) -> bool:
    """Whether both layers have one mask, as Slurm sets them. Stacked, they hide what it granted."""
    return HIP not in environ and ROCR in environ and environ.get(CUDA) == environ[ROCR]


def describe_masks(environ: Mapping[str, str]) -> str:
    return " ".join(f"{name}={environ[name]}" for name in (ROCR, HIP, CUDA) if name in environ)


def _filtered_by_rocr(gpus: list[Gpu], mask: str) -> list[Gpu]:
    """Apply ROCr's mask. This follows RvdFilter in ROCr's amd_filter_device.cpp."""
    chosen: list[Gpu] = []
    for entry in map(str.strip, mask.lower().removesuffix(",").split(",")[: len(gpus)]):
        if not entry:
            # ROCr throws at an empty entry, and then does not start at all.
            return []
        if re.fullmatch(r"gpu-.+", entry):
            matches = [gpu for gpu in gpus if (gpu.uuid or "").lower().startswith(entry)]
        else:
            matches = [gpu for index, gpu in enumerate(gpus) if index == _c_integer(entry)]
        if len(matches) != 1 or any(matches[0] is gpu for gpu in chosen):
            break
        chosen.append(matches[0])
    return chosen


def _c_integer(text: str) -> int | None:
    """The number as strtol reads it in base 0: with a sign, and in hex or octal too."""
    bases = {16: r"0x[0-9a-f]+", 8: r"0[0-7]*", 10: r"[1-9][0-9]{0,8}"}
    return next((int(text, b) for b in bases if re.fullmatch(f"[+-]?{bases[b]}", text)), None)
