"""The one place where a verdict is decided. It sees all logs, so their order cannot matter."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from triage.analysis.verdict.incidents import Incident, incidents_of, same_page
from triage.analysis.verdict.runs import Run, split_runs
from triage.model.observations import Log, Sign
from triage.model.verdicts import FaultClass, Outcome


@dataclass
class Verdict:
    """The run that the finding describes, and all else that the logs hold."""

    run: Run = field(default_factory=Run)
    incident: Incident | None = None
    incidents: list[Incident] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)

    @property
    def fault_class(self) -> FaultClass:
        if self.incident:
            return self.incident.fault_class
        return FaultClass.REPLAY_PASS if self.run.has_passed else FaultClass.UNKNOWN


def decide(logs: Sequence[Log]) -> Verdict:
    """The earliest workload failure; if there is none, the last run."""
    each = sorted((_decide_one(log) for log in logs), key=_precedence)
    if not each:
        return Verdict()
    incidents = _merged([verdict.incidents for verdict in each])
    leaders = each
    if not any(verdict.fault_class.is_workload_failure for verdict in each):
        replays = [v for v in each if v.run.is_replay and v.fault_class is not FaultClass.UNKNOWN]
        leaders = replays or each
    leader = leaders[0]
    runs = [run for verdict in each for run in verdict.runs]
    return Verdict(leader.run, leader.incident, incidents, runs)


def _decide_one(log: Log) -> Verdict:
    runs = split_runs(log)
    by_run = [incidents_of(run) for run in runs]
    incidents = [incident for found in by_run for incident in found]
    for incident in incidents:
        if incident.fault_class.is_workload_failure:
            return Verdict(incident.run, incident, incidents, runs)
    for run, found in zip(reversed(runs), reversed(by_run), strict=True):
        if found or run.having(Sign.PASS, Sign.FAIL, Sign.RUN_START):
            return Verdict(run, next(iter(found), None), incidents, runs)
    return Verdict(runs[-1], None, incidents, runs)


def _precedence(verdict: Verdict) -> tuple[object, ...]:
    """Separate files share no clock, so a cause beats its consequences, and content breaks ties."""
    incident = verdict.incident
    if incident is None:
        strength = 7 if verdict.fault_class is FaultClass.REPLAY_PASS else 11
        return (strength, not verdict.run.is_replay, _content(verdict))
    return (
        _strength(incident),
        not verdict.run.is_replay,
        incident.cause.sign.value,
        incident.value("kernel") is None,
        _content(verdict),
    )


def _strength(incident: Incident) -> int:
    fault_class, sign = incident.fault_class, incident.cause.sign
    if fault_class is FaultClass.HARDWARE_ERROR:
        return 1
    if sign is Sign.TIME_LIMIT:
        return 6 if fault_class is FaultClass.HANG else 10
    if fault_class.is_workload_failure:
        is_cause = incident.is_reported_by_gpu and sign is not Sign.GPU_RESET
        return 0 if is_cause else 4 if fault_class is FaultClass.NAN_INF_DIVERGENCE else 2
    return {FaultClass.REPLAY_OOM: 5, FaultClass.REPLAY_CRASHED: 9}.get(fault_class, 8)


def _content(verdict: Verdict) -> tuple[object, ...]:
    """The whole log counts: a later run decides what merges with another file's fault."""
    runs = (verdict.run, *verdict.runs)
    messages = [
        [(repr(sorted(seen.values.items())), seen.sign.name) for seen in run.observations]
        for run in runs
    ]
    return messages, [seen.evidence.source for seen in verdict.run.observations[:1]]


def _merged(by_log: list[list[Incident]]) -> list[Incident]:
    """One fault that shows in two files, such as a program's log and dmesg, is one incident."""
    merged: list[Incident] = []
    for incidents in by_log:
        earlier = list(merged)
        for incident in incidents:
            twin = next((other for other in earlier if _is_same_fault(other, incident)), None)
            if twin:
                twin.reports += incident.reports
            else:
                merged.append(incident)
    return merged


def _is_same_fault(first: Incident, second: Incident) -> bool:
    nodes = {first.value("node"), second.value("node")}
    return (
        first.fault_class.outcome is second.fault_class.outcome is Outcome.MAF
        and same_page(first.address, second.address)
        and None in nodes
        and first.cause.sign is not second.cause.sign
    )
