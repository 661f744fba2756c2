"""One diagnostic run: what it shows by itself, and whether it counts."""

from msgspec import Struct

from triage.analysis.diagnosis import Diagnosis
from triage.analysis.traced_processes import list_all
from triage.hip.kernel_names import may_share_a_kernel
from triage.model import observations as seen
from triage.model.addresses import NEAR_NULL
from triage.model.finding import TrialRow
from triage.model.modes import Mode, Modes
from triage.model.verdicts import FaultClass, Outcome
from triage.wording.reasons import WhyNotCounted
from triage.wording.statement import Statement


class Attempt(Struct, frozen=True, eq=False):
    modes: Modes
    diagnosis: Diagnosis
    settings: dict[str, str]
    command: str
    log: str
    seconds: float
    was_cut: bool = False
    """Ctrl-C or the budget ended it."""

    @property
    def fault_class(self) -> FaultClass:
        """A replay that was set aside has none: its diagnosis is of the original run."""
        return FaultClass.UNKNOWN if self.diagnosis.lone_replay else self.diagnosis.fault_class

    @property
    def kernel(self) -> str | None:
        return None if self.diagnosis.lone_replay else self.diagnosis.kernel

    @property
    def has_failed(self) -> bool:
        return not self.was_cut and self.fault_class.is_workload_failure

    @property
    def has_failed_on_the_gpu(self) -> bool:
        incident = self.diagnosis.verdict.incident
        return self.has_failed and incident is not None and incident.is_gpu_failure

    @property
    def has_passed(self) -> bool:
        return not self.was_cut and self.diagnosis.fault_class.outcome is Outcome.PASS

    @property
    def has_only_other_data(self) -> bool:
        return self.has_failed and self.diagnosis.fault_class is FaultClass.NAN_INF_DIVERGENCE

    @property
    def why_not_counted(self) -> Statement | None:
        if self.was_cut:
            return WhyNotCounted.CUT()
        if self.diagnosis.lone_replay:
            return WhyNotCounted.NO_PEERS()
        mode = self.modes[-1]
        if mode in (Mode.WAITS, Mode.TRACED, Mode.NO_CACHES) or self.shows(mode):
            return None
        return WhyNotCounted.NO_WAVES() if mode is Mode.AGENT else WhyNotCounted.NOT_SHOWN_ON()

    def shows(self, mode: Mode) -> bool:
        """Whether the log itself shows that a mode was on."""
        verdict, location = self.diagnosis.verdict, self.diagnosis.location
        run = verdict.run
        if any(line.mode is mode for line in run.having(seen.ModeOn)):
            return True
        match mode:
            case Mode.NO_WAITS:
                return not any(trace.waits_seen for trace in run.traces)
            case Mode.GUARD_BLOCKS:
                return run.has(seen.GuardFault) or (location is not None and location.guard is mode)
            case Mode.NO_PLACEMENT:
                # A fault loses playback's own line, which goes to stdout.
                pairs = [pair for pair in verdict.trace.pairs if pair.live]
                return bool(pairs) and all(int(pair.live) != pair.recorded for pair in pairs)
            case Mode.SERIALIZED:
                return any(process.trace.serialized_by for process in list_all([run]))
            case Mode.AGENT:
                return run.has(seen.StoppedWave, seen.SoundWave)
        return False

    def fails_like(self, other: "Attempt") -> bool:
        """Whether nothing tells the two failures apart but where their buffers lie."""
        ours, theirs = self.diagnosis, other.diagnosis
        if not (
            self.has_failed and other.has_failed and self.fault_class.is_like(other.fault_class)
        ):
            return False
        if not self.has_failed_on_the_gpu:
            return ours.signature == theirs.signature
        if len({d.address < NEAR_NULL for d in (ours, theirs) if d.address is not None}) > 1:
            return False
        return may_share_a_kernel(ours.possible_kernels, theirs.possible_kernels)

    def as_row(self) -> TrialRow:
        fault_class, why_not = self.fault_class, self.why_not_counted
        result = (fault_class.outcome, fault_class, self.kernel)
        how = (self.log, self.command, str(why_not) if why_not else None)
        return TrialRow(str(self.modes[-1]), self.settings, *result, *how)
