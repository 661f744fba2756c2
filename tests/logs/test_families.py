"""One line, or a few, of each family of messages."""

import io

import pytest

from tests.support.logs import (
    ADDRESS,
    PREFIXES,
    bracket,
    fatal,
    fault,
    finding_of,
    notes_of,
    queue_abort,
)
from triage.analysis.verdict.precedence import decide
from triage.logs.patterns import PATTERNS
from triage.logs.patterns.pattern import Found
from triage.logs.scanner import scan
from triage.regex import linear
from triage.wording.notes import Note

DRIVER = "[ 12.5] amdgpu 0000:03:00.0: amdgpu: "
FAMILIES = {
    "illegal_memory_access": [
        "Illegal address in HIP queue copy_from_device (shade_surface)",
        "ACC: a.c:1 CRAY_ACC_ERROR - hipStreamSynchronize returned hipErrorIllegalAddress",
        fault(reason="Execute access to a page marked NX"),
        fault(reason="Host access only"),
        "Memory access fault by GPU node-1 on address 0x4000. Reason: Page not present",
        "[GPU Memory Error] Addr: 0x7000 Reason: Page not present or supervisor privilege.",
        "OFFLOAD ERROR: memory access fault by GPU 1 (agent 0x5) at virtual address "
        "0x7000. Reasons: Unknown (0)",
        "AMDGPU fatal error 1: Received error in queue 0x7f: HSA_STATUS_ERROR_MEMORY_FAULT: Agent",
        "Queue error - HSA_STATUS_ERROR_MEMORY_FAULT",
        "Memory access fault at GPU Node: 1",
        "[host: n1, GPU index: 0, faulting addr: 0x7000, kernel: k]",
        ":0:rocdevice.cpp :2180: 1 us: Device::callbackQueue aborting with status: 0x29",
        "Queue at 0x7f00 inactivated due to async "
        "error:\n\tHSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION: The",
        "System event (HSA_AMD_GPU_MEMORY_FAULT_EVENT: page not present)\nFaulting page: 0x7000",
        "RuntimeError: HIP error: hipErrorIllegalAddress",
        "NCCL WARN Cuda failure 'an illegal memory access was encountered'",
        "!!! Exception during processing !!! HIP error: an illegal memory access was encountered",
        "x.py:3: UserWarning: HIP warning: an illegal memory access was encountered (Triggered",
        "RuntimeError: Triton Error [HIP]:  Code: 700, Messsage: an illegal memory "
        "access was encountered",
        "Illegal address in hipStreamSynchronize(hip_stream_) (queue.cpp:178)",
        "XlaRuntimeError: INTERNAL: Failed to complete all kernels: hipError_t(700)",
        "error: 'an illegal memory access was encountered'(700) at main.cpp:12",
        DRIVER + "GPU fault detected: 146 0x0c80440c",
        DRIVER + "VM fault (0x0c, vmid 8, pasid 32769) at page 1052, read from 'TC1'",
        "[HRR] hipStreamSynchronize error 700 (an illegal memory access was encountered)",
    ],
    "read_only_page_fault": [
        "System event (HSA_AMD_GPU_MEMORY_FAULT_EVENT: write access to a read-only page)",
        f"{bracket('k')}\n{fault(reason='Write access to a read-only page')}",
    ],
    "hang": [
        "TimeoutError: RPC call to execute_model timed out.",
        "amdgpu: MES(0) failed to respond to msg=SUSPEND",
        "amdgpu: MES might be in unrecoverable state, issue a GPU reset",
        "amdgpu: The cp might be in an unrecoverable state due to an unsuccessful queues "
        "preemption",
        "amdgpu: HIQ MQD's queue_doorbell_id0 is not 0, Queue preemption time out",
        "amdgpu: ring gfx_0.0.0 timeout, but soft recovered",
        "amdgpu: device lost from bus!",
        fault(reason="Generic hang recovery"),
        "RuntimeError: HIP error: the launch timed out and was terminated",
        DRIVER + "MES failed to respond to msg=REMOVE_QUEUE",
        DRIVER + "MES failed to response msg=3",
        DRIVER + "ring comp_1.0.0 timeout, signaled seq=5, emitted seq=7",
        "[2025-09-09 02:30:21 TP2] Watchdog timeout "
        "(self.watchdog_timeout=300)\nReceived sigquit\nKilled",
        "Scheduler watchdog timeout (self.watchdog_timeout=300, self.soft=False)",
        "Timeout (0:25:00)!",
        "3/9 Test #3: gemm ....***Timeout 1500.02 sec",
        "slurmstepd: error: *** JOB 12 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO "
        "TIME LIMIT ***",
        "[HRR][WATCHDOG] GPU sync did not complete within 500 ms at: end-of-pass device "
        "synchronize",
    ],
    "replay_aborted": [
        "### HCC STATUS_CHECK Error: HSA_STATUS_ERROR_EXCEPTION (0x1016) at file:a.cpp",
        "OFFLOAD ERROR: execution interrupted by hardware trap instruction",
        *(
            queue_abort(s)
            for s in ("INVALID_ALLOCATION", "INVALID_PACKET_FORMAT", "OUT_OF_REGISTERS")
        ),
        "1 us: 7: [tid:0x7f] Device::callbackQueue aborting with error : "
        "HSA_STATUS_ERROR: A generic error",
        "Device::callbackQueue aborting with status: 0x100f",
        "wave_3: pc=0x10 (stopped, reason: ILLEGAL_INSTRUCTION)",
    ],
    "device_assert": [
        "RuntimeError: HIP error: device-side assert triggered",
        "ERROR: GPU Kernel Exception:\nBoundsError: Out-of-bounds array access",
    ],
    "replay_oom": [
        "ValueError: No available memory for the cache blocks.",
        "llama_model_load: error loading model: unable to allocate ROCm0 buffer",
        "RuntimeError: CUDA error: HIPBLAS_STATUS_ALLOC_FAILED when calling "
        "`hipblasCreate(handle)`",
        "OutOfMemoryError: Out of memory allocating 8,000 bytes (allocated so far: 0 bytes).",
        "OOM when allocating tensor with shape[8] and type float on /device:GPU:0",
        "hip.cpp:140: allocate_gpu: Gpu allocation failed: out of memory",
        "Out of memory in hipMalloc(&p, n) (device_impl.cpp:1)",
        "System is out of GPU and shared host memory",
        "[AdaptiveCpp Error] from a.cpp:4 @ allocate(): hipMalloc() failed (error code = HIP:2)",
        "amdgpu: SVM mapping failed, exceeds resident system memory limit",
        "n1:8:8 [0] a.cc:1 NCCL WARN Cuda failure 'out of memory'\nNCCL error: unhandled "
        "cuda error",
        "torch.cuda.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB",
        "XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes.",
        "allocating 9 MiB on device 0: cudaMalloc failed: out of memory\nllama: failed "
        "to load model",
        "System is out of GPU memory",
        "torch.OutOfMemoryError: Allocation on device",
        "Kokkos ERROR: HIP memory space failed to allocate 4 GiB",
        "DistBackendError: NCCL error in: x.cpp:1, unhandled cuda error\nCuda failure "
        "'out of memory'",
        "Memory cgroup out of memory: Killed process 7 (python) total-vm:1kB",
        "vllm.service: Failed with result 'oom-kill'.",
        "slurmstepd: error: Detected 1 oom_kill event in StepId=4.0.",
        "      Reason:       OOMKilled",
        "Hip error: 'out of memory'(2) at hipblaslt.cpp:135",
    ],
    "replay_fatal_api": [
        "hipIpcGetMemHandle -> 1 (invalid argument)",
        "RuntimeError: FIND was unable to find an engine to execute this computation",
        "rocm_ipc_md.c:79   UCX  ERROR Failed to create ipc for 0x7f9030c18000/8000",
        "Call to hsa_executable_load_code_object returned HSA_STATUS_ERROR_INVALID_CODE_OBJECT",
        "Name:'MIGraphXExecutionProvider_K' Status Message: Failed to call function",
        "Check failed: status == miopenStatusSuccess (7 vs. 0)  miopenStatusUnknownError",
        "      miopenStatusInternalError",
        "MIOpen Error: /src/conv.cpp:831: Convolution cannot be executed\nTraceback (most recent",
        "n1:8:8 [0] a.cc:1 NCCL WARN Cuda failure 'invalid argument'\nNCCL INFO p2p.cc:7 -> 1",
        "llama runner process has terminated: error:invalid argument current device: 0",
        "RuntimeError: CUDA error: invalid device pointer",
        "RuntimeError: CUDA driver error: invalid argument",
        "what(): capturing stream has unjoined work",
        "RuntimeError: CUDA error: HIPBLAS_STATUS_INTERNAL_ERROR when calling `hipblasSgemm(a)`",
        "RuntimeError: hipblaslt error: HIPBLAS_STATUS_NOT_SUPPORTED when calling `f()`",
        "RuntimeError: rocblas error: rocblas_status_invalid_size when calling `f()`",
        "RuntimeError: hipsolver error: HIPSOLVER_STATUS_INTERNAL_ERROR, when calling `f()`",
        "RuntimeError: cuFFT error: HIPFFT_PARSE_ERROR",
        "ROCm error: CUBLAS_STATUS_INTERNAL_ERROR",
        "DistBackendError: NCCL error in: a.cpp:1, unhandled system error (run with "
        "NCCL_DEBUG=INFO",
        "RuntimeError: NCCL error: invalid usage (run with NCCL_DEBUG=WARN for details)",
        "NCCL error: remote process exited or there was a network error",
        "n1: Test NCCL failure common.cu:9 'internal error - please report this issue'",
        "n1: Test CUDA failure common.cu:9 'invalid device ordinal'",
        "/src/ggml/src/ggml-cuda/ggml-cuda.cu:109: ROCm error",
        "omptarget fatal error 1: failure of target construct while offloading is mandatory",
        "ACC: a.c:1 CRAY_ACC_ERROR - Variable not found in present table",
        "RuntimeError: HIP error: invalid configuration argument",
        "RuntimeError: HIP error: a text that no table has",
        "Hip error: 'another such text'(906) at blas.cpp:1\nAborted (core dumped)",
        "error: 'invalid kernel file'(218) at main.cpp:7",
        "RuntimeError: miopenStatusUnknownError",
        "RuntimeError: NCCL error: unhandled cuda error",
        "RuntimeError: Triton Error [HIP]:  Code: 1, Messsage: invalid argument",
        "terminate called\n  what():  HIP error: too many resources requested for launch",
        "[HRR] Kernel 'k' not found in any loaded module\n" + fatal("500 (named symbol not found)"),
        "[HRR] hipDeviceSynchronize error 719 (unspecified launch failure)",
    ],
    "arch_mismatch": [
        "HIP binary kernel for this graphics card compute capability (11.0) not found.",
        "Library.dat: No such file or directory for GPU arch : gfx1201",
        "rocBLAS error: Cannot read /x/TensileLibrary.dat: Illegal seek for GPU arch : gfx90a\n"
        " List of available TensileLibrary Files : ",
        "Incompatible: Processor mismatch [Image: gfx90a] : [Env: gfx906]\n"
        "Libomptarget fatal error 1: failure of target construct",
        "RuntimeError: Attempting to use hipBLASLt on a unsupported architecture!",
        "RuntimeError: CUDA error: HIPBLAS_STATUS_ARCH_MISMATCH when calling `f()`",
        "Possible gpu arch mismatch: device:gfx90a, image:gfx908\nLibomptarget fatal "
        "error 1: failure",
        "No images found compatible with the installed hardware.\nomptarget fatal error 1: failure",
        (
            r"rocBLAS error: Cannot read C:\My Files\TensileLibrary.dat: No such file for GPU "
            r"arch : gfx1"
        ),
        "hipErrorNoBinaryForGpu: no binary for current devices!",
        "CUDA error 98 at ggml-cuda.cu:6246: invalid device function",
        '"hipErrorNoBinaryForGpu: Unable to find code object for all current devices!"\nAborted',
        "fattn.cuh:7: ERROR: HIP kernel flash has no device code compatible with HIP arch 1300.\n"
        + queue_abort("EXCEPTION"),
        "rocBLAS error: Cannot read /x/TensileLibrary.dat: No such file or directory",
        "[HRR] Failed to load code object ab12: 209 (no kernel image is available for execution)\n"
        "[HRR] Fatal: failed to pre-load code object ab12 — aborting",
    ],
    "library_mismatch": [
        "  what():  /src/hipoc_program.cpp:304: Code object build failed. Source: a.cpp",
        "hiprtcCompileProgram(): HIPRTC_ERROR_COMPILATION",
        "ImportError: libamdhip64.so: cannot enable executable stack as shared object requires",
        "FileNotFoundError: Could not find module 'D:\\a\\b.dll' (or one of its dependencies).",
        "MIOpen Error: a.cpp:286: Code object build failed. Source: a.cl",
        "MIOpen(HIP): Error [BuildHip] HIPRTC status = X (6)\nRuntimeError: "
        "miopenStatusUnknownError",
        "NVRTCError: HIPRTC_ERROR_COMPILATION (6)",
        "XlaRuntimeError: INTERNAL: bitcode module not found at ./opencl.bc",
        "rocBLAS error: Could not initialize Tensile library",
        "rocBLAS error: Could not initialize Tensile host:",
        "ImportError: DLL load failed while importing _C: The specified module could not be found.",
        'OSError: [WinError 126] Not found. Error loading "C:\\t\\lib\\c10_hip.dll" or one of its',
        "llama runner process has terminated: exit status 0xc0000135",
        "app: /lib/libamdhip64.so: version `hip_6.0' not found (required by app)",
        "ImportError: /x/libtorch_hip.so: undefined symbol: ncclCommSplit",
        "OSError: libMIOpen.so.1: cannot open shared object file: No such file or directory",
        ":1:comgrctx.cpp :50: 1 us: Failed to load COMGR library.",
        "rocBLAS error: Cannot read /x/TensileLibrary.dat: Illegal seek for GPU arch : gfx90a\n"
        " List of available TensileLibrary Files : \nAborted",
    ],
    "no_device": [
        ":3:hip_device_runtime.cpp :653: 1 us: hipGetDeviceCount: Returned hipErrorNoDevice :",
        "RuntimeError: Found no NVIDIA driver on your system.",
        "RuntimeError: Unknown backend rocm.",
        "hsa_init Failed, possibly no supported GPU devices",
        "amdgpu 0000:03:00.0: amdgpu: Fatal error during GPU init",
        'docker: Error: adding custom device "/dev/kfd": no such file or directory.',
        'level=ERROR msg="amdgpu devices detected but permission problems block access"',
        "RuntimeError: Torch is not able to use GPU; add --skip-torch-cuda-test",
        "UserWarning: HIP initialization: Unexpected error from hipGetDeviceCount(). Did you run",
        "\x1b[31mROCk module is NOT loaded, possibly no GPU devices\x1b[0m",
        "Unable to open /dev/kfd read-write: Permission denied",
        "rocBLAS error: Could not initialize Tensile host: No devices found",
        "E rocm_driver.cc:1] failed call to hipInit: HIP_ERROR_InvalidDevice",
        "hsa api call failure at: /src/rocminfo.cc:1\nCall returned "
        "HSA_STATUS_ERROR_OUT_OF_RESOURCES",
        "[HRR] HIP error 100 (no ROCm-capable device is detected) at hrr_playback.cpp:12",
        "[HRR] [replay] FATAL: GPU error after sync: 700 (an illegal memory access was "
        "encountered)",
    ],
    "hardware_error": [
        fault(reason="SRAM ECC failure"),
        "HW Exception by GPU node-3 (Agent handle: 0x1) reason :ECC",
        "RuntimeError: HIP error: uncorrectable ECC error encountered",
        DRIVER + "2 new uncorrectable hardware errors detected in umc block",
    ],
    "host_sanitizer": ["SUMMARY: AddressSanitizer: heap-buffer-overflow a.cc:3 in main"],
    "replay_crashed": [
        "app: a.cpp:72: void rocr::AMD::Free(): Assertion `status == 0' failed.",
        "Process 17 (rocminfo) of user 1000 dumped core.",
        "(Exit code: 18446744072635812000). Unknown error.",
        "-1073741819 (0xC0000005, Access Violation)",
        "Exception Code: 0xC0000005",
        "Process finished with exit code -1073741819 (0xC0000005)",
        "exited with code 3221226505",
        "OSError: exception: access violation reading 0x0000000000000010",
        "Windows fatal exception: stack overflow",
        "[n1:812] Signal: Aborted (6)",
        "=   EXIT STRING: Segmentation fault (signal 11)",
        "[n1:8:0:8] Caught signal 11 (Segmentation fault: address not mapped to object at "
        "address 0x8)",
        "[812] signal 11 (1): Segmentation fault in main",
        "llama runner process has terminated: signal: segmentation fault",
        "a.service: Main process exited, code=dumped, status=11/SEGV",
        "Bus error",
        "SIGSEGV: segmentation violation",
        "Windows fatal exception: access violation",
        "Killed",
        "./go.sh: line 4:  812 Killed                  python train.py",
        "Fatal Python error: Segmentation fault",
        "*** SIGABRT received at time=1 on cpu 3 ***",
        "srun: error: n1: task 3: Aborted",
        "E0902 api.py:874] failed (exitcode: -11) local_rank: 0",
        "[ 9.1] python[812]: segfault at 0 ip 0000 sp 0000 error 4 in libamdhip64.so",
    ],
    "archive_damaged": [
        "[HRR] Bad magic 0x1 (expected 0x52524845)",
        "[HRR] events.bin too short (missing file header)",
        "[HRR] Truncated event payload (expected 80 bytes)",
        "[HRR] H2D blob ab12 not found\n" + fatal("1 (invalid argument)", "hipMemcpy"),
    ],
    "nan_inf_divergence": [
        (
            "[HRR] hipMemcpyDtoH D2H validate FAIL: 64 bytes, first diff at byte 3 (got 0x01 "
            "expected 0x02)"
        ),
        "[HRR] DtoH D2H FAIL seq=4 (exact): 8 bytes, 1/8 bytes differ, first@0 (got 0x01 exp 0x02)",
    ],
    "unknown": [
        "hipMemAdvise failed: invalid argument\nstep 1\nstep 2\nstep 3",
        'level=WARN msg="amdgpu is not supported"\nlevel=INFO msg="amdgpu is supported"',
        "Ignoring visible gpu device (device: 0, a) with AMDGPU version\nCreated device /gpu",
        "ImportError: DLL load failed while importing a\nCannot import b module for custom nodes",
        "Could not load bitsandbytes native library\nOSError: a: cannot open shared object file",
        "INFO:jax:Unable to initialize backend 'rocm': no such attribute",
        "error: expected rocblas_status_invalid_size",
        "n1:8:8 [0] a.cc:1 NCCL WARN Cuda failure 'invalid argument'\nInit COMPLETE",
        "MIOpen(HIP): Error [BuildOcl] comgr status = ERROR (1)\nepoch 1",
        "[AdaptiveCpp Warning] from a.cpp:4 @ f(): No devices (error code = HIP:100)",
        "RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemm(a)`",
        "last error: rocblas_status_success",
        "UserWarning: Attempting to use hipBLASLt on an unsupported architecture! Overriding",
        "Windows fatal exception: code 0x8001010d",
        "Windows fatal exception: code 0xc0000139\n1 passed",
        "amdgpu: GPU reset(1) failed",
        (
            "Memory critical error by agent node-0 (Agent handle: 0x1) on address 0x7000. "
            "Reason: Memory in use."
        ),
        "GPU core dump failed\nFailed to create GPU coredump: File exists",
        "VGPU(0x1) hang analysis:\n\tDispatch Header = 0xb02",
        "Compile with `TORCH_USE_HIP_DSA` to enable device-side assertions.",
        ":3:hip_memory.cpp :1: 1 us: hipMalloc: Returned hipErrorOutOfMemory :",
        "E rocm_driver.cc:700] failed to allocate 7.36G (79 bytes) from device: "
        "HIP_ERROR_OutOfMemory",
        "cudaMalloc failed: out of memory\nusing a smaller buffer",
        "OutOfResources: out of resource: shared memory, Required: 9, Hardware limit: 6",
        "server_args=ServerArgs(watchdog_timeout=300)",
        '    raise RuntimeError("No HIP GPUs are available")',
        '    if "HIP error: out of memory" in str(error):',
        "+ grep 'Memory access fault by GPU' run.log",
        "warning: libnuma.so: cannot open shared object file: No such file or directory",
        "rocblaslt error: Could not load /x/TensileLibrary_lazy_gfx90a.dat",
        DRIVER + "0 uncorrectable hardware errors detected in gfx block",
        DRIVER + "3 correctable hardware errors detected in umc block",
        "UBSAN: array-index-out-of-bounds in /drivers/gpu/drm/amd/x.c:1:2\nCall Trace:",
        "==7==ERROR: LeakSanitizer: detected memory leaks\nSUMMARY: AddressSanitizer: 8 "
        "byte(s) leaked",
        "wave_1: pc=0x10 (stopped, reason: DEBUG_TRAP)\nDisassembly for function healthy:",
        "test_gemm PASSED\nloss = nan\nAssertionError: Tensor-likes are not close!",
        "Aborted request 42.\nJob status: Aborted\nregistered handler for SIGSEGV, SIGABRT",
        '"OOMKilled": false,',
        "MIOpen Error: x.cpp:1: Failed to launch kernel: invalid configuration argument",
        "error: 'invalid argument' is not a known option",
        "RuntimeError: CUDA error: an illegal memory access was encountered\nSearch for "
        "`cudaErrorIllegalAddress' in",
        "tests/test_errors.py::test_error[hipErrorIllegalAddress] PASSED [ 50%]",
        "PASSED tests/test_a.py::test_returned_error_is[x-hipErrorLaunchFailure]",
        "[ RUN      ] Errors.Fatal/hipErrorIllegalAddress",
        "1/4 Test #3: Unit_error hipErrorOutOfMemory ....   Passed",
        "3f2a9c1 Report an error on hipErrorIllegalAddress",
        "HEAD is now at 3f2a9c1 Treat HIP error: out of memory as fatal",
        "[main 3f2a9c1] Return an error for hipErrorInvalidValue",
        "    Fix error handling of hipErrorIllegalAddress (#12)",
        "[ROCm] Fix: an illegal memory access was encountered in gather",
        "a.hip:3:10: error: use of undeclared identifier 'hipErrorInvalidValue'",
        "   12 |     if (error == hipErrorIllegalAddress) {",
        "[HRR] Version mismatch in /a/regions/pytorch.hrrr: file=2 reader=1",
        "[HRR] Truncated event payload (expected 80 bytes) at tail",
        "[HRR] hipMalloc: returned 2 (out of memory) at replay, which is what it "
        "returned at capture — fine",
        f'[HRR launch] seq=1 kernel=1 name="{fault()}"',
    ],
}


