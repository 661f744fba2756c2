"""Failures on the host: set-up, sanitizers, time limits and signals."""

from collections.abc import Iterator
from itertools import islice

from triage.logs.patterns.api_errors import HANDLED, QUOTED
from triage.logs.patterns.pattern import Pattern, Printer, Values, constant
from triage.logs.regex import linear
from triage.model.observations import Sign
from triage.model.verdicts import FaultClass

# Linux's numbers, whichever system reads the log.
_SIGNALS = {
    "4": ("SIGILL", "Illegal instruction"),
    "6": ("SIGABRT", "Aborted", "aborted"),
    "7": ("SIGBUS", "Bus error"),
    "8": ("SIGFPE", "Floating point exception", "Floating-point exception"),
    "9": ("SIGKILL", "Killed"),
    "11": ("SIGSEGV", "Segmentation fault", "segfault", "SegFault"),
}
_SIGNAL_WORDS = "Segmentation fault|Aborted|Bus error|Illegal instruction|Floating.point exception"
_SIGNAL_KEYWORDS = ("Segmentation fault", "Aborted", "Bus error", "Illegal instruction", "point ex")


def _read_signal(values: Values, _below: Iterator[str]) -> Values:
    name = values.pop("name", "")
    number = next((number for number, names in _SIGNALS.items() if name in names), None)
    return values | {"signal": number} if number else values


def _read_sanitizer_site(values: Values, below: Iterator[str]) -> Values:
    for line in islice(below, 8):
        if ": runtime error: " in line:
            break
        if library := linear(r"\(([^()\s]+\.so[\d.]*)\+0x").search(line):
            return values | {"library": library[1]}
    return values


def _read_serialization(values: Values, _below: Iterator[str]) -> Values | None:
    line = values["line"]
    given = linear(r"(AMD_SERIALIZE_KERNEL|HIP_LAUNCH_BLOCKING)[=:] ?['\"]?(\d+)").findall(line)
    if not given and "unset " not in line:
        return None
    waits_after = {
        ("AMD_SERIALIZE_KERNEL", "2"),
        ("AMD_SERIALIZE_KERNEL", "3"),
        ("HIP_LAUNCH_BLOCKING", "1"),
    }
    return {"serialized": "yes" if waits_after & set(dict(given).items()) else "no"}


