"""Lists every failure, and compares a replay's with the captured run's own."""

from collections.abc import Sequence

from msgspec import Struct

from triage.analysis.attribution.runtime import reported_kernel
from triage.analysis.state.location import Location
from triage.analysis.verdict.incidents import Incident
from triage.analysis.verdict.precedence import Inputs
from triage.hip.kernel_names import same_kernel
from triage.model.finding import Failure
from triage.model.verdicts import TRAPS, Outcome
from triage.wording import clipped


class Reproduction(Struct, frozen=True):
    original: Failure | None = None
    reproduced: bool | None = None
    """None if there is nothing to compare, or the replay never came far enough to tell."""
    kernels_agree: bool = False


def list_failures(inputs: Inputs, kernel: str | None) -> list[Failure]:
    """List the inputs' failures, the described input's first. `kernel` is the leading one's."""
    verdict = inputs.verdict
    incidents = (*verdict.incidents, *inputs.log.incidents, *inputs.preflight.incidents)
    return [
        _as_failure(incident, kernel if incident is verdict.incident else None)
        for incident in dict.fromkeys(incidents)
        if incident.fault_class.is_failure
    ]


def compare_with_original(
    inputs: Inputs, kernel: str | None, locations: Sequence[Location | None]
) -> Reproduction:
    """Find the original failure, and say whether the described run failed the same way."""
    verdict, incident = inputs.verdict, inputs.original.incident
    if incident is None:
        a_replay_passed = any(run.has_passed for run in inputs.log.runs)
        is_programs = verdict.fault_class.is_workload_failure and not verdict.run.is_replay
        if verdict.incident and is_programs and a_replay_passed:
            return Reproduction(_as_failure(verdict.incident, kernel), reproduced=False)
        return Reproduction()
    if verdict is inputs.original:
        return Reproduction(_as_failure(incident, kernel))
    original, ours = _as_failure(incident, None), verdict.fault_class
    classes = {ours, original.fault_class}
    both_faulted = ours.outcome is original.outcome is Outcome.MAF
    if not (len(classes) == 1 or classes == TRAPS or both_faulted):
        ran = ours.outcome is Outcome.PASS or ours.is_workload_failure
        return Reproduction(original, False if ran else None)
    if kernel and original.kernel_name:
        agree = same_kernel(kernel, original.kernel_name)
        return Reproduction(original, agree, agree)
    if len({place.fit.allocation.seq for place in locations if place and place.fit}) > 1:
        return Reproduction(original, reproduced=False)
    return Reproduction(original, ours.is_failure or None)


def _as_failure(incident: Incident, kernel: str | None) -> Failure:
    return Failure(
        outcome=incident.fault_class.outcome,
        fault_class=incident.fault_class,
        kernel_name=kernel or reported_kernel(incident),
        fault_address=None if incident.address is None else hex(incident.address),
        fault_reason=clipped(incident.reason or "", 200) or None,
        gpu_node=clipped(incident.node or "", 20) or None,
        source=incident.cause.evidence.source,
        line=incident.cause.evidence.line,
    )
