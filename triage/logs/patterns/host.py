"""Failures on the host: set-up, sanitizers, time limits and signals."""

from itertools import islice

from triage.logs.patterns.mentions import HANDLED, HARMLESS, QUOTED
from triage.logs.patterns.pattern import Found, Printer, filled, noted
from triage.model import observations as seen
from triage.model.verdicts import Cause, FaultClass
from triage.regex import linear
from triage.wording.notes import Note

# Linux's numbers, whichever system reads the log.
_SIGNALS = {
    4: ("SIGILL", "Illegal instruction"),
    6: ("SIGABRT", "Aborted", "aborted"),
    7: ("SIGBUS", "Bus error"),
    8: ("SIGFPE", "Floating point exception", "Floating-point exception"),
    9: ("SIGKILL", "Killed"),
    11: ("SIGSEGV", "Segmentation fault", "segmentation fault", "segfault", "SegFault"),
}
_SIGNAL_WORDS = "Segmentation fault|Aborted|Bus error|Illegal instruction|Floating.point exception"
_SIGNAL_KEYWORDS = ("Segmentation fault", "Aborted", "Bus error", "Illegal instruction", "point ex")

# From ntstatus.h. A shell gives them in hex, or as a signed or an unsigned number.
_WINDOWS_STATUSES = {
    0xC0000005: seen.Signal(FaultClass.REPLAY_CRASHED, "access violation"),
    0xC000001D: seen.Signal(FaultClass.REPLAY_CRASHED, "illegal instruction"),
    0xC00000FD: seen.Signal(FaultClass.REPLAY_CRASHED, "stack overflow"),
    0xC0000374: seen.Signal(FaultClass.REPLAY_CRASHED, "heap corruption"),
    0xC0000409: seen.Signal(FaultClass.REPLAY_CRASHED, "abort"),
    0xC0000135: seen.FatalError(FaultClass.LIBRARY_MISMATCH, "a DLL was not found"),
    0xC0000139: seen.FatalError(FaultClass.LIBRARY_MISMATCH, "an entry point was not found"),
}

_TIME_LIMIT = seen.TimeLimit(FaultClass.HANG, "time limit", note=Note.SUPERVISORS_LIMIT())


read_no_device = filled(seen.FatalError, FaultClass.NO_DEVICE)


def _read_library_error(found: Found) -> seen.FatalError | None:
    """ComfyUI prints the traceback of a plug-in that it cannot import, and goes on."""
    if found.search_below(r"^(Cannot import .* module for custom nodes)", 1):
        return None
    error: seen.FatalError = filled(seen.FatalError, FaultClass.LIBRARY_MISMATCH)(found)
    return error


def read_signal(found: Found) -> seen.Signal:
    numbers = (number for number, names in _SIGNALS.items() if found["name"] in names)
    return seen.Signal(FaultClass.REPLAY_CRASHED, number=next(numbers, found.number("signal")))


def _read_windows_status(found: Found) -> seen.Symptom | None:
    return _WINDOWS_STATUSES.get(int(found["status"] or found["spelled"], 0) % (1 << 32))


def _read_sanitizer_error(found: Found) -> seen.FatalError:
    check = found.get("check")
    return seen.FatalError(FaultClass.HOST_SANITIZER, check, sanitizer_check=check)


def _read_sanitizer_site(found: Found) -> seen.SanitizerSite:
    for line in islice(found.below, 8):
        if ": runtime error: " in line:
            break
        if library := linear(r"\(([^()\s]+\.so[\d.]*)\+0x").search(line):
            return seen.SanitizerSite(found["site"], library[1])
    return seen.SanitizerSite(found["site"], None)


def _read_stack_dump(found: Found) -> seen.TimeLimit | None:
    """Read faulthandler's timeout, which under pytest only dumps the stacks of a slow test."""
    after = (line for line in found.below if not line.startswith(("Thread 0x", "File ", "...")))
    return None if next(after, "").startswith("PASSED") else _TIME_LIMIT


