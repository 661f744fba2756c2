"""HIP error codes, their names and their texts, and what each means when it is fatal."""

from msgspec import Struct

from triage.model.verdicts import FaultClass


class HipError(Struct, frozen=True):
    code: int
    name: str
    text: str
    fault_class: FaultClass | None = FaultClass.REPLAY_FATAL_API
    """None when the code is an answer and not an error."""


_ILLEGAL = FaultClass.ILLEGAL_MEMORY_ACCESS
HIP_ERRORS = (
    HipError(0, "Success", "no error", None),
    HipError(1, "InvalidValue", "invalid argument"),
    HipError(2, "OutOfMemory", "out of memory", FaultClass.REPLAY_OOM),
    HipError(2, "MemoryAllocation", "out of memory", FaultClass.REPLAY_OOM),
    HipError(9, "InvalidConfiguration", "invalid configuration argument"),
    HipError(98, "InvalidDeviceFunction", "invalid device function", FaultClass.ARCH_MISMATCH),
    HipError(100, "NoDevice", "no ROCm-capable device is detected", FaultClass.NO_DEVICE),
    HipError(101, "InvalidDevice", "invalid device ordinal"),
    HipError(200, "InvalidImage", "device kernel image is invalid"),
    HipError(209, "NoBinaryForGpu", "no kernel image is available", FaultClass.ARCH_MISMATCH),
    HipError(214, "ECCNotCorrectable", "uncorrectable ECC error", FaultClass.HARDWARE_ERROR),
    HipError(218, "InvalidKernelFile", "invalid kernel file"),
    HipError(303, "SharedObjectInitFailed", "shared object initialization failed"),
    HipError(400, "InvalidHandle", "invalid resource handle"),
    HipError(401, "IllegalState", "the operation cannot be performed in the present state"),
    HipError(500, "NotFound", "named symbol not found"),
    HipError(600, "NotReady", "device not ready", None),
    HipError(700, "IllegalAddress", "an illegal memory access was encountered", _ILLEGAL),
    HipError(701, "LaunchOutOfResources", "too many resources requested for launch"),
    HipError(702, "LaunchTimeOut", "the launch timed out and was terminated", FaultClass.HANG),
    HipError(704, "PeerAccessAlreadyEnabled", "peer access is already enabled", None),
    HipError(710, "Assert", "device-side assert triggered", FaultClass.DEVICE_ASSERT),
    HipError(719, "LaunchFailure", "unspecified launch failure"),
    HipError(801, "NotSupported", "operation not supported"),
    HipError(900, "StreamCaptureUnsupported", "operation not permitted when stream is capturing"),
    HipError(
        901, "StreamCaptureInvalidated", "operation failed due to a previous error during capture"
    ),
    HipError(999, "Unknown", "unknown error"),
)

ILLEGAL_ADDRESS, LAUNCH_FAILURE = 700, 719

STICKY_CODES = frozenset({214, ILLEGAL_ADDRESS, 702, 710, LAUNCH_FAILURE})
"""Left behind by earlier GPU work, and returned by whichever call comes next."""

STREAM_CAPTURE_CODES = frozenset({900, 901})
