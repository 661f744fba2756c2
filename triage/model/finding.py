"""The finding: everything that one triage concluded, and why."""

from dataclasses import dataclass
from enum import StrEnum

from msgspec import Struct

from triage.model.addresses import Hex
from triage.model.archive import Fidelity, KernelCode
from triage.model.charts import Charts
from triage.model.execution import Access, ExecutionRow
from triage.model.facts import DriverReport, Environment, Owner, Shortage
from triage.model.memory import DifferingReadBack, FaultLocation, MemoryUse, Problem
from triage.model.observations import Evidence, Frame
from triage.model.recording import Unit
from triage.model.verdicts import Attribution, FaultClass, Outcome
from triage.model.waves import Instruction

SCHEMA_VERSION = 1


class Step(Struct, frozen=True):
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


class Failure(Struct, frozen=True):
    outcome: Outcome
    fault_class: FaultClass
    kernel_name: str | None = None
    fault_address: Hex | None = None
    fault_reason: str | None = None
    gpu_node: str | None = None
    source: str | None = None
    line: int | None = None


class ProcessRow(Struct, frozen=True):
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
    """Set for each process that was triaged, unless the failure may be another's."""


class Replay(Struct, frozen=True):
    command: str
    log: str
    playback: str
    libraries: list[str]
    """The libraries that the loader should pick. A crash loses playback's own list."""
    gpu: str | None
    visible_devices: str | None
    """The value given to HIP_VISIBLE_DEVICES."""
    synchronized: bool
    seconds: float
    exit_status: int | None
    """As a shell gives it. None if the replay was stopped."""
    last_line: str


class Tally(Struct, frozen=True):
    signature: str | None
    fault_class: FaultClass
    kernel_name: str | None
    count: int


class Repeats(Struct, frozen=True):
    runs: int
    flaky: bool
    results: list[Tally]


class KnownIssue(Struct, frozen=True):
    id: str
    title: str | None
    link: str | None


class FailureOrigin(Struct, frozen=True):
    rank: int | None
    pid: int | None
    host: str | None
    gpu: int | None
    """The ordinal that the process knew it by."""
    frame: Frame | None
    """The innermost frame of the user's own code in the failing thread."""


class RankReport(Struct, frozen=True):
    collectives: dict[str, int]
    """By process: how many it launched."""
    lagging: list[str]
    """Those that are behind the majority or differ from it. Empty if that is undecided."""
    description: str | None
    """The comparison in a sentence. None if nothing suggests that the job hung."""


class GraphRow(Struct, frozen=True):
    seq: int
    """Of its launch."""
    kernels: int | None
    is_certain: bool
    """The failure was in it. Else it is only among the work that can be to blame."""
    launches: int = 1
    """How many graph launches can have run it. `seq` is the last."""


class Follower(Struct, frozen=True):
    """A rank that failed only by waiting for a peer, or by losing one."""

    rank: int | None
    pid: int | None
    evidence: Evidence


class TrialRow(Struct, frozen=True):
    name: str
    settings: dict[str, str]
    """The variables that were set for this run alone, and its flags, which have no value."""
    outcome: Outcome
    fault_class: FaultClass
    kernel_name: str | None
    log: str
    command: str
    """It makes this one run again."""
    not_counted: str | None
    """Why it says nothing of its mode."""


class Untried(Struct, frozen=True):
    name: str
    reason: str


class Certainty(StrEnum):
    PROVEN = "proven"
    LIKELY = "likely"


class RootCause(Struct, frozen=True):
    id: str
    certainty: Certainty
    text: str
    source: str | None = None
    """A public report of it."""
    owner: Owner | None = None


class Finding(Struct, frozen=True, kw_only=True):
    schema_version: int
    summary: str
    outcome: Outcome
    fault_class: FaultClass
    kernel_name: str | None
    kernel_demangled: str | None
    kernel_short: str | None
    kernel_family: str | None
    attribution: Attribution | None
    cause: RootCause | None
    suspects: list[Suspect]
    fault_address: Hex | None
    fault_reason: str | None
    fault_location: FaultLocation | None
    instruction: Instruction | None
    graph: GraphRow | None
    access: Access | None
    executed: list[ExecutionRow]
    origin: FailureOrigin | None
    ranks: RankReport | None
    followers: list[Follower]
    environment: Environment
    out_of_memory: Shortage | None
    driver_report: DriverReport | None
    last_error: Evidence | None
    position_unit: Unit
    """What every `seq` counts: an archive's events, or the lines of a runtime trace."""
    evidence: list[Evidence]
    notes: list[str]
    next_steps: list[str]
    failures: list[Failure]
    original: Failure | None
    original_location: FaultLocation | None
    reproduced: bool | None
    signature: str | None
    signature_is_weak: bool
    known_issue: KnownIssue | None
    repeat: Repeats | None
    trials: list[TrialRow]
    not_tried: list[Untried]
    problems: list[Problem]
    blind_spots: list[str]
    mismatch: DifferingReadBack | None
    memory: MemoryUse | None
    kernel_code: list[KernelCode]
    fidelity: Fidelity

    gpu_node: str | None
    grid: str | None
    workgroup: str | None
    kernarg_address: Hex | None
    failing_api: str | None
    failing_event_seq: int | None
    failing_call_index: int | None
    failing_thread: int | None
    last_progress_kernel: str | None
    last_event_kernel: str | None
    kernels_launched: int | None
    d2h_pass: int | None
    d2h_fail: int | None
    d2h_attempted: int | None
    replay: Replay | None
    replay_signal: int | None
    replay_device: str | None
    loaded_libraries: list[str]
    reader_format_version: int | None

    archive: str | None
    process: str | None
    processes: list[ProcessRow]
    archive_format_version: int | None
    archive_complete: str | None
    archive_events: int | None
    archive_kernels: int | None
    archive_kernel_names: list[str]
    capture_hip_so: str | None
    capture_hip_runtime_version: str | None
    capture_comgr_version: str | None
    capture_gcn_arch: str | None
    capture_device_name: str | None
    capture_device_count: int | None

    sources: list[str]
    reproduce_command: str | None
    omitted: dict[str, int]
    tool_version: str


class FindingReport(Struct, frozen=True):
    """A finding, with what is shown or grouped beside it and is no key of its JSON."""

    finding: Finding
    steps: list[Step]
    charts: Charts | None
    architecture: str | None
    cause: str | None = None
    """The id of the tool's own cause, which a known issue can replace in the finding."""
    found: list[str] = []
    """The known issues' `log` expressions that the input matches."""
    failures: list[Failure] = []
    """All of them, where the finding has room for only the first."""
    nameless_signature: str | None = None
    arguments: list[str] = []
    """Of the launch that failed, in words."""
    beyond_the_place: str = ""
    """What the location's description has, and the summary has not."""