SET_UP = (
    Printer.HIP.prints(
        (" current devices", "is not compatible with the device"),
        r"Unable to find code object for all current devices|hipErrorNoBinaryForGpu: .* devices"
        r"|program ISA \S+ is not compatible with the device ISA \S*?(?P<architecture>gfx\w+)",
        filled(seen.FatalError, FaultClass.ARCH_MISMATCH),
    ),
    Printer.APPLICATION.prints(
        ("No HIP GPUs are available", "ROCk module is NOT loaded", "Unable to open /dev/kfd"),
        r"(?P<reason>No HIP GPUs are available|ROCk module is NOT loaded"
        r"|Unable to open /dev/kfd read-write: [\w ]+)",
        read_no_device,
        unless=HARMLESS,
    ),
    Printer.SUPERVISOR.prints(
        ('device "/dev/kfd": ', "stat /dev/kfd: "),
        r'(?:adding custom device "|Error: stat )/dev/kfd"?: no such file or directory',
        seen.FatalError(FaultClass.NO_DEVICE, "the container's host has no /dev/kfd"),
    ),
    Printer.APPLICATION.prints(
        ("permission problems block", "permissions not set up", "Torch is not able to use GPU"),
        r"(?P<reason>amdgpu devices detected but permission problems block access"
        r"|Radeon card detected, but permissions not set up properly)"
        r"|Error: Torch is not able to use GPU",
        read_no_device,
        unless=QUOTED,
    ),
    # PyTorch only warns, and then has no GPU.
    Printer.APPLICATION.prints(
        "error from hipGetDeviceCount()",
        r"(?P<reason>Unexpected error from hipGetDeviceCount)\(\)",
        read_no_device,
        unless=QUOTED,
    ),
    # Whatever the code, a runtime that cannot start has no GPU to offer.
    Printer.APPLICATION.prints(
        ("hipInit: ", "Tensile host: No devices", "hsa api call failure at"),
        r"(?P<reason>(?:failed call to|HIP) hipInit: .*\S|Tensile host: No devices found)"
        r"|hsa api call failure at.*rocminfo",
        read_no_device,
        unless=HARMLESS,
    ),
    Printer.LOADER.prints(
        "cannot open shared object file",
        r"(?:error while loading shared libraries|(?:Import|OS|Runtime)Error): (?:.* )?"
        r"(?P<reason>(?P<library>\S+): cannot open shared object file)",
        _read_library_error,
        unless=HANDLED,
    ),
    Printer.LOADER.prints(
        "cannot enable executable stack",
        r"(?:Import|OS)Error: (?P<reason>(?P<library>\S+): cannot enable executable stack)",
        _read_library_error,
        unless=HANDLED,
    ),
    Printer.LOADER.prints(
        "(or one of its dependencies)",
        r"Error: Could not find module '(?:.*\\)?(?P<library>[^\\']+\.dll)'",
        _read_library_error,
        unless=HANDLED,
    ),
    Printer.APPLICATION.prints(
        "bitsandbytes native library", r"Could not load bitsandbytes native library", seen.Caught()
    ),
    Printer.LOADER.prints(
        "undefined symbol: ",
        r"(?:symbol lookup error|(?:Import|OS)Error): (?P<library>\S+): "
        # A message may be quoted, or end a sentence.
        r"""(?P<reason>undefined symbol: (?P<symbol>[^\s,]*[^\s,'").]))""",
        _read_library_error,
        unless=HANDLED,
    ),
    Printer.LOADER.prints(
        "' not found (required by",
        r"(?P<library>\S+): (?P<reason>version `[^']+' not found) \(required by",
        _read_library_error,
        unless=HANDLED,
    ),
    Printer.LOADER.prints(
        "error while loading shared libraries",
        r"error while loading shared libraries: (?P<reason>(?P<library>[^\s:]+).*)",
        _read_library_error,
    ),
    Printer.LOADER.prints(
        ("DLL load failed", "[WinError 12"),
        r"ImportError: (?P<reason>DLL load failed while importing \w+)"
        r"|OSError: \[WinError 12[67]\] .*Error loading \"(?:.*\\)?(?P<library>[^\\\"]+)\"",
        _read_library_error,
        unless=HANDLED,
    ),
    Printer.HIP.prints(
        ("Failed to load COMGR", "COMGR failed to get code object ISA name"),
        r"(?P<reason>Failed to load COMGR (?:library|function \w+)|COMGR failed to get .* name)",
        filled(seen.FatalError, FaultClass.LIBRARY_MISMATCH, library="libamd_comgr"),
    ),
    Printer.DRIVER.prints(
        ("oom-kill", "of memory: Kill", "oom_kill event", "OOMKilled"),
        r"invoked oom-killer|[Oo]ut of memory: Kill(?:ed)? process|with result 'oom-kill'"
        r"|Detected [1-9]\d* oom.kill event|\bOOMKilled\b",
        seen.FatalError(
            FaultClass.REPLAY_OOM,
            "out of host memory",
            cause=Cause.HOST_OUT_OF_MEMORY,
            note=Note.HOST_OUT_OF_MEMORY(),
        ),
        unless=r"OOMKilled\W*[fF]alse",
    ),
)

SANITIZERS = (
    Printer.SANITIZER.prints(
        ("LeakSanitizer: detected", "WARNING: ThreadSanitizer"),
        r"(?P<tool>(?:Leak|Thread)Sanitizer): (?P<kind>[a-z -]*[a-z])",
        noted(seen.Context, Note.SANITIZER_WENT_ON),
    ),
    Printer.SANITIZER.prints(
        "Sanitizer", r"(?:ERROR|FATAL): (?P<check>\w+Sanitizer: [\w-]+)", _read_sanitizer_error
    ),
    Printer.SANITIZER.prints(
        "SUMMARY: AddressSanitizer",
        r"SUMMARY: (?P<check>AddressSanitizer: [A-Za-z][\w-]+)",
        _read_sanitizer_error,
    ),
    Printer.SANITIZER.prints(
        ": runtime error: ",
        r"(?P<site>[^\s:]+:\d+)(?::\d+)?: runtime error: ",
        _read_sanitizer_site,
    ),
    Printer.SANITIZER.prints("==ABORTING", r"==\d+==ABORTING", _read_sanitizer_error),
)

