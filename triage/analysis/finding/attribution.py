"""Names a kernel, on one of three grounds, or says why it cannot."""

from triage.analysis import kernel_names
from triage.analysis.finding.scene import Blame, Scene
from triage.analysis.finding.synchronized import by_serialization, by_wait
from triage.analysis.verdict.decide import Verdict
from triage.analysis.verdict.incidents import Incident
from triage.model.hip_errors import STICKY_CODES, STREAM_CAPTURE_CODES
from triage.model.observations import Sign
from triage.model.operations import Transfer
from triage.model.verdicts import Attribution, FaultClass

_LAUNCH_FAILURE = 719


def blame(verdict: Verdict, scene: Scene) -> Blame:
    incident, result = verdict.incident, Blame()
    if incident is None:
        return result
    if _is_launch_error(incident):
        result.kernel, result.ground = incident.value("launched"), Attribution.RUNTIME
        result.notes.append("The runtime refused this launch, so the kernel never ran.")
        return result
    if incident.cause.number("code") in STREAM_CAPTURE_CODES and incident.run.is_replay:
        result.notes.append(
            "Playback waited inside a stream capture, where waiting is not allowed. That is the "
            "replay's doing and no kernel's."
        )
    if not is_gpu_failure(incident):
        return result
    names = _names_in_all_reports(verdict, incident)
    if len(names) > 1:
        result.candidates = [(name, None, "named in a fault report") for name in names]
        result.notes.append(f"The fault reports name {len(names)} kernels, so none is blamed.")
        return result
    for ground in (_by_runtime, by_wait, by_serialization, _by_elimination):
        if not result.kernel:
            ground(incident, scene, result)
    return result


def is_gpu_failure(incident: Incident) -> bool:
    if incident.fault_class is FaultClass.REPLAY_OOM:
        return incident.is_reported_by_gpu
    return (
        incident.fault_class.can_be_a_kernels_doing
        or incident.cause.number("code") == _LAUNCH_FAILURE
    )


def reported_kernel(incident: Incident) -> str | None:
    """The one kernel that an incident's own reports name, if they name exactly one."""
    names = _names_in(incident)
    rivals = incident.all_values("cut_kernel")
    if len(names) != 1 or not is_gpu_failure(incident):
        return None
    return names[0] if all(kernel_names.could_be(cut, names[0]) for cut in rivals) else None


def _is_launch_error(incident: Incident) -> bool:
    cause = incident.cause
    return (
        cause.sign is Sign.LAUNCH_FAILED
        and incident.fault_class is FaultClass.REPLAY_FATAL_API
        and cause.number("code") not in STICKY_CODES | STREAM_CAPTURE_CODES
    )


def _names_in(incident: Incident) -> list[str]:
    """A disassembled function may be a callee, so it counts only when nothing else is named."""
    names = incident.all_values("kernel")
    if not names and not incident.all_values("cut_kernel"):
        names = [r.values["function"] for r in incident.reports if r.sign is Sign.FUNCTION_AT_FAULT]
    return kernel_names.distinct(names)


def _names_in_all_reports(verdict: Verdict, incident: Incident) -> list[str]:
    others = [other for other in verdict.incidents if other.fault_class.is_workload_failure]
    return kernel_names.distinct(
        name for each in (incident, *others) for name in (*_names_in(each), *each.doubtful_names)
    )


def _by_runtime(incident: Incident, scene: Scene, result: Blame) -> None:
    cut_names = incident.all_values("cut_kernel")
    result.kernel = reported_kernel(incident)
    if cut_names and not _names_in(incident) and scene.inventory.is_whole:
        fits = [
            name
            for name in scene.inventory.names
            if all(kernel_names.could_be(cut, name) for cut in cut_names)
        ]
        result.kernel = fits[0] if len(fits) == 1 else None
    if result.kernel:
        result.ground = Attribution.RUNTIME
        if cut_names and not _names_in(incident):
            result.notes.append("The report cuts the name short. Only one recorded kernel fits it.")
        return
    leads = [
        *((name, "named in the fault report, but cut short") for name in cut_names),
        *((name, "named in the fault report") for name in _names_in(incident)),
        *((name, "named in one of several ranks' reports") for name in incident.doubtful_names[:1]),
    ]
    if incident.cause.sign is Sign.GPU_FAULT and "function" in incident.cause.values:
        leads.append((incident.cause.values["function"], "the outermost frame of the report"))
    result.candidates += [(name, None, reason) for name, reason in leads]


def _by_elimination(incident: Incident, scene: Scene, result: Blame) -> None:
    names, run = scene.inventory.names, incident.run
    if len(names) != 1 or not scene.inventory.is_whole or scene.inventory.has_namesakes:
        return
    # Neither a time limit nor the driver's log shows that this program's GPU work was at fault.
    if incident.cause.sign in (Sign.TIME_LIMIT, Sign.GPU_RESET, Sign.DRIVER_FAULT):
        result.candidates.append((names[0], None, "the only kernel in the capture"))
        return
    if scene.unfinished is not None:
        could_run = any(not isinstance(work, Transfer) for work in scene.unfinished)
    else:
        done = run.trace.launch and run.trace.launch.finished
        could_run = not done or scene.inventory.has_graphs or bool(run.value("sole_kernel"))
    mentioned = [name for name, _, _ in result.candidates]
    mentioned += [run.trace.launch.name] if run.trace.launch else []
    contradicted = any(
        not kernel_names.same_kernel(name, names[0]) and not kernel_names.could_be(name, names[0])
        for name in mentioned
    )
    if could_run and not contradicted:
        result.kernel, result.ground = names[0], Attribution.SOLE_KERNEL
        result.notes = [
            "The kernel is inferred: it is the only one in the capture. A copy can fault too."
        ]
