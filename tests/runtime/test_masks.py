"""Our reading of the device masks, against the GPUs that the real runtime then lists."""

import shutil
import subprocess
import sys

import pytest

from playback_wrapper.gpus.inventory import take_inventory
from playback_wrapper.gpus.masks import CUDA, HIP, ROCR
from tests.support.commands import ROOT, environment
from tests.support.null_host import PCI, RUNTIME

NO_DEVICE = 100
LIST_GPUS = f"""
from tests.support.stand_in.hip_device import HipDevice, HipError
try:
    print(*HipDevice().pci_addresses())
except HipError as error:
    assert str(error).startswith("{NO_DEVICE} "), error
"""
NUMBERS = ["3,1", "0x3", "0X2,1", "0x", "03", "010", "08", "0b1", "+1", "-0", "-1", "1_0", "2,1x,3"]
LISTS = ["", " ", " 1 ,\t2", "1 2", "1,", "1, ", ",1", "1,,2", "1,9,,2", "3,2,1,0,,", "1,1,2"]
UUIDS = [
    *("GPU-00778888aaaa9999", "GPU-778888aaaa9999", "GPU-00778888aaaa99990", "GPU-3333CCCC"),
    *("gpu-3333", " GPU-5", "GPU-", "GPU-XX", "1,GPU-3,2"),
]


def assert_agreement(host, masks):
    """Returns the PCI addresses of the GPUs that both leave, in order."""
    listing = subprocess.run(
        [*host.prefix, sys.executable, "-S", "-c", LIST_GPUS],
        env=environment(LD_LIBRARY_PATH=RUNTIME / "lib", **masks),
        cwd=ROOT,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    ours = take_inventory({"PATH": "", "ROCM_PATH": str(RUNTIME), **masks}, host.root)
    assert [gpu.pci for gpu in ours.allowed] == listing.stdout.split()
    return tuple(listing.stdout.split())


@pytest.fixture
def own_root(host, tmp_path):
    """The host's device nodes and sysfs, as a copy that a test may change."""
    host.root = shutil.copytree(host.root, tmp_path / "root", symlinks=True)
    return host.root


def test_with_no_mask_the_gpus_come_in_node_order(host):
    assert assert_agreement(host, {}) == PCI


@pytest.mark.parametrize("mask", [*NUMBERS, *LISTS, *UUIDS])
@pytest.mark.parametrize("variable", [ROCR, HIP])
def test_one_mask(host, variable, mask):
    assert_agreement(host, {variable: mask})


@pytest.mark.parametrize(
    "masks",
    [
        {CUDA: "2,GPU-1,2,01,3"},
        {CUDA: ""},
        {CUDA: "1", HIP: "2"},
        {CUDA: "1", HIP: ""},
        {ROCR: "0x3,1", HIP: "1,0"},
        {ROCR: "3,1", CUDA: "1"},
        {ROCR: "3,1", HIP: "GPU-3333,GPU-1111,0"},
        {ROCR: "1", HIP: "1"},
        {"GPU_DEVICE_ORDINAL": "1"},
    ],
    ids=str,
)
def test_masks_together(host, masks):
    assert_agreement(host, masks)


@pytest.mark.parametrize("mask", ["GPU-1111", "GPU-1111b", "GPU-XX", "GPU-0000"])
@pytest.mark.parametrize("variable", [ROCR, HIP])
def test_uuids_that_begin_alike_or_are_missing(host, own_root, variable, mask):
    for node, old, new in ((3, 0x3333CCCC4444DDDD, 0x1111BBBB00000000), (4, 0x5555EEEE6666FFFF, 0)):
        path = own_root / f"sys/class/kfd/kfd/topology/nodes/{node}/properties"
        path.write_text(path.read_text().replace(f"unique_id {old}", f"unique_id {new}"))

    assert_agreement(host, {variable: mask})


def test_a_gpu_whose_render_node_is_withheld_takes_no_number(host, own_root):
    (own_root / "dev/dri/renderD129").unlink()

    assert assert_agreement(host, {ROCR: "1,2"}) == PCI[2:]