@pytest.mark.parametrize(
    ("fault_class", "log"), [(name, log) for name, logs in FAMILIES.items() for log in logs]
)
def test_message_gives_its_class(fault_class, log):
    assert finding_of(f"starting\n{log}\n")["fault_class"] == fault_class


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_prefix_does_not_change_the_class_of_any_message(prefix):
    def class_with_prefix(log):
        text = "".join(f"{prefix}{line}\n" for line in log.splitlines())
        return decide([scan(io.BytesIO(text.encode()), "log")]).fault_class

    changed = [
        log for name, logs in FAMILIES.items() for log in logs if class_with_prefix(log) != name
    ]

    assert changed == []


@pytest.mark.parametrize(
    "level", ["WARNING 03-05 22:09:18 [core.py:11] ", "[12:00:01 warn] ", "##[warning]"]
)
def test_a_warning_level_in_the_prefix_says_that_the_program_went_on(level):
    assert finding_of(f"{level}HIP error: out of memory")["fault_class"] == "unknown"


@pytest.mark.parametrize(
    "path",
    ["/home/skipper/a.cpp", "/ci/skipped/a.cpp", "retry.cpp", "my-fallback/a.cpp", "warn_a.c"],
)
def test_a_word_in_a_path_does_not_say_that_the_program_went_on(path):
    assert finding_of(f"HIP error: out of memory at {path}:12")["fault_class"] == "replay_oom"


