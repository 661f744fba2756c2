"""Which verdict leads: among a log's runs, and among logs, inputs, replays and processes."""

from collections.abc import Sequence
from enum import IntEnum, auto

from msgspec import Struct
from msgspec.structs import asdict, replace

from triage.analysis.verdict.incidents import Incident, incidents_of, join_across_logs
from triage.analysis.verdict.peers import ENDING_A_JOB
from triage.model import observations as seen
from triage.model.run import Log, Run, Trace, Trial
from triage.model.verdicts import FaultClass
from triage.wording.statement import Statement


class Rank(IntEnum):
    """How much a verdict proves, most first: a cause ranks above what it can bring about."""

    CAUSE_ON_GPU = auto()
    HARDWARE_ERROR = auto()
    WORKLOAD_FAILURE = auto()
    DIFFERING_DATA = auto()
    OUT_OF_MEMORY = auto()
    HANG_BY_TIME_LIMIT = auto()
    PASS = auto()
    SET_UP_FAILURE = auto()
    BARE_SIGNAL = auto()
    TIMEOUT = auto()
    NOTHING = auto()


_RANK_OF_CLASS = {
    FaultClass.HARDWARE_ERROR: Rank.HARDWARE_ERROR,
    FaultClass.NAN_INF_DIVERGENCE: Rank.DIFFERING_DATA,
    FaultClass.REPLAY_OOM: Rank.OUT_OF_MEMORY,
    FaultClass.REPLAY_PASS: Rank.PASS,
    FaultClass.REPLAY_CRASHED: Rank.BARE_SIGNAL,
    FaultClass.TIMEOUT: Rank.TIMEOUT,
    FaultClass.UNKNOWN: Rank.NOTHING,
}
_MOST_TELLING_FIRST = (
    *(seen.GpuFault, seen.FaultBracket, seen.DriverFault, seen.Trap, seen.QueueAbort),
    *(seen.QueueError, seen.HardwareError, seen.GpuReset, seen.WaitFailed, seen.LaunchFailed),
    *(seen.FatalError, seen.UnspecifiedError, seen.Stall, seen.Mismatch, object),
)


class Verdict(Struct, frozen=True):
    """The run that leads some logs, with all else that they hold."""

    run: Run = Run()
    incident: Incident | None = None
    incidents: Sequence[Incident] = ()
    runs: Sequence[Run] = ()
    logs: Sequence[Log] = ()

    @property
    def fault_class(self) -> FaultClass:
        if self.incident:
            return self.incident.fault_class
        is_pass = self.run.has_passed or self.run.has_ended_normally
        return FaultClass.REPLAY_PASS if is_pass else FaultClass.UNKNOWN

    @property
    def cause(self) -> seen.Symptom | None:
        return self.incident.cause if self.incident else None

    @property
    def trace(self) -> Trace:
        return self.run.trace_of(self.cause.origin if self.cause else seen.Origin())

    @property
    def rank(self) -> Rank:
        if self.fault_class in _RANK_OF_CLASS:
            return _RANK_OF_CLASS[self.fault_class]
        if not self.fault_class.is_workload_failure:
            return Rank.SET_UP_FAILURE
        if isinstance(self.cause, seen.TimeLimit):
            return Rank.HANG_BY_TIME_LIMIT
        if isinstance(self.cause, seen.GpuReport) and not isinstance(self.cause, seen.GpuReset):
            return Rank.CAUSE_ON_GPU
        return Rank.WORKLOAD_FAILURE


