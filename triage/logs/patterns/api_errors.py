"""HIP API errors, in the many ways that applications print them."""

from collections.abc import Iterator
from itertools import islice

from triage.logs.patterns.pattern import Pattern, Printer, Values, constant
from triage.logs.regex import linear
from triage.model.hip_errors import HIP_ERRORS, STICKY_CODES, HipError
from triage.model.observations import Sign
from triage.model.verdicts import FaultClass

HANDLED = (
    r"(?i)retry|fall(?:ing|s)? ?back|ignor(?:ed|ing)|\bwarn(?:ing)?\b|\w+Warning:|\bskipp"
    r"|(?:^|\s)W\d{4} |rocm_driver\.cc:\d+\] failed to allocate"
)
"""A line that says that the program carried on."""

QUOTED = (
    r"(?:^|\s):[1-5]:\w+\.[ch]pp|: Returned hip|Search for `|\braise \w+\(|\bassert\w*[ (]['\"]"
    r"|\bgrep |['\"] (?:not )?in \w|\bexcept \w|(?i:\bif you (?:see|get|hit|encounter))"
)
"""A runtime trace, advice or source code, which mentions an error without reporting one."""

# Texts that no other library uses, so they need no "HIP error" before them.
_DISTINCTIVE_CODES = (98, 100, 209, 700, 701, 702, 710, 719, 900, 901)
_DISTINCTIVE = tuple(error.text for error in HIP_ERRORS if error.code in _DISTINCTIVE_CODES)


def identify(text: str) -> HipError | None:
    """The error that a text names: by its words or its enum name first, else by its code."""
    lowered = text.lower()
    named = linear(r"hip_?error_?([a-z_]+)").findall(lowered)
    names = {name.replace("_", "") for name in named}
    for error in HIP_ERRORS:
        if error.text.lower() in lowered or error.name.lower() in names:
            return error
    code = linear(r"^(?:hipError_t)?[\s(:]*(?:Code: )?(\d+)\b").match(text)
    return next((error for error in HIP_ERRORS if code and str(error.code) == code[1]), None)


def read_error(values: Values, _below: Iterator[str]) -> Values | None:
    text = values.pop("error").strip()
    error = identify(text)
    if error is None:
        return values | {"class": FaultClass.REPLAY_FATAL_API, "reason": text[:120]}
    if error.fault_class is None:
        return None
    return values | {"class": error.fault_class, "code": str(error.code), "reason": error.text}


def _read_known_error(values: Values, below: Iterator[str]) -> Values | None:
    return read_error(values, below) if identify(values["error"]) else None


def _read_sticky_error(values: Values, below: Iterator[str]) -> Values | None:
    """A GPU fault is real even when the program reports it as a warning."""
    error = identify(values["error"])
    return read_error(values, below) if error and error.code in STICKY_CODES else None


def _read_cuda_error(values: Values, below: Iterator[str]) -> Values | None:
    """ROCm builds say CUDA too. Only PyTorch's next line can show that it really was."""
    if any("Search for `cudaError" in line for line in islice(below, 1)):
        return {"class": FaultClass.UNKNOWN}
    return _read_known_error(values, below)


def _read_tensile_list(values: Values, below: Iterator[str]) -> Values:
    """rocBLAS lists the GPUs that it has code for. An empty list is a broken installation."""
    lines = list(islice(below, 3))
    if lines and "List of available" in lines[0] and not any("Tensile" in x for x in lines[1:]):
        return values | {"class": FaultClass.LIBRARY_MISMATCH, "library": "rocBLAS"}
    return values