@pytest.mark.parametrize(
    ("log", "address"),
    [
        (fault(f"{ADDRESS}(may not be exact address)"), ADDRESS),
        (fault("00007F3000200000"), ADDRESS),
        (fault("0x7f30...000"), None),
        (fault().partition(ADDRESS)[0] + "0x7f", None),
        (fault().partition(ADDRESS)[0] + "0x7f3000", None),
        (fault().partition(ADDRESS)[0] + ADDRESS, ADDRESS),
        (bracket("k").partition(ADDRESS)[0] + "0x7f30", None),
        (bracket("k", "0x0"), "0x0"),
        (queue_abort("MEMORY_APERTURE_VIOLATION"), None),
        (f"{DRIVER}  in page starting at address 0x00007f3000200000 from client 10", ADDRESS),
        ("==1==ERROR: AddressSanitizer: heap-use-after-free on address 0x602000 at pc 0x1", None),
    ],
)
def test_only_a_whole_gpu_address_is_the_fault_address(log, address):
    assert finding_of(log)["fault_address"] == address


@pytest.mark.parametrize(
    "logger", ["INFO profiler.py:12 ", "DEBUG - ", "INFO 03-05 22:09:18 [core.py:11] "]
)
def test_a_loggers_routine_line_names_no_kernel_and_no_crash(logger):
    assert finding_of([f"{logger}Kernel Name: healthy", fault()])["kernel_name"] is None
    assert finding_of(f"{logger}SIGSEGV")["fault_class"] == "unknown"


