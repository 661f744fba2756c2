"""Messages of the ROCm runtime, its debug agent and the kernel driver."""

from triage.logs.patterns import gpu_reports
from triage.logs.patterns.pattern import Pattern, Printer
from triage.model.observations import (
    Context,
    DriverFault,
    FunctionAtFault,
    GpuReset,
    HardwareError,
    Packet,
    Trap,
)
from triage.model.verdicts import FaultClass
from triage.wording.notes import Note

FAULTS = (
    Pattern(
        Printer.ROCR,
        ("Memory access fault", "memory access fault by GPU"),
        r"(?:Memory|OFFLOAD ERROR: memory) access fault(?P<rest>(?: by.*| at GPU Node.*)?)$",
        gpu_reports.read_fault,
    ),
    # The rest of the line above, when a wrap or a progress bar broke its first words.
    Pattern(
        Printer.ROCR,
        "(Agent handle:",
        r"GPU node-(?P<rest>\d+ \(Agent handle: \w+\) on address.*)",
        gpu_reports.read_fault,
    ),
    Pattern(
        Printer.APPLICATION,
        "[GPU Memory Error]",
        r"\[GPU Memory Error\](?P<rest> Addr: .*)",
        gpu_reports.read_fault,
    ),
    Pattern(
        Printer.HIP,
        "Memory Fault Error",
        r"Memory Fault Error(?: \[(?P<rest>.*)|\s*$)",
        gpu_reports.read_bracket,
    ),
    # The bracket alone, as reports often quote it.
    Pattern(
        Printer.HIP,
        ", faulting addr: ",
        r"\[(?P<rest>[^\[]*GPU index: \d+, faulting addr: .*)",
        gpu_reports.read_bracket,
    ),
    Pattern(
        Printer.HIP,
        ("Callback: Queue", "callbackQueue", "borting with error"),
        r"(?:Callback: Queue (?P<queue>\w+)|callbackQueue)(?P<rest>.*)"
        r"|(?P<start_lost>[aA]borting with error ?: HSA_STATUS.*)",
        gpu_reports.read_queue_abort,
    ),
    Pattern(
        Printer.ROCR,
        ("inactivated due to async error", "Received error in queue"),
        r"(?:Queue at|error in queue) (?P<queue>\w+)(?: inactivated due to async error)?:"
        r"\s*(?P<rest>.*)",
        gpu_reports.read_queue_error,
    ),
    Pattern(
        Printer.ROCR,
        "Queue error",
        r"Queue error(?::| -) (?P<rest>HSA_STATUS_ERROR.*)",
        gpu_reports.read_queue_error,
    ),
    # These statuses come only from a queue, so they count even when the line's start is lost.
    Pattern(
        Printer.ROCR,
        "HSA_STATUS_ERROR_",
        r"(?P<rest>HSA_STATUS_ERROR_(?:MEMORY_APERTURE_VIOLATION|MEMORY_FAULT|ILLEGAL_INSTRUCTION"
        r"|EXCEPTION)(?:: (?:The agent|Agent|An HSAIL)| code: 0x).*)",
        gpu_reports.read_queue_error,
    ),
    Pattern(
        Printer.HIP,
        "Device-side assertion `",
        r"(?:(?P<site>[^\s:]+:\d+): .*)?Device-side assertion `(?P<condition>.*)' failed",
        lambda found: Trap(FaultClass.DEVICE_ASSERT, found["condition"], site=found.get("site")),
    ),
    # An EXCEPTION abort follows: no_device_code traps (ggml, src/ggml-cuda/common.cuh).
    Pattern(
        Printer.APPLICATION,
        "has no device code compatible with",
        r"ERROR: HIP kernel .* has no device code compatible with HIP arch",
        Trap(FaultClass.ARCH_MISMATCH),
    ),
    Pattern(
        Printer.ROCR,
        "HW Exception by GPU",
        r"HW Exception by GPU node-(?P<node>\d+).* reason ?: ?ECC",
        lambda found: HardwareError(FaultClass.HARDWARE_ERROR, "ECC", node=found["node"]),
    ),
    Pattern(
        Printer.ROCR,
        "HW Exception by GPU",
        r"HW Exception by GPU node-(?P<node>\d+)",
        lambda found: GpuReset(FaultClass.HANG, "GPU Hang", node=found["node"]),
    ),
    Pattern(
        Printer.SANITIZER,
        "on amdgpu device",
        r"ERROR: AddressSanitizer: (?P<check>\S+) on amdgpu device",
        gpu_reports.read_gpu_sanitizer,
    ),
)

