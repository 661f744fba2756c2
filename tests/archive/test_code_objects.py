import struct
import subprocess
import zlib

import pytest
import zstandard

from tests.support.builder import Builder
from tests.support.commands import ROOT, program
from tests.support.logs import bracket, finding_of
from triage.archive.code_objects import parse_code

REVERSE = "_Z7reversePfi"
BOTH = ("--offload-arch=gfx942", "--offload-arch=gfx1100")
SAMPLE = (ROOT / "fixtures/kernels-gfx942.hsaco").read_bytes()


def build(tmp_path, *flags):
    command = [
        program("clang-19", "clang-20", "clang-22"),
        "-x",
        "hip",
        "-nogpulib",
        "-nogpuinc",
        "-O2",
    ]
    source = ROOT / "fixtures/kernels.hip"
    subprocess.run(
        [*command, "--cuda-device-only", *flags, source, "-o", tmp_path / "out"], check=True
    )
    return (tmp_path / "out").read_bytes()


def compressed(version, method, packed, size):
    sizes = {
        1: struct.pack("<I", size),
        2: struct.pack("<II", 0, size),
        3: struct.pack("<QQ", 0, size),
    }
    return b"CCOB" + struct.pack("<HH", version, method) + sizes[version] + bytes(8) + packed


@pytest.mark.parametrize(
    ("flags", "wavefronts"),
    [
        (("--offload-arch=gfx1100", "--no-gpu-bundle-output"), {"gfx1100": 32}),
        (("--offload-arch=gfx942:xnack-", "--no-gpu-bundle-output"), {"gfx942:xnack-": 64}),
        (BOTH, {"gfx942": 64, "gfx1100": 32}),
        ((*BOTH, "--offload-compress"), {"gfx942": 64, "gfx1100": 32}),
    ],
)
def test_what_clang_builds_is_read(tmp_path, flags, wavefronts):
    code = parse_code(build(tmp_path, *flags), {REVERSE})

    assert sorted(code.targets) == sorted(wavefronts)
    assert {kernel.target: kernel.wavefront_size for kernel in code.kernels} == wavefronts
    for kernel in code.kernels:
        assert (kernel.lds_bytes, kernel.max_workgroup_size) == (512, 128)
        assert kernel.scratch_bytes >= 256
        assert kernel.vgprs > 0
        layout = [(a.offset, a.size, a.kind) for a in kernel.arguments]
        assert layout == [(0, 8, "global_buffer"), (8, 4, "by_value")]


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize(("method", "pack"), [(0, zlib.compress), (1, zstandard.compress)])
def test_every_compressed_header_is_read(version, method, pack):
    assert parse_code(compressed(version, method, pack(SAMPLE), len(SAMPLE)), set()).targets == [
        "gfx942"
    ]


def test_a_bundle_that_claims_too_much_is_refused():
    assert "limit" in parse_code(compressed(3, 1, b"", 1 << 31), set()).unreadable


def test_a_bundle_is_inflated_no_further_than_it_claims():
    bomb = compressed(2, 1, zstandard.compress(bytes(200) + SAMPLE), 100)

    assert "neither" in parse_code(bomb, set()).unreadable


@pytest.mark.parametrize(("block", "kinds"), [(128, []), (256, ["workgroup_too_large"])])
@pytest.mark.parametrize("in_fat_binary", [False, True])
def test_the_named_kernel_shows_its_code_and_its_workgroup_limit(
    tmp_path, block, kinds, in_fat_binary
):
    calls = Builder()
    if in_fat_binary:
        calls.fat_binary(SAMPLE)
    calls.launch(REVERSE, block=block, code=(0, 0) if in_fat_binary else calls.module(SAMPLE))
    calls.launch("other")

    finding = finding_of(original=[bracket("reverse(float*, int)")], archive=calls.write(tmp_path))

    assert [(code["kernel_name"], code["target"]) for code in finding["kernel_code"]] == [
        (REVERSE, "gfx942")
    ]
    assert [problem["kind"] for problem in finding["problems"]] == kinds