PATTERNS = (
    Pattern(
        Printer.APPLICATION,
        (
            *("out of memory. Tried to allocate", "OutOfMemoryError: ", "! Allocation on device"),
            *("RESOURCE_EXHAUSTED", "out of GPU memory", "memory space failed to allocate"),
        ),
        r"(?:HIP|CUDA) out of memory\. Tried to allocate|RESOURCE_EXHAUSTED: Out of memory"
        r"|torch\.(?:cuda\.)?OutOfMemoryError: |!!! Allocation on device"
        r"|System is out of GPU memory|Kokkos ERROR: HIP\w* memory space failed to allocate",
        Sign.ERROR,
        FaultClass.REPLAY_OOM,
        read=constant(reason="out of GPU memory"),
        unless=f"{QUOTED}|{HANDLED}",
    ),
    Pattern(
        Printer.APPLICATION,
        ("Malloc failed: out of memory", "failed to allocate ROCm"),
        r"Malloc failed: out of memory|failed to allocate ROCm\d+ buffer",
        Sign.ALLOCATION_FAILED,
        FaultClass.REPLAY_OOM,
        read=constant(reason="out of GPU memory"),
    ),
    Pattern(
        Printer.APPLICATION,
        ("failed to load model", "exiting due to model loading error", "failed to create context"),
        r"failed to load model|exiting due to model loading error|failed to create context",
        Sign.GAVE_UP,
    ),
    Pattern(
        Printer.APPLICATION,
        "rocBLAS error: Cannot read",
        r"rocBLAS error: Cannot read(?: .*TensileLibrary(?:.*GPU arch ?: ?(?P<arch>\w+))?|\s*$)",
        Sign.ERROR,
        FaultClass.ARCH_MISMATCH,
        read=_read_tensile_list,
    ),
    Pattern(
        Printer.APPLICATION,
        "Illegal address in hip",
        r"Illegal address in (?P<api>hip\w+)",
        Sign.ERROR,
        FaultClass.ILLEGAL_MEMORY_ACCESS,
        read=constant(code="700"),
    ),
    Pattern(
        Printer.APPLICATION,
        ("CUDA error", "CUDA Error", "Cuda failure"),
        r"(?:CUDA [eE]rror|Cuda failure)(?P<error>[: ].*)",
        Sign.ERROR,
        read=_read_cuda_error,
        unless=f"{QUOTED}|{HANDLED}",
    ),
    Pattern(
        Printer.APPLICATION,
        ("HIP error: ", "Hip error: ", "ROCm error: ", "Triton Error [HIP]"),
        r"(?:HIP error|Hip error|ROCm error|Triton Error \[HIP\]): +(?P<error>[^{%\s].*)",
        Sign.ERROR,
        read=read_error,
        unless=f"{QUOTED}|{HANDLED}",
    ),
    Pattern(
        Printer.APPLICATION,
        ("HIP error", "HIP Error", "Hip error", "hip error", "HIP failure", "HIP Failure"),
        r"(?i)HIP (?:error|failure)(?P<error>[: ].*)",
        Sign.ERROR,
        read=_read_known_error,
        unless=f"{QUOTED}|{HANDLED}",
    ),
    # The checking macro that AMD's samples have spread.
    Pattern(
        Printer.APPLICATION,
        "error: '",
        r"error: '(?P<error>[\w -]+'\(\d+\)) at ",
        Sign.ERROR,
        read=_read_known_error,
        unless=f"{QUOTED}|{HANDLED}",
    ),
    Pattern(
        Printer.APPLICATION,
        ("unhandled cuda error", "RuntimeError: miopenStatus"),
        r"(?:NCCL [eE]rror.*|RuntimeError: )(?P<reason>unhandled cuda error|miopenStatus\w+)",
        Sign.UNSPECIFIED_ERROR,
        FaultClass.REPLAY_FATAL_API,
        unless=QUOTED,
    ),
    Pattern(
        Printer.APPLICATION,
        ("hipError", "HIP_ERROR_"),
        r"(?:(?i:error|fail|fatal|exception|returned)\b|INTERNAL:).*?"
        r"(?P<error>(?:hipError[A-Z]|hipError_t\(\d|HIP_ERROR_[A-Z]).*)",
        Sign.ERROR,
        read=_read_known_error,
        unless=f"{QUOTED}|{HANDLED}|(?i:expect)|hipErrorNotFound",
    ),
    Pattern(
        Printer.APPLICATION,
        _DISTINCTIVE,
        f"(?P<error>{'|'.join(_DISTINCTIVE)})",
        Sign.ERROR,
        read=read_error,
        unless=f"{QUOTED}|{HANDLED}",
    ),
    Pattern(
        Printer.APPLICATION,
        _DISTINCTIVE,
        f"(?P<error>{'|'.join(_DISTINCTIVE)})",
        Sign.ERROR,
        read=_read_sticky_error,
        unless=QUOTED,
    ),
)
