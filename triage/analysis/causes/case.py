"""From a diagnosis to the facts that conditions are matched against."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from triage.analysis.causes.conditions import Case, Trait
from triage.analysis.diagnosis import Diagnosis
from triage.analysis.known_issues import case_of_labels
from triage.analysis.verdict.timeline import same_page
from triage.hip.kernel_names import family
from triage.hip.targets import processor, target_of_override, target_of_product
from triage.model import observations as seen
from triage.model.excerpt import Excerpt
from triage.model.facts import DriverReport, Environment, Platform
from triage.model.run import Log, first_known
from triage.model.verdicts import Cause
from triage.wording import clipped

_KERNEL_LOG = r"amdgpu [0-9a-f]{4}:|(?:^|:\d\d\S* (?:\S+ )?)kernel: |^\[ *\d+\.\d{6}\] |\[drm\b"
_OF_CAUSE = {
    Cause.HOST_OUT_OF_MEMORY: Trait.HOST_MEMORY,
    Cause.MAPPING_LIMIT: Trait.MAPPING_LIMIT,
    Cause.PLAYBACK_LIMIT: Trait.PLAYBACK_LIMIT,
}
_OF_PLATFORM = {
    Platform.WINDOWS: {Trait.WINDOWS},
    Platform.WSL: {Trait.WSL, Trait.POSIX},
    Platform.LINUX: {Trait.LINUX, Trait.POSIX},
}


def case_of(diagnosis: Diagnosis) -> Case:
    verdict, kernel = diagnosis.verdict, diagnosis.kernel
    incident, logs = verdict.incident, list_logs(diagnosis)
    environment, driver = _environment(diagnosis, logs), driver_report_of(diagnosis)
    implied = target_of_product(environment.gpu or "")
    lines = [*incident.reports(seen.Observation), *incident.effects] if incident else []
    return replace(
        case_of_labels(
            verdict.fault_class,
            diagnosis.signature.text,
            kernel,
            diagnosis.execution.nameless_signature,
        ),
        family=kernel and family(kernel),
        archs=environment.archs or list(filter(None, [implied])),
        environment=environment,
        traits=_traits(diagnosis, logs, environment),
        client=driver.client if driver else None,
        messages=[line.evidence for line in lines],
        reason=(incident and incident.reason) or "",
        excerpts=[_from_its_command_on(log, verdict.cause) for log in logs],
    )


def list_logs(diagnosis: Diagnosis) -> list[Log]:
    """List the logs of the verdict: the one that holds it, and then the others by name."""
    verdict = diagnosis.verdict
    return sorted(
        verdict.logs or diagnosis.inputs.original.logs,
        key=lambda log: (not any(run is verdict.run for run in log.runs), log.source),
    )


def driver_report_of(diagnosis: Diagnosis) -> DriverReport | None:
    incident = diagnosis.verdict.incident
    reports = incident.reports(seen.GpuReport) if incident else []
    # A kernel log that is given beside a program's can hold other processes' faults.
    own = [r for r in reports if r is reports[0] or same_page(r.address, diagnosis.address)]
    if reports and isinstance(reports[0], seen.DriverFault | seen.GpuReset):
        own = reports
    return first_known(report.driver for report in own)


def _from_its_command_on(log: Log, symptom: seen.Symptom | None) -> Excerpt:
    """Leave out what earlier commands printed. Later ones, such as dmesg, can explain it."""
    if symptom and symptom.evidence.source != log.source:
        return log.excerpt
    start = log.command_of(symptom.line if symptom else None)
    return log.excerpt.between(start, log.excerpt.last_line) if start > 1 else log.excerpt


def _judge_override(stated: Environment) -> set[Trait]:
    """Under an override the runtime reports that target, so only a product's name can agree."""
    target = target_of_override(stated.settings.get("HSA_OVERRIDE_GFX_VERSION", ""))
    product = target_of_product(stated.gpu or "")
    real = [product] if product and not stated.archs[1:] else stated.archs
    if target is None or not real:
        return set()
    # All of gfx103x runs the same code.
    differs = [gpu != target and not (gpu[:6] == target[:6] == "gfx103") for gpu in real]
    if all(differs):
        return {Trait.FOREIGN_OVERRIDE}
    return {Trait.IDLE_OVERRIDE} if not any(differs) and (product or real != [target]) else set()


def _environment(diagnosis: Diagnosis, logs: Sequence[Log]) -> Environment:
    """Take each fact from the first that states it: the replay, the logs, the capture."""
    device, state = diagnosis.verdict.run.last(seen.ReplayDevice), diagnosis.at_end
    manifest = state.summary.manifest if state else None
    stated = [Environment(archs=_as_archs([device.architecture]))] if device else []
    stated += [log.environment for log in logs]
    if manifest:
        gpu = manifest.device_name and clipped(manifest.device_name, 80)
        stated.append(Environment(archs=_as_archs(manifest.architectures), gpu=gpu))
    facts = {key: value for each in stated[::-1] for key, value in asdict(each).items() if value}
    framed = next((each for each in stated if each.framework), Environment())
    archs = facts.get("archs", [])
    return replace(
        Environment(**facts),
        arch=archs[0] if len(archs) == 1 else None,
        framework_version=framed.framework_version,
    )


def _as_archs(targets: Sequence[str | None]) -> list[str]:
    return list(dict.fromkeys(processor(target)[:20] for target in targets if target))[:8]


def _traits(diagnosis: Diagnosis, logs: Sequence[Log], stated: Environment) -> frozenset[Trait]:
    run, symptom = diagnosis.verdict.run, diagnosis.verdict.cause
    is_the_drivers = isinstance(symptom, seen.DriverFault) or (
        isinstance(symptom, seen.GpuReset) and symptom.node is None
    )
    traits = {
        Trait.BARE_LOG: bool(logs) and not (run.is_replay or diagnosis.at_end),
        Trait.REPLAY: run.is_replay,
        Trait.ARCHIVE: diagnosis.at_end is not None,
        Trait.TRACE: run.is_traced_command or diagnosis.traced is not None,
        Trait.KERNEL_LOG: is_the_drivers or any(map(_holds_a_kernel_log, logs)),
        Trait.ONLY_IN_KERNEL_LOG: is_the_drivers,
        Trait.SEVERAL_ARCHS: len(stated.archs) > 1,
        Trait.GPU_RESET: isinstance(symptom, seen.GpuReset),
        Trait.KILLED: isinstance(symptom, seen.Signal) and symptom.is_kill,
        **{trait: bool(symptom and symptom.cause is cause) for cause, trait in _OF_CAUSE.items()},
    }
    # A replay and a traced command have run on Linux, whatever text they printed.
    platform = None if run.is_replay or run.is_traced_command else stated.platform
    of_the_host = _OF_PLATFORM[platform or Platform.LINUX] | _judge_override(stated)
    return frozenset(filter(traits.get, traits)) | of_the_host


def _holds_a_kernel_log(log: Log) -> bool:
    return any(run.last(seen.DriverFault) for run in log.runs) or bool(
        log.excerpt.find(_KERNEL_LOG)
    )