TIME_LIMITS = (
    Printer.SUPERVISOR.prints(
        ("atchdog timeout (", "timed out after", "***Timeout", "DUE TO TIME LIMIT"),
        r"[Ww]atchdog timeout \(|The action '.*' has timed out after"
        r"|\*\*\*Timeout|CANCELLED .*DUE TO TIME LIMIT",
        _TIME_LIMIT,
    ),
    Printer.SUPERVISOR.prints("Timeout (", r"Timeout \(\d+:\d\d:[\d.]+\)!", _read_stack_dump),
)

SIGNALS = (
    Printer.APPLICATION.prints(
        ("Fatal Python error: ", "srun: error: ", "exited on signal"),
        r"(?:Fatal Python error: |srun: error: \S+ tasks? \S+ |exited on signal \d+ \()"
        rf"(?P<name>{_SIGNAL_WORDS}|Killed)",
        read_signal,
    ),
    Printer.SUPERVISOR.prints(
        (*_SIGNAL_KEYWORDS, "Killed"),
        rf"(?:^|[:|\]>)Z] +|\d |it/s\]|s/it\])(?P<name>{_SIGNAL_WORDS}|Killed)"
        r"(?: *\(core dumped\)|\s*$|   +\S)",
        read_signal,
        unless=r"(?i)(?:status|state|result|request|job|build)\w*: +(?:Aborted|Killed)",
        ends_run=True,
        may_start_line=True,
    ),
    Printer.SUPERVISOR.prints(
        "(core dumped)", rf"(?P<name>{_SIGNAL_WORDS})? *\(core dumped\)", read_signal, ends_run=True
    ),
    Printer.SUPERVISOR.prints(
        ("Subprocess aborted", "***Exception: SegFault"),
        r"(?:Subprocess |\*\*\*Exception: )(?P<name>aborted|SegFault)",
        read_signal,
        ends_run=True,
    ),
    Printer.APPLICATION.prints(
        ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE"),
        r"(?:(?:received|with) signal |died with <Signals\.|\*\*\* |(?:^|: |\| ))"
        r"(?P<name>SIG(?:SEGV|ABRT|BUS|ILL|FPE))(?:[,:] | received| \(|\s*$)",
        read_signal,
        unless=r"(?i)handler",
        may_start_line=True,
    ),
    Printer.SUPERVISOR.prints(
        "failed (exitcode: -", r"failed \(exitcode: -(?P<signal>[46789]|11)\)", read_signal
    ),
    Printer.APPLICATION.prints(
        ("EXCEPTION_ACCESS_VIOLATION", "exception: access", "exception: stack overflow"),
        r": EXCEPTION_ACCESS_VIOLATION"
        r"|(?:Windows fatal|OSError:) exception: (?P<reason>access violation|stack overflow)",
        filled(seen.Signal, FaultClass.REPLAY_CRASHED, reason="access violation"),
        unless=HANDLED,
    ),
    Printer.SUPERVISOR.prints(
        ("0xc0000", "0xC0000", "-107374", "322122"),
        r"(?i)(?:exception(?: code)?|exit\w*(?: with)?(?: exit)?(?: status| code)?|return ?code)"
        r"[ :=(']+(?P<status>0xc0000[0-9a-f]{3}|-107374\d{4}|322122\d{4})\b"
        r"|\b(?P<spelled>0xc0000[0-9a-f]{3})\W+(?:STATUS_)?access.violation",
        _read_windows_status,
        unless=QUOTED,
    ),
    # Open MPI, MPICH, UCX and Julia.
    Printer.APPLICATION.prints(
        ("] Signal: ", "EXIT STRING: ", "Caught signal ", "): Segmentation fault", "): Aborted"),
        r"(?:\] Signal: |EXIT STRING: |Caught signal \d+ \(|\bsignal (?:\d+ )?\([-\d.]+\): )"
        rf"(?P<name>{_SIGNAL_WORDS})",
        read_signal,
    ),
    # Go, for a child of its own, and systemd.
    Printer.SUPERVISOR.prints(
        ("signal: segmentation fault", "signal: aborted", "code=dumped, status="),
        r"signal: (?P<name>segmentation fault|aborted)|code=dumped, status=(?P<signal>\d+)/",
        read_signal,
    ),
    Printer.DRIVER.prints("segfault at ", r"\[\d+\]: (?P<name>segfault) at ", read_signal),
)

COLLECTORS = (
    Printer.SUPERVISOR.prints(
        "x across cluster]",
        r":[34]:\w+\.[ch]pp.*\[repeated \d+x across cluster\]",
        seen.TraceGap(note=Note.RAY_MERGED_LINES()),
    ),
)

PATTERNS = (*SET_UP, *SANITIZERS, *TIME_LIMITS, *SIGNALS, *COLLECTORS)