def test_runtime_ubsan_reports_are_noted_once_for_each_site_with_their_library():
    site = (
        "/src/hsa-runtime/core/runtime/amd_cpu_agent.cpp:160:27: runtime error: call to function f"
    )
    library = "(/opt/rocm/lib/libhsa-runtime64.so.1+0x4f76a8): note: f defined here"
    other = "/src/hsa-runtime/core/runtime/hsa.cpp:1077:30: runtime error: load of value 40961"

    finding = finding_of([site, library, other, site, library, other, fault()])

    assert (finding["fault_class"], finding["kernel_name"]) == ("illegal_memory_access", None)
    assert notes_of(finding)[Note.UBSAN_IN_ROCM] == [
        {"where": "amd_cpu_agent.cpp:160 in /opt/rocm/lib/libhsa-runtime64.so.1"},
        {"where": "hsa.cpp:1077 in libhsa-runtime64"},
    ]


@pytest.mark.parametrize(
    ("site", "is_the_runtimes"), [("amd_gpu_agent.cpp", True), ("/app/runtime.cpp", False)]
)
def test_a_ubsan_site_with_no_folder_is_the_runtimes_by_its_file_name(site, is_the_runtimes):
    finding = finding_of(f"{site}:12:3: runtime error: load of value 40961")

    assert (Note.UBSAN_IN_ROCM in notes_of(finding)) == is_the_runtimes


