"""Signatures that users have stored. The first release gave these, and they never change."""

import pytest

from tests.support.logs import bracket, fatal, fault, finding_of, queue_abort

KERNELS = {
    "gather": "gather:e9da0bd78f29",
    "_Z6gatherPfPKiPKfi": "gather:0f32f625babb",
    "gather(float*, int const*, float const*, int)": "gather:0f32f625babb",
    "_Z6gatherPfPKiPKfi.kd": "gather:0f32f625babb",
    "_ZN4vllm15rms_norm_kernelIN3c108BFloat16EEEvPT_PKS3_S6_fii": (
        "vllm_rms_norm_kernel:0e95d8656458"
    ),
    "_ZN4vllm25paged_attention_v1_kernel"
    "IttLi128ELi16ELi128ELNS_18Fp8KVCacheDataTypeE0ELb0EEEvPT_PKS2_": (
        "vllm_paged_attention_v1_kernel:bc0fd3fd0bbb"
    ),
    "_ZN2at6native29vectorized_elementwise_kernel"
    "ILi4ENS0_11FillFunctorIfEESt5arrayIPcLm1EEEEviT0_T1_": (
        "at_native_vectorized_elementwise_kernel:629c95420fe2"
    ),
    "_ZN2at6native12_GLOBAL__N_121indexSelectLargeIndexIN3c104HalfEljLi2ELi2ELin2ELb1EEEvT_": (
        "at_native_indexSelectLargeIndex:711bc7bf33c9"
    ),
    "_ZN2at6native13reduce_kernelIZNS0_3sumEvEUlffE_EEvT_": "at_native_reduce_kernel:81f526597eaf",
    "_ZN2at6native6kernelIZZNS0_3absERNS_4IterEENKUlvE0_clEvEUlfE_EEviT_": (
        "at_native_kernel:6d6036ac6ab2"
    ),
    "_ZN7ck_tile6kentryILi256ELi2ENS_4GemmIDF16_DF16bEEJNS2_5KargsEEEEvDpT2_": (
        "ck_tile_kentry:70e4aa901121"
    ),
    "_ZN5aiter5quantIDv4_fDhEEvPT_PU3AS1T0_": "aiter_quant:3345f23d5022",
    "_Z21ncclDevKernel_GenericP11ncclDevCommmP8ncclWork": "ncclDevKernel_Generic:eec3cd3625bc",
    "_ZL9mul_mat_qIL9ggml_type12ELi64ELb0EEvPKcPfi": "mul_mat_q:29dd68244285",
    "Cijk_Ailk_Bljk_BBS_BH_MT128x128x32_MI16x16x1_SN_SK3_WG32_8_1": (
        "Cijk_Ailk_Bljk_BBS_BH_MT128x128x32_MI16x16x1_SN:00717c0b5dab"
    ),
    "triton_poi_fused_add_0": "triton_poi_fused_add_0:c5921c48fed2",
}
MESSAGES = {
    fault(): "v1:illegal_memory_access",
    queue_abort("EXCEPTION"): "v1:replay_aborted:EXCEPTION",
    "k.hip:5: void k(): Device-side assertion `i < n' failed.": "v1:device_assert:k.hip_5",
    "Out of memory: Killed process 7 (python)": "v1:replay_oom:host",
    "torch.OutOfMemoryError: HIP out of memory.": "v1:replay_oom",
    fatal("1 (invalid argument)"): "v1:replay_fatal_api:1:hipModuleLaunchKernel",
    "Segmentation fault": "v1:replay_crashed:11",
    "[HRR] Version mismatch: file=3 reader=4": "v1:version_mismatch:3:4",
    "ImportError: libamdhip64.so.7: cannot open shared object file": (
        "v1:library_mismatch:libamdhip64.so.7"
    ),
    "==1==ERROR: AddressSanitizer: heap-use-after-free on address 0x1": (
        "v1:host_sanitizer:AddressSanitizer_heap-use-after-free"
    ),
    "rocBLAS error: Cannot read /TensileLibrary.dat: for GPU arch : gfx1151": (
        "v1:arch_mismatch:gfx1151"
    ),
}


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_kernels_signature_survives_a_new_demangler(kernel):
    signature = finding_of([bracket(kernel)])["signature"]

    assert signature == f"v1:illegal_memory_access:{KERNELS[kernel]}"


@pytest.mark.parametrize("line", MESSAGES)
def test_a_signature_with_no_kernel_survives_new_wording(line):
    assert finding_of([line])["signature"] == MESSAGES[line]
