"""The GPUs in the order that the runtime numbers them, from the kernel's KFD topology."""

import errno
import os
from pathlib import Path

from playback_wrapper.gpus.gpu import Gpu

KFD = Path("/dev/kfd")


def read_topology(root: Path = Path("/")) -> list[Gpu]:
    try:
        folders = list((root / "sys/class/kfd/kfd/topology/nodes").iterdir())
    except OSError:
        return []
    numbered = sorted((int(path.name), path) for path in folders if path.name.isdecimal())
    gpus = [gpu for _, path in numbered if (gpu := _read_node(root, path))]
    # The runtime skips what a container or a cgroup withholds. If that is all of them, listing
    # them still says more than an empty host would.
    return [gpu for gpu in gpus if not _is_withheld(gpu)] or gpus


def _read_node(root: Path, folder: Path) -> Gpu | None:
    try:
        if not _read_number(folder / "gpu_id"):
            return None
        lines = (line.split() for line in (folder / "properties").read_text().splitlines())
    except OSError:
        return None
    known = {words[0]: int(words[1]) for words in lines if len(words) == 2 and words[1].isdecimal()}
    minor, place = known.get("drm_render_minor"), known.get("location_id")
    major, rest = divmod(known.get("gfx_target_version", 0), 10000)
    device = root / f"sys/class/drm/renderD{minor}/device"
    return Gpu(
        node=int(folder.name),
        pci=None if place is None else _pci_address(known.get("domain", 0), place),
        unique_id=known.get("unique_id") or None,
        architecture=f"gfx{major}{rest // 100:x}{rest % 100:x}" if major else None,
        render_node=root / f"dev/dri/renderD{minor}" if minor else None,
        vram_total=_read_number(device / "mem_info_vram_total"),
        vram_used=_read_number(device / "mem_info_vram_used"),
        gtt_total=_read_number(device / "mem_info_gtt_total"),
        gtt_used=_read_number(device / "mem_info_gtt_used"),
    )


def _pci_address(domain: int, location: int) -> str:
    return f"{domain:04x}:{location >> 8 & 0xFF:02x}:{location >> 3 & 0x1F:02x}.{location & 7}"


def _is_withheld(gpu: Gpu) -> bool:
    if gpu.render_node is None:
        return False
    try:
        os.close(os.open(gpu.render_node, os.O_RDWR))
    except OSError as error:
        # A missing group (EACCES) is no skip: it stops the runtime altogether.
        return error.errno in (errno.ENOENT, errno.EPERM)
    return False


def _read_number(path: Path) -> int | None:
    try:
        return int(path.read_text())
    except (OSError, ValueError):
        return None
