"""Kernel names: whole, cut off, and by family."""

import pytest

from tests.support.commands import triage
from tests.support.logs import (
    TIMED_OUT,
    bracket,
    fault,
    finding_of,
    info_text,
    launched,
    suspects_of,
)
from triage.wording.reasons import WhySuspected

GEMM = "Cijk_Ailk_Bljk_MT128x128x32_SK3"


@pytest.mark.parametrize("logs", [[[fault()]], [[TIMED_OUT]], []])
def test_a_name_that_info_cut_off_is_never_the_kernel(logs):
    finding = finding_of(*logs, info=info_text("Cijk_Ailk_Bljk_MT128x128x12..."))

    assert (finding["kernel_name"], finding["archive_kernel_names"]) == (None, [])


def test_the_last_traced_launch_is_an_inferred_suspect():
    finding = finding_of([launched(3, GEMM), launched(9, "last", 2), fault()])

    assert (finding["kernel_name"], suspects_of(finding)) == (None, ["last"])
    assert finding["suspects"][0]["reason"] == str(WhySuspected.LAST_TRACED())


@pytest.mark.parametrize(
    "name", ["f[abi:cxx11](int)", "void f<float [4]>(int)", "f(int) [clone .kd]"]
)
def test_a_name_keeps_its_brackets(name):
    assert finding_of([bracket(name) + ":54:01, 26.24s/it]"])["kernel_name"] == name


def test_a_long_name_stays_whole_in_markdown():
    name = f"void at::native::kernel<{'at::native::Functor, ' * 30}int>(int)"

    assert (
        name in triage("analyze", "-", "--format", "markdown", input=bracket(name).encode()).stdout
    )


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("_ZN4vllm15rms_norm_kernelIfEEvPT_", "vllm"),
        ("_ZN2at6native4fillEv", "pytorch_kernel"),
        ("void at::native::fill<int>(int)", "pytorch_kernel"),
        (GEMM, "hipblaslt_gemm/MT128x128x32/streamk"),
        ("_ZN5aiter3addEv", "aiter"),
        ("_ZN7ck_tile6kentryEv", "composable_kernel"),
        ("_Z21ncclDevKernel_Genericv", "rccl"),
        ("__amd_rocclr_copyBuffer", "runtime_copy"),
        ("_Z6gatherv", "other"),
    ],
)
def test_family(name, family):
    assert finding_of([bracket(name)])["kernel_family"] == family