SET_UP = (
    Pattern(
        Printer.HIP,
        (" current devices", "is not compatible with the device"),
        r"Unable to find code object for all current devices|hipErrorNoBinaryForGpu: .* devices"
        r"|program ISA \S+ is not compatible with the device ISA \S*?(?P<arch>gfx\w+)",
        Sign.ERROR,
        FaultClass.ARCH_MISMATCH,
    ),
    Pattern(
        Printer.APPLICATION,
        ("No HIP GPUs are available", "ROCk module is NOT loaded", "Unable to open /dev/kfd"),
        r"(?P<reason>No HIP GPUs are available|ROCk module is NOT loaded"
        r"|Unable to open /dev/kfd read-write: [\w ]+)",
        Sign.ERROR,
        FaultClass.NO_DEVICE,
        unless=f"{QUOTED}|{HANDLED}",
    ),
    # Whatever the code, a runtime that cannot start has no GPU to offer.
    Pattern(
        Printer.APPLICATION,
        ("hipInit: ", "Tensile host: No devices", "hsa api call failure at"),
        r"(?P<reason>(?:failed call to|HIP) hipInit: .*\S|Tensile host: No devices found)"
        r"|hsa api call failure at.*rocminfo",
        Sign.ERROR,
        FaultClass.NO_DEVICE,
        unless=f"{QUOTED}|{HANDLED}",
    ),
    Pattern(
        Printer.LOADER,
        "cannot open shared object file",
        r"(?:error while loading shared libraries|(?:Import|OS|Runtime)Error): (?:.* )?"
        r"(?P<reason>(?P<library>\S+): cannot open shared object file)",
        Sign.ERROR,
        FaultClass.LIBRARY_MISMATCH,
        unless=HANDLED,
    ),
    Pattern(
        Printer.LOADER,
        "undefined symbol: ",
        r"(?:symbol lookup error|(?:Import|OS)Error): (?P<library>\S+): "
        r"(?P<reason>undefined symbol: [^\s,]+)",
        Sign.ERROR,
        FaultClass.LIBRARY_MISMATCH,
        unless=HANDLED,
    ),
    Pattern(
        Printer.LOADER,
        "' not found (required by",
        r"(?P<library>\S+): (?P<reason>version `[^']+' not found) \(required by",
        Sign.ERROR,
        FaultClass.LIBRARY_MISMATCH,
        unless=HANDLED,
    ),
    Pattern(
        Printer.LOADER,
        "error while loading shared libraries",
        r"error while loading shared libraries: (?P<reason>(?P<library>[^\s:]+).*)",
        Sign.ERROR,
        FaultClass.LIBRARY_MISMATCH,
    ),
    Pattern(
        Printer.HIP,
        ("Failed to load COMGR", "COMGR failed to get code object ISA name"),
        r"(?P<reason>Failed to load COMGR (?:library|function \w+)|COMGR failed to get .* name)",
        Sign.ERROR,
        FaultClass.LIBRARY_MISMATCH,
        read=constant(library="libamd_comgr"),
    ),
    Pattern(
        Printer.DRIVER,
        ("oom-kill", "of memory: Kill", "oom_kill event", "OOMKilled"),
        r"invoked oom-killer|[Oo]ut of memory: Kill(?:ed)? process|with result 'oom-kill'"
        r"|Detected [1-9]\d* oom.kill event|\bOOMKilled\b",
        Sign.ERROR,
        FaultClass.REPLAY_OOM,
        read=constant(reason="out of host memory"),
        unless=r"OOMKilled\W*[fF]alse",
        note="The host ran out of RAM, not the GPU, and the process killed may be another one.",
    ),
)

SANITIZERS = (
    Pattern(
        Printer.SANITIZER,
        ("LeakSanitizer: detected", "WARNING: ThreadSanitizer"),
        r"(?P<tool>(?:Leak|Thread)Sanitizer): (?P<kind>[a-z -]*[a-z])",
        Sign.CAVEAT,
        note="{tool} reported: {kind}. That does not stop a run, and ROCm causes some by itself.",
    ),
    Pattern(
        Printer.SANITIZER,
        "Sanitizer",
        r"(?:ERROR|FATAL): (?P<reason>\w+Sanitizer: [\w-]+)",
        Sign.ERROR,
        FaultClass.HOST_SANITIZER,
    ),
    Pattern(
        Printer.SANITIZER,
        "SUMMARY: AddressSanitizer",
        r"SUMMARY: (?P<reason>AddressSanitizer: [A-Za-z][\w-]+)",
        Sign.ERROR,
        FaultClass.HOST_SANITIZER,
    ),
    Pattern(
        Printer.SANITIZER,
        ": runtime error: ",
        r"(?P<site>[^\s:]+:\d+)(?::\d+)?: runtime error: ",
        Sign.SANITIZER_SITE,
        read=_read_sanitizer_site,
    ),
    Pattern(
        Printer.SANITIZER,
        "==ABORTING",
        r"==\d+==ABORTING",
        Sign.ERROR,
        FaultClass.HOST_SANITIZER,
    ),
)

TIME_LIMITS = (
    Pattern(
        Printer.APPLICATION,
        "Watchdog caught collective operation timeout",
        r"Watchdog caught (?P<reason>collective operation timeout)",
        Sign.TIME_LIMIT,
        FaultClass.HANG,
        note="A rank that reports a collective timeout is usually waiting for another that died "
        "or stalled earlier.",
    ),
    Pattern(
        Printer.SUPERVISOR,
        ("atchdog timeout (", "timed out after", "Timeout (", "***Timeout", "DUE TO TIME LIMIT"),
        r"[Ww]atchdog timeout \(|The action '.*' has timed out after|Timeout \(\d+:\d\d:[\d.]+\)!"
        r"|\*\*\*Timeout|CANCELLED .*DUE TO TIME LIMIT",
        Sign.TIME_LIMIT,
        FaultClass.HANG,
        read=constant(reason="time limit"),
        note="A supervisor's time limit proves that time ran out, not that the GPU hung.",
    ),
)

