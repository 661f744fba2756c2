"""The finding: everything that one triage concluded, and why."""

from dataclasses import dataclass, field

from triage.model.addresses import Hex
from triage.model.charts import Charts
from triage.model.kernels import KernelCode
from triage.model.memory import FaultLocation, MemoryUse, Mismatch, Problem
from triage.model.observations import Evidence
from triage.model.verdicts import Attribution, FaultClass, Outcome
from triage.version import __version__

SCHEMA_VERSION = 1


@dataclass(frozen=True, slots=True)
class Step:
    """Something to do next. JSON gives it as one string, with the command last."""

    text: str
    command: str | None = None

    def __str__(self) -> str:
        return f"{self.text}: {self.command}" if self.command else f"{self.text}."


@dataclass(frozen=True, slots=True)
class Suspect:
    kernel_name: str | None
    kernel_short: str
    seq: int | None
    reason: str


@dataclass(frozen=True, slots=True)
class Failure:
    outcome: Outcome
    fault_class: FaultClass
    kernel_name: str | None = None
    fault_address: Hex | None = None
    fault_reason: str | None = None
    gpu_node: str | None = None
    source: str | None = None
    line: int | None = None


@dataclass(slots=True)
class ProcessRow:
    process: str
    format_version: int | None
    complete: bool
    torn: bool
    events: int
    launches: int | None
    in_flight: int | None
    chosen: bool
    reason: str
    """What speaks for this process being the one that failed."""
    last_in_flight: str | None = None
    fault_class: FaultClass | None = None
    """Set for each process that was triaged."""
    some_kernels: tuple[str | None, ...] = field(default=(), metadata={"json": False})


@dataclass(frozen=True, slots=True)
class Replay:
    command: str
    log: str
    playback: str
    libraries: list[str]
    """Those that the loader should pick. A crash loses playback's own list with its stdout."""
    gpu: str | None
    visible_devices: str | None
    """The value given to HIP_VISIBLE_DEVICES."""
    synchronized: bool
    seconds: float
    exit_status: int | None
    """As a shell gives it. None if the replay was stopped."""
    last_line: str


@dataclass(frozen=True, slots=True)
class Fidelity:
    """Recorded APIs that playback does not reproduce, with the number of calls where known."""

    skipped: dict[str, int | None] = field(default_factory=dict)
    refused: dict[str, int | None] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Tally:
    signature: str | None
    fault_class: FaultClass
    kernel_name: str | None
    count: int


@dataclass(frozen=True, slots=True)
class Repeats:
    runs: int
    flaky: bool
    results: list[Tally]


@dataclass(frozen=True, slots=True)
class KnownIssue:
    id: str
    title: str | None
    link: str | None


@dataclass(slots=True, kw_only=True)
class Finding:
    schema_version: int = SCHEMA_VERSION
    summary: str = ""
    outcome: Outcome = field(init=False)
    fault_class: FaultClass
    kernel_name: str | None = None
    kernel_demangled: str | None = None
    kernel_short: str | None = None
    kernel_family: str | None = None
    attribution: Attribution | None = None
    suspects: list[Suspect] = field(default_factory=list)
    fault_address: Hex | None = None
    fault_reason: str | None = None
    fault_location: FaultLocation | None = None
    evidence: list[Evidence] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    next_steps: list[Step] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    original: Failure | None = None
    original_location: FaultLocation | None = None
    reproduced: bool | None = None
    signature: str | None = None
    signature_is_weak: bool = False
    known_issue: KnownIssue | None = None
    repeat: Repeats | None = None
    problems: list[Problem] = field(default_factory=list)
    blind_spots: list[str] = field(default_factory=list)
    mismatch: Mismatch | None = None
    memory: MemoryUse | None = None
    kernel_code: list[KernelCode] = field(default_factory=list)
    fidelity: Fidelity = field(default_factory=Fidelity)

    gpu_node: str | None = None
    grid: str | None = None
    workgroup: str | None = None
    kernarg_address: Hex | None = None
    failing_api: str | None = None
    failing_event_seq: int | None = None
    failing_call_index: int | None = None
    failing_thread: int | None = None
    last_progress_kernel: str | None = None
    last_event_kernel: str | None = None
    kernels_launched: int | None = None
    d2h_pass: int | None = None
    d2h_fail: int | None = None
    d2h_attempted: int | None = None
    replay: Replay | None = None
    replay_signal: int | None = None
    replay_device: str | None = None
    loaded_libraries: list[str] = field(default_factory=list)
    reader_format_version: int | None = None

    archive: str | None = None
    process: str | None = None
    processes: list[ProcessRow] = field(default_factory=list)
    archive_format_version: int | None = None
    archive_complete: str | None = None
    archive_events: int | None = None
    archive_kernels: int | None = None
    archive_kernel_names: list[str] = field(default_factory=list)
    capture_hip_so: str | None = None
    capture_hip_runtime_version: str | None = None
    capture_comgr_version: str | None = None
    capture_gcn_arch: str | None = None
    capture_device_name: str | None = None
    capture_device_count: int | None = None

    sources: list[str] = field(default_factory=list)
    reproduce_command: str | None = None
    omitted: dict[str, int] = field(default_factory=dict)
    tool_version: str = __version__
    charts: Charts | None = field(default=None, metadata={"json": False})

    def __post_init__(self) -> None:
        self.outcome = self.fault_class.outcome