class Inputs(Struct, frozen=True):
    """All that is known of one attempt besides its recording. Each log is judged only once."""

    log: Verdict = Verdict()
    original: Verdict = Verdict()
    info: Verdict = Verdict()
    preflight: Verdict = Verdict()
    trial: Trial | None = None
    reader_version: int | None = None
    notes: Sequence[Statement] = ()

    def with_obstacle(self, obstacle: seen.FatalError | None) -> "Inputs":
        incidents = [Incident(Run(), obstacle)] if obstacle else []
        return replace(self, preflight=Verdict(Run(), next(iter(incidents), None), incidents))

    def with_trial(self, trial: Trial) -> "Inputs":
        notes = [*self.notes, *trial.notes]
        return replace(self, log=decide([trial.log]), trial=trial, notes=notes)

    @property
    def all_logs(self) -> Sequence[Log]:
        return (*self.log.logs, *self.original.logs, *self.info.logs)

    @property
    def of_the_program(self) -> Verdict:
        """What the program's own run said, as against a replay of it."""
        own = [each for each in (self.original, self.log) if each.logs and not each.run.is_replay]
        return next((each for each in own if each.incident), own[0] if own else Verdict())

    def without_replays(self) -> "Inputs":
        logs = [log for log in self.log.logs if not any(run.is_replay for run in log.runs)]
        return replace(self, log=decide(logs))

    @property
    def verdict(self) -> Verdict:
        """The verdict to describe: the replay's if there was one, else the first that says any."""
        log, is_damaged = self.log, self.preflight.fault_class is FaultClass.ARCHIVE_DAMAGED
        # Playback spins on a gap in the sequence ids, which only looks like a hang.
        if is_damaged and log.run.is_replay and isinstance(log.cause, seen.TimeLimit | seen.Stall):
            return self.preflight
        if log.run.is_replay or log.rank is not Rank.NOTHING:
            return log
        return next((v for v in (self.original, self.preflight, self.info) if v.incident), log)


def decide(logs: Sequence[Log]) -> Verdict:
    """Judge logs together. Their order changes nothing."""
    each = [_decide_one(log) for log in logs]
    if len(each) < 2:
        return each[0] if each else Verdict()
    each.sort(key=lambda verdict: (_precedence(verdict), _content(verdict)))
    incidents = join_across_logs([verdict.incidents for verdict in each])
    runs = [run for verdict in each for run in verdict.runs]
    return replace(_first_to_fail(each), incidents=incidents, runs=runs, logs=logs)


def leader(verdicts: Sequence[Verdict]) -> Verdict:
    """Pick among verdicts that share no clock: the best ranked, and of equals the first.

    Unless the workload failed, a replay that has a verdict outweighs every other log.
    """
    if not any(verdict.fault_class.is_workload_failure for verdict in verdicts):
        verdicts = [v for v in verdicts if v.run.is_replay and v.rank < Rank.NOTHING] or verdicts
    return min(verdicts, key=_precedence)


def _first_to_fail(verdicts: Sequence[Verdict]) -> Verdict:
    """Put a rank's own failure above its peers' reports of it, when each has a file."""
    lead = leader(verdicts)
    if not (lead.cause and lead.cause.follows_a_peer):
        return lead
    own = [each for each in verdicts if each.cause and _is_a_ranks_own(each.cause, each.run)]
    return leader(own) if own else lead


def _is_a_ranks_own(cause: seen.Symptom, run: Run) -> bool:
    if isinstance(cause, seen.Signal):
        return cause.number not in ENDING_A_JOB
    return not (run.is_replay or cause.follows_a_peer or isinstance(cause, seen.TimeLimit))


def _decide_one(log: Log) -> Verdict:
    """Judge a log by its own order: the earliest workload failure, or else the last run."""
    by_run = [incidents_of(run) for run in log.runs]
    incidents = [incident for found in by_run for incident in found]
    whole = Verdict(log.runs[-1], None, incidents, log.runs, [log])
    for incident in incidents:
        if incident.fault_class.is_workload_failure:
            return replace(whole, run=incident.run, incident=incident)
    for run, found in zip(reversed(log.runs), reversed(by_run), strict=True):
        if found or run.has(seen.Pass, seen.Fail, seen.RunStart, seen.CommandStart):
            return replace(whole, run=run, incident=next(iter(found), None))
    return whole


def _precedence(verdict: Verdict) -> tuple[Rank, bool, int, bool]:
    kinds = (isinstance(verdict.cause, kind) for kind in _MOST_TELLING_FIRST)
    is_named = verdict.incident and any(not name.is_cut for name in verdict.incident.names)
    return verdict.rank, not verdict.run.is_replay, list(kinds).index(True), not is_named


def _content(verdict: Verdict) -> tuple[object, ...]:
    """Order equal logs by all that they say: a later run decides what joins another's fault."""

    def said(message: seen.Observation) -> list[tuple[str, str]]:
        values = asdict(message).items()
        common = seen.Observation.__struct_fields__
        return sorted((key, str(v)) for key, v in values if v is not None and key not in common)

    runs = (verdict.run, *verdict.runs)
    messages = [[(said(each), type(each).__name__) for each in run.observations] for run in runs]
    return messages, verdict.logs[0].source
