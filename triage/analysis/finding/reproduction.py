"""Lists every failure, and compares a replay's with the captured run's own."""

from triage.analysis import kernel_names
from triage.analysis.finding.attribution import reported_kernel
from triage.analysis.finding.case import Verdicts
from triage.analysis.verdict.incidents import Incident
from triage.model.finding import Failure, Finding
from triage.model.verdicts import FaultClass, Outcome
from triage.model.wording import clipped

# Without the assertion's text, which many builds do not print, an assert is a bare abort.
_TRAPS = {FaultClass.DEVICE_ASSERT, FaultClass.REPLAY_ABORTED}


def add_failures(finding: Finding, verdicts: Verdicts) -> None:
    top = verdicts.top
    groups = {id(v): v for v in (top, verdicts.logs, verdicts.preflight)}.values()
    finding.failures = [
        as_failure(incident, finding.kernel_name if incident is top.incident else None)
        for verdict in groups
        for incident in verdict.incidents
        if incident.fault_class.is_failure
    ]
    original = verdicts.original.incident
    if top is verdicts.original and original:
        finding.original = as_failure(original, finding.kernel_name)
    elif original:
        finding.original = as_failure(original, None)
        finding.reproduced = _reproduced(finding, finding.original)
    elif top.incident and not top.run.is_replay and _a_replay_passed(verdicts):
        finding.original, finding.reproduced = as_failure(top.incident, finding.kernel_name), False


def as_failure(incident: Incident, blamed: str | None) -> Failure:
    return Failure(
        outcome=incident.fault_class.outcome,
        fault_class=incident.fault_class,
        kernel_name=blamed or reported_kernel(incident),
        fault_address=None if incident.address is None else hex(incident.address),
        fault_reason=clipped(incident.value("reason") or "", 200) or None,
        gpu_node=clipped(incident.value("node") or "", 20) or None,
        source=incident.cause.evidence.source,
        line=incident.cause.evidence.line,
    )


def kernels_match(finding: Finding) -> bool:
    original = finding.original.kernel_name if finding.original else None
    return bool(
        finding.reproduced
        and finding.kernel_name
        and original
        and kernel_names.same_kernel(finding.kernel_name, original)
    )


def _a_replay_passed(verdicts: Verdicts) -> bool:
    return verdicts.top.fault_class.is_workload_failure and any(
        run.has_passed for run in verdicts.logs.runs
    )


def _reproduced(replay: Finding, original: Failure) -> bool | None:
    """None when the replay never came far enough to tell."""
    classes = {replay.fault_class, original.fault_class}
    alike = (
        len(classes) == 1 or classes == _TRAPS or replay.outcome is original.outcome is Outcome.MAF
    )
    if not alike:
        ran = replay.outcome is Outcome.PASS or replay.fault_class.is_workload_failure
        return False if ran else None
    if replay.kernel_name and original.kernel_name:
        return kernel_names.same_kernel(replay.kernel_name, original.kernel_name)
    buffers = [
        place.allocation for place in (replay.fault_location, replay.original_location) if place
    ]
    if len({buffer.alloc_seq for buffer in buffers if buffer}) > 1:
        return False
    return replay.fault_class.is_failure or None