DUMPS = (
    Pattern(
        Printer.HIP,
        "Kernel Name: ",
        r"Kernel Name: (?P<name>[^\\]*)",
        gpu_reports.read_dumped_name,
        # Profilers and framework loggers use the same label for healthy kernels.
        unless=r"\w ?Kernel Name: |\] *MIOpen|MIOpen.*Kernel Name: ",
    ),
    Pattern(
        Printer.HIP,
        "workgroup=[",
        r"grid=\[(?P<grid>[\d, ]+)\], workgroup=\[(?P<workgroup>[\d, ]+)\]",
        lambda found: Packet(found["grid"], found["workgroup"]),
        unless=r":[34]:\w+\.[ch]pp",
    ),
    Pattern(
        Printer.HIP,
        "kernarg_address=",
        r"kernarg_address=(?:0x)?(?P<kernarg>0x[0-9a-fA-F]+)",
        lambda found: Packet(kernarg=found.number("kernarg")),
        unless=r":[34]:\w+\.[ch]pp",
    ),
    Pattern(
        Printer.DEBUG_AGENT,
        "(stopped, reason: ",
        r"wave_\d+: pc=\w+ (?:\(kernel_code_entry=\w+(?: <(?P<name>.*)>)?(?:, kernargs=\w+)?\) )?"
        r"\(stopped, reason: [^)]*?"
        r"(?P<status>(?:MEMORY|APERTURE)_VIOLATION|ADDRESS_ERROR|ASSERT_TRAP|ILLEGAL_INSTRUCTION)",
        gpu_reports.read_wave,
    ),
    Pattern(
        Printer.DEBUG_AGENT,
        "Disassembly for function ",
        r"Disassembly for function (?P<function>.+):\s*$",
        lambda found: FunctionAtFault(found["function"]),
    ),
    Pattern(
        Printer.DEBUG_AGENT,
        "HSA_AMD_GPU_MEMORY_FAULT_EVENT",
        r"System event \(HSA_AMD_GPU_MEMORY_FAULT_EVENT(?P<rest>.*)",
        gpu_reports.read_agent_event,
    ),
)

KERNEL_LOG = (
    Pattern(
        Printer.DRIVER,
        "page fault (src_id",
        r"page fault \(src_id:\d+ ring:\d+ vm_?id:\d+ pas_?id:(?P<pasid>\d+)",
        gpu_reports.read_driver_fault,
    ),
    Pattern(
        Printer.DRIVER,
        "in page starting at address",
        r"in page starting at address (?P<page>0x[0-9a-f]{16})",
        lambda found: DriverFault(FaultClass.ILLEGAL_MEMORY_ACCESS, address=found.number("page")),
    ),
    Pattern(
        Printer.DRIVER,
        ("GPU fault detected: ", "VM fault (0x"),
        r"GPU fault detected: \d+ 0x|VM fault \(0x\w+, vmid \d+(?:, pasid (?P<pasid>\d+))?\)",
        lambda found: DriverFault(FaultClass.ILLEGAL_MEMORY_ACCESS, pasid=found.get("pasid")),
    ),
    Pattern(
        Printer.DRIVER,
        "uncorrectable hardware error",
        r"uncorrectable hardware error ?\(\w+\) detected"
        r"|\b[1-9]\d* (?:new )?uncorrectable hardware errors detected",
        HardwareError(FaultClass.HARDWARE_ERROR, "uncorrectable RAS error"),
    ),
    Pattern(
        Printer.DRIVER,
        (" timeout, signaled seq", "qcm fence wait loop timeout", "MES failed to respon"),
        r"(?P<reason>ring \S+ timeout|qcm fence wait loop timeout expired|MES failed to respon\w+)",
        lambda found: GpuReset(FaultClass.HANG, found["reason"]),
    ),
    Pattern(
        Printer.DRIVER, "GPU reset begin!", r"GPU reset begin!", Context(note=Note.DRIVER_RESET())
    ),
)

PATTERNS = (*FAULTS, *DUMPS, *KERNEL_LOG)