def test_a_root_info_table_lists_the_processes():
    table = "  PID  Parent PID   Complete   Events  Blobs  Path\n  ---  ---\n"
    finding = finding_of(info=table + "  7  0  yes  412  6  ./pid-7\n  9  7  NO  0  0  ./pid-9\n")

    rows = [(row["process"], row["complete"], row["events"]) for row in finding["processes"]]
    assert rows == [("pid-7", True, 412), ("pid-9", False, 0)]


@pytest.mark.parametrize(
    "pattern", [p for p in PATTERNS if callable(p.says)], ids=lambda p: p.all_keywords[0]
)
def test_each_group_of_a_pattern_has_a_place_in_its_observation(pattern):
    groups = dict.fromkeys(linear(pattern.expression).groupindex, "1")

    said = pattern.says(Found(groups, iter([])))

    assert said is None or "{" not in str(said.note)


def test_an_openmp_runtimes_last_launches_are_suspects():
    history = ["Display last 2 kernels launched:", "Kernel 0: 'second'", "Kernel 1: 'first'"]

    finding = finding_of([*history, fault()])

    assert [suspect["kernel_name"] for suspect in finding["suspects"]] == ["second", "first"]


def test_a_librarys_status_leads_the_abort_line_that_came_before_it():
    finding = finding_of(
        ["ggml-cuda.cu:106: ROCm error", "ROCm error: CUBLAS_STATUS_INTERNAL_ERROR"]
    )

    assert finding["fault_reason"] == "CUBLAS_STATUS_INTERNAL_ERROR"