SIGNALS = (
    Pattern(
        Printer.APPLICATION,
        ("Fatal Python error: ", "srun: error: ", "exited on signal"),
        r"(?:Fatal Python error: |srun: error: \S+ tasks? \S+ |exited on signal \d+ \()"
        rf"(?P<name>{_SIGNAL_WORDS}|Killed)",
        Sign.SIGNAL,
        FaultClass.REPLAY_CRASHED,
        read=_read_signal,
    ),
    Pattern(
        Printer.SUPERVISOR,
        (*_SIGNAL_KEYWORDS, "Killed"),
        rf"(?:^|[:|\]>)Z] +|\d |it/s\]|s/it\])(?P<name>{_SIGNAL_WORDS}|Killed)"
        r"(?: *\(core dumped\)|\s*$|   +\S)",
        Sign.SIGNAL,
        FaultClass.REPLAY_CRASHED,
        read=_read_signal,
        unless=r"(?i)(?:status|state|result|request|job|build)\w*: +(?:Aborted|Killed)",
        ends_run=True,
        may_start_line=True,
    ),
    Pattern(
        Printer.SUPERVISOR,
        "(core dumped)",
        rf"(?P<name>{_SIGNAL_WORDS})? *\(core dumped\)",
        Sign.SIGNAL,
        FaultClass.REPLAY_CRASHED,
        read=_read_signal,
        ends_run=True,
    ),
    Pattern(
        Printer.SUPERVISOR,
        ("Subprocess aborted", "***Exception: SegFault"),
        r"(?:Subprocess |\*\*\*Exception: )(?P<name>aborted|SegFault)",
        Sign.SIGNAL,
        FaultClass.REPLAY_CRASHED,
        read=_read_signal,
        ends_run=True,
    ),
    Pattern(
        Printer.APPLICATION,
        ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE"),
        r"(?:(?:received|with) signal |died with <Signals\.|\*\*\* |(?:^|: |\| ))"
        r"(?P<name>SIG(?:SEGV|ABRT|BUS|ILL|FPE))(?:[,:] | received| \(|\s*$)",
        Sign.SIGNAL,
        FaultClass.REPLAY_CRASHED,
        read=_read_signal,
        unless=r"(?i)handler",
        may_start_line=True,
    ),
    Pattern(
        Printer.SUPERVISOR,
        "failed (exitcode: -",
        r"failed \(exitcode: -(?P<signal>[46789]|11)\)",
        Sign.SIGNAL,
        FaultClass.REPLAY_CRASHED,
    ),
    Pattern(
        Printer.APPLICATION,
        ("EXCEPTION_ACCESS_VIOLATION", "Windows fatal exception: access", "Exception 0xc0000005"),
        r": EXCEPTION_ACCESS_VIOLATION|Windows fatal exception: access|Exception 0xc0000005",
        Sign.SIGNAL,
        FaultClass.REPLAY_CRASHED,
        read=constant(reason="access violation"),
    ),
    Pattern(
        Printer.DRIVER,
        "segfault at ",
        r"\[\d+\]: (?P<name>segfault) at ",
        Sign.SIGNAL,
        FaultClass.REPLAY_CRASHED,
        read=_read_signal,
    ),
)

SETTINGS = (
    # The runtime never prints these. Only an echoed command or environment shows them.
    Pattern(
        Printer.SUPERVISOR,
        ("AMD_SERIALIZE_KERNEL", "HIP_LAUNCH_BLOCKING"),
        r"(?P<line>.*)",
        Sign.FACT,
        read=_read_serialization,
        unless=r"(?i)consider|\b(?:try|hint|tip|rerun|re-run|use|without|please)\b"
        r"|\bset(?:ting)? |\brun(?:ning)? with|^\s*#",
    ),
)

PATTERNS = (*SET_UP, *SANITIZERS, *TIME_LIMITS, *SIGNALS, *SETTINGS)
