"""All that is known about one failure, as the workflows gather it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from triage.analysis.record.history import History
from triage.analysis.record.study import Study
from triage.analysis.verdict.decide import Verdict, decide
from triage.analysis.verdict.position import Position
from triage.model.capture import Census, Manifest
from triage.model.finding import Fidelity, Replay, Step
from triage.model.kernels import KernelCode
from triage.model.observations import Evidence, Log, Observation, Sign
from triage.model.verdicts import FaultClass


@dataclass(frozen=True, slots=True)
class Capture:
    """One process, read to its end."""

    path: str
    name: str
    manifest: Manifest | None
    census: Census
    study: Study
    fidelity: Fidelity
    read_code: Callable[[Sequence[str]], tuple[list[KernelCode], list[str]]]
    """The compiled forms of the named kernels, and what could not be read."""
    kernels_elsewhere: frozenset[str | None] = frozenset()
    """Some of those that the capture's other processes launched."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The same process, read to the point where its replay failed."""

    position: Position
    study: Study
    history: History | None = None
    """Of the buffer that a mismatching copy read back."""


@dataclass(frozen=True, slots=True)
class Obstacle:
    """Why a replay is certain to fail."""

    fault_class: FaultClass
    reason: str
    values: dict[str, str] = field(default_factory=dict)

    def as_log(self) -> Log:
        evidence = Evidence("preflight", None, self.reason)
        values = self.values | {"reason": self.reason}
        return Log("preflight", [Observation(Sign.ERROR, evidence, values, self.fault_class)])


@dataclass(slots=True)
class Case:
    logs: list[Log] = field(default_factory=list)
    original_logs: list[Log] = field(default_factory=list)
    info_logs: list[Log] = field(default_factory=list)
    capture: Capture | None = None
    obstacles: list[Obstacle] = field(default_factory=list)
    replay: Replay | None = None
    reader_version: int | None = None
    notes: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Verdicts:
    top: Verdict
    logs: Verdict
    original: Verdict
    preflight: Verdict
    info: Verdict

    @property
    def top_is_original(self) -> bool:
        """Whether the top verdict's addresses are recorded ones."""
        run = self.top.run
        return not run.is_replay and (self.top is self.original or bool(run.value("captured")))


def judge(case: Case) -> Verdicts:
    """The top verdict describes the replay if there was one, else the log, else the archive."""
    logs, original, info = decide(case.logs), decide(case.original_logs), decide(case.info_logs)
    preflight = decide([obstacle.as_log() for obstacle in case.obstacles[:1]])
    spun_on_a_gap = (
        preflight.fault_class is FaultClass.ARCHIVE_DAMAGED
        and logs.incident is not None
        and logs.incident.cause.sign in (Sign.TIME_LIMIT, Sign.STALL)
        and logs.run.is_replay
    )
    if spun_on_a_gap:
        top = preflight
    elif logs.run.is_replay or logs.fault_class is not FaultClass.UNKNOWN:
        top = logs
    else:
        top = next((verdict for verdict in (original, preflight, info) if verdict.incident), logs)
    return Verdicts(top, logs, original, preflight, info)
