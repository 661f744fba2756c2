"""What a log shows, before anything is concluded from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache

from triage.model.addresses import LiveAddress, RecordedAddress
from triage.model.verdicts import FaultClass


class Sign(Enum):
    """What a message proves."""

    GPU_FAULT = auto()
    """The GPU touched a bad address: one such line per process."""
    FAULT_BRACKET = auto()
    """The HIP runtime's account of a fault, usually with a kernel."""
    DRIVER_FAULT = auto()
    """A page fault in the kernel log. These come in bursts."""
    DEVICE_ASSERT = auto()
    """A kernel stopped itself on purpose."""
    QUEUE_ABORT = auto()
    """The runtime gave up on one queue."""
    QUEUE_ERROR = auto()
    """A GPU error with no queue or address, which a fuller report often repeats."""
    HARDWARE_ERROR = auto()
    GPU_RESET = auto()
    """The GPU hung, through the fault of any process on it."""

    KERNEL_NAME = auto()
    """A fault report names a kernel."""
    FUNCTION_AT_FAULT = auto()
    """A function that was running, which may be a callee of the kernel."""
    PACKET = auto()
    """A field of the dispatch packet at the head of the queue."""

    WAIT_FAILED = auto()
    """The wait after one launch returned an error."""
    LAUNCH_FAILED = auto()
    ERROR = auto()
    """A fatal error that the host side reported."""
    UNSPECIFIED_ERROR = auto()
    """A library says that a HIP call failed, and another line may say how."""
    ALLOCATION_FAILED = auto()
    """Out of memory, which is fatal only if the program then gives up."""
    GAVE_UP = auto()
    STALL = auto()
    """A supervisor of the replay saw it stop advancing."""
    MISMATCH = auto()
    """Data read back from the GPU differs from the recording."""
    UNCHECKED_READBACK = auto()
    """Playback counted a failed check although it compared nothing."""
    TIME_LIMIT = auto()
    """Time ran out, for a reason that the message does not give."""
    SIGNAL = auto()
    PASS = auto()
    FAIL = auto()

    RUN_START = auto()
    BANNER = auto()
    """Printed once in a run, so a second one belongs to another run."""
    LOADED = auto()
    """A banner on stderr, so any trace before it belongs to another run too."""
    EXIT = auto()
    FACT = auto()
    CAVEAT = auto()
    NULLED_POINTER = auto()
    """Playback could not translate a pointer, and passed null."""
    SANITIZER_SITE = auto()
    TRACE = auto()


@dataclass(frozen=True, slots=True)
class Evidence:
    """A line that decided something."""

    source: str
    line: int | None
    text: str


@dataclass(slots=True)
class TracedLaunch:
    evidence: Evidence
    seq: int
    name: str
    """As the trace prints it, so cut short above 120 characters."""
    ordinal: int | None = None
    wait_began: bool = False
    finished: bool = False


@dataclass(frozen=True, slots=True)
class TracedEvent:
    evidence: Evidence
    index: int
    api: str


@dataclass(frozen=True, slots=True)
class Heartbeat:
    evidence: Evidence
    elapsed: float
    seq: int
    launches: int
    d2h_pass: int
    d2h_fail: int
    d2h_attempted: int
    last_kernel: str


@dataclass(frozen=True, slots=True)
class PointerPair:
    """One kernel argument in both address spaces."""

    recorded: RecordedAddress
    live: LiveAddress
    event_index: int | None


@dataclass(slots=True)
class Trace:
    """How far a run had come, folded from its tracing lines."""

    launch: TracedLaunch | None = None
    event: TracedEvent | None = None
    event_finished: bool = False
    last_finished_kernel: str | None = None
    last_waited_seq: int | None = None
    last_waited_line: int = 0
    waits_seen: bool = False
    skipped_a_wait: bool = False
    """A launch had no wait of its own, which is how a stream capture shows."""
    unwaited: list[str] = field(default_factory=list)
    """The APIs that queued GPU work since the last completed wait, launches aside."""
    heartbeats: list[Heartbeat] = field(default_factory=list)
    pairs: list[PointerPair] = field(default_factory=list)
    multi_threaded: bool = False
    restarted: bool = False
    """The numbering went backwards, so another run began."""
    queued_shader: tuple[str, Evidence] | None = None
    """The last `ShaderName`, unless a call has returned since."""
    shader_threads: set[str] = field(default_factory=set)


@dataclass(slots=True)
class Observation:
    sign: Sign
    evidence: Evidence
    values: Mapping[str, str] = field(default_factory=dict)
    fault_class: FaultClass | None = None
    origin: str | None = None
    """The rank, task or process that a wrapper's prefix names."""
    ends_run: bool = False
    from_playback: bool = False
    note: str | None = None
    count: int = 1
    trace: Trace | None = None

    @property
    def line(self) -> int:
        return self.evidence.line or 0

    def number(self, key: str) -> int | None:
        return to_number(self.values.get(key))


@dataclass(slots=True)
class Log:
    source: str
    observations: list[Observation] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What could not be read."""


@lru_cache(maxsize=8192)
def to_number(text: str | None) -> int | None:
    """A decimal or 0x number that fits 64 bits; None for anything else."""
    if not text or len(text) > 20:
        return None
    try:
        number = int(text, 16 if text.startswith("0x") else 10)
    except ValueError:
        return None
    return number if abs(number) < 1 << 64 else None
