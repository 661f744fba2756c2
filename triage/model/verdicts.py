"""The vocabulary of a verdict."""

from enum import Enum, StrEnum, auto

NO_REASON = "Unknown"
"""What the runtime prints as the reason of a fault when it has none."""


class Outcome(StrEnum):
    PASS = "PASS"
    MAF = "MAF"
    FAIL = "FAIL"
    HANG = "HANG"
    ABORT = "ABORT"
    UNKNOWN = "UNKNOWN"


class FaultClass(StrEnum):
    REPLAY_PASS = "replay_pass"
    ILLEGAL_MEMORY_ACCESS = "illegal_memory_access"
    READ_ONLY_PAGE_FAULT = "read_only_page_fault"
    NAN_INF_DIVERGENCE = "nan_inf_divergence"
    HANG = "hang"
    REPLAY_ABORTED = "replay_aborted"
    DEVICE_ASSERT = "device_assert"
    REPLAY_OOM = "replay_oom"
    REPLAY_FATAL_API = "replay_fatal_api"
    ARCH_MISMATCH = "arch_mismatch"
    VERSION_MISMATCH = "version_mismatch"
    LIBRARY_MISMATCH = "library_mismatch"
    NO_DEVICE = "no_device"
    HARDWARE_ERROR = "hardware_error"
    HOST_SANITIZER = "host_sanitizer"
    REPLAY_CRASHED = "replay_crashed"
    ARCHIVE_DAMAGED = "archive_damaged"
    TIMEOUT = "timeout"
    UNKNOWN = "unknown"

    @property
    def outcome(self) -> Outcome:
        """The outcome that follows from the class, so that the two cannot disagree."""
        return _OUTCOMES.get(self, Outcome.ABORT)

    @property
    def is_failure(self) -> bool:
        return self.outcome not in (Outcome.PASS, Outcome.UNKNOWN)

    @property
    def is_workload_failure(self) -> bool:
        """Whether the program is to blame, and not the machine, the tools or the archive."""
        return self.can_be_a_kernels_doing or self in (
            FaultClass.NAN_INF_DIVERGENCE,
            FaultClass.REPLAY_FATAL_API,
            FaultClass.HOST_SANITIZER,
        )

    @property
    def can_be_a_kernels_doing(self) -> bool:
        return self.outcome in (Outcome.MAF, Outcome.HANG) or self in _TRAPS

    def is_like(self, other: "FaultClass") -> bool:
        """Whether one bug can show as both."""
        are_faults = self.outcome is other.outcome is Outcome.MAF
        return self is other or are_faults or {self, other} == _TRAPS


_TRAPS = {FaultClass.REPLAY_ABORTED, FaultClass.DEVICE_ASSERT}
"""Without its text, which many builds do not print, an assertion is a bare abort."""
_OUTCOMES = {
    FaultClass.REPLAY_PASS: Outcome.PASS,
    FaultClass.ILLEGAL_MEMORY_ACCESS: Outcome.MAF,
    FaultClass.READ_ONLY_PAGE_FAULT: Outcome.MAF,
    FaultClass.NAN_INF_DIVERGENCE: Outcome.FAIL,
    FaultClass.HANG: Outcome.HANG,
    FaultClass.TIMEOUT: Outcome.UNKNOWN,
    FaultClass.UNKNOWN: Outcome.UNKNOWN,
}


class Attribution(StrEnum):
    """The ground on which a kernel is named."""

    RUNTIME = "runtime"
    SYNCHRONIZED = "synchronized"
    SOLE_KERNEL = "sole_kernel"
    EXECUTED = "executed"


class Cause(Enum):
    """What a message says of a failure beyond its class."""

    HOST_OUT_OF_MEMORY = auto()
    GPU_OUT_OF_MEMORY = auto()
    PLAYBACK_LIMIT = auto()
    MAPPING_LIMIT = auto()
    PEER_GONE = auto()
