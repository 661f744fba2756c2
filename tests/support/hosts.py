"""Mock GPU hosts: a sysfs tree, or only an SMI tool."""

import json
import subprocess
from pathlib import Path

from tests.support.commands import lacking, path_with, write_program

GIB = 1 << 30


def lay_out(tree, folder):
    """`tree` has `dirs`, `files` and `links`. Returns the root that holds it as `sys`."""
    for name in tree.get("dirs", ()):
        Path(folder, "sys", name).mkdir(parents=True, exist_ok=True)
    for name, content in {**tree["files"], **tree.get("links", {})}.items():
        path = Path(folder, "sys", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content) if name in tree["files"] else path.symlink_to(content)
    return Path(folder)


def sysfs(*gpus):
    """A CPU node, then a node for each (PCI bus, GiB used, gfx_target_version)."""
    nodes = "class/kfd/kfd/topology/nodes"
    files = {f"{nodes}/0/gpu_id": "0", f"{nodes}/0/properties": "cpu_cores_count 8"}
    for node, (bus, used, target) in enumerate(gpus, 1):
        known = {
            "drm_render_minor": 127 + node,
            "location_id": bus << 8,
            "unique_id": 0xAB00 + node,
        }
        known["gfx_target_version"] = target
        files[f"{nodes}/{node}/gpu_id"] = str(1000 + node)
        files[f"{nodes}/{node}/properties"] = "".join(f"{k} {v}\n" for k, v in known.items())
        device = f"class/drm/renderD{127 + node}/device"
        files[f"{device}/mem_info_vram_total"] = str(192 * GIB)
        if used is not None:
            files[f"{device}/mem_info_vram_used"] = str(used * GIB)
    return {"files": files}


def over_sysfs(root):
    """A command prefix that shows the mock as /sys, in a private mount namespace."""
    script = 'mount --bind "$0" /sys && mount -t tmpfs none /dev/shm && exec "$@"'
    for unshare in (("unshare", "-m"), ("unshare", "-Urm")):
        prefix = (*unshare, "sh", "-c", script, str(root / "sys"))
        try:
            if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0:
                return prefix
        except FileNotFoundError:
            break
    return lacking("a mount namespace")


def smi_host(folder, *gpus):
    """Variables for a host whose rocm-smi lists each (GiB free, architecture), in node order."""
    cards = {
        f"card{index}": {
            "PCI Bus": f"0000:{index + 1:02X}:00.0",
            "Node ID": str(index + 1),
            "GFX Version": architecture,
            "VRAM Total Memory (B)": str(192 * GIB),
            "VRAM Total Used Memory (B)": str(int((192 - free) * GIB)),
        }
        for index, (free, architecture) in enumerate(gpus)
    }
    write_program(folder / "smi/rocm-smi", f"echo '{json.dumps(cards)}'")
    return {"PATH": path_with(folder / "smi")}
