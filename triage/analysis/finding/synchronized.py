"""The `synchronized` ground: one launch was being waited for, and nothing else was running."""

from triage.analysis import kernel_names
from triage.analysis.finding.case import Snapshot
from triage.analysis.finding.scene import Blame, Scene
from triage.analysis.verdict.incidents import Incident
from triage.model.observations import Evidence, Sign
from triage.model.operations import Launch, Operation
from triage.model.verdicts import Attribution
from triage.model.wording import listed


def by_wait(incident: Incident, scene: Scene, result: Blame) -> None:
    """Launches were waited for one by one, and this one's wait never completed."""
    run = incident.run
    name, seq, evidence = _launch_in_wait(incident, scene)
    if name is None:
        launch = run.trace.launch
        if launch and not launch.finished and not scene.snapshot:
            reason = "inferred: the last launch traced, but nothing shows that it ran alone"
            result.candidates.append((launch.name, launch.seq, reason))
        return
    result.seq = seq
    if doubt := _doubt_about_wait(incident, scene, name, seq):
        result.notes.append(f"No kernel is named, because {doubt}.")
        if not scene.snapshot:
            result.candidates.append((name, seq, "its wait never completed"))
        return
    result.kernel, result.ground = name, Attribution.SYNCHRONIZED
    result.evidence += [evidence] if evidence else []
    if not scene.snapshot and not run.trace.event and not run.value("alone_kernel"):
        result.notes.append(
            "The log does not show graph launches or asynchronous copies, which the same wait "
            "covers. Pass the archive to rule them out."
        )


def _launch_in_wait(
    incident: Incident, scene: Scene
) -> tuple[str | None, int | None, Evidence | None]:
    run, trace = incident.run, incident.run.trace
    said, said_name = incident.launch_said() or (None, None)
    if said and said.sign is Sign.LAUNCH_FAILED:
        return None, None, None
    traced = trace.launch if trace.launch and not trace.launch.finished else None
    name = seq = evidence = None
    if traced and traced.wait_began:
        name, seq, evidence = traced.name, traced.seq, traced.evidence
    if said:
        name, evidence = said_name, said.evidence
        seq = said.number("seq") if "seq" in said.values else seq
    if alone := run.value("alone_kernel"):
        name, seq = alone, run.number("alone_seq")
    study = scene.snapshot.study if scene.snapshot and scene.snapshot.position.exact else None
    recorded = study.stopped_at if study and not study.stopped_in_capture else None
    if not isinstance(recorded, Launch) or recorded.name is None:
        return name, seq, evidence
    if name is not None:
        return recorded.name, recorded.seq, evidence
    # The oldest playback prints no launch lines, only `Event N` and, on success, `Kernel OK`.
    submitted = traced.seq == recorded.seq if traced else trace.launch is None
    waited = run.waits_after_launches or any(o.sign is Sign.WAIT_FAILED for o in run.observations)
    if submitted and waited and not trace.event_finished:
        return recorded.name, recorded.seq, trace.event.evidence if trace.event else None
    return None, None, None


def _doubt_about_wait(incident: Incident, scene: Scene, name: str, seq: int | None) -> str | None:
    run, trace = incident.run, incident.run.trace
    if run.is_multi_threaded:
        return "the replay ran several threads, and each wait covers the others' work"
    if incident.cause.sign is Sign.GPU_RESET:
        return "a GPU reset hits every process on that GPU, whichever caused it"
    if sum(seen.sign is Sign.GPU_FAULT for seen in run.observations) > 1:
        return "several processes faulted, and the trace is only one's"
    if kernel_names.is_cut(name):
        return "the trace cuts its name short. Pass the archive to recover it"
    if incident.is_reported_by_gpu and trace.last_waited_line > incident.line:
        return "launches went on completing after the fault"
    if scene.snapshot and scene.unfinished is not None:
        return _doubt_from_archive(scene.snapshot, scene.unfinished)
    if run.value("alone_kernel"):
        return None
    if run.value("not_alone"):
        return "the archive showed that other work could be the cause"
    if trace.unwaited:
        return f"{listed(trace.unwaited)} was not waited for, and could be the cause"
    adjacent = seq is not None and trace.last_waited_seq == seq - 1
    if (trace.skipped_a_wait or scene.inventory.has_graphs) and not (adjacent or trace.event):
        return "the program uses graphs, whose launches the trace does not show"
    return None


def _doubt_from_archive(snapshot: Snapshot, unfinished: list[Operation]) -> str | None:
    stop = snapshot.study.stopped_at
    if snapshot.study.stopped_in_capture:
        return "that launch was inside a stream capture, and did not run"
    others = [f"{work.api} at event {work.seq}" for work in unfinished if work is not stop]
    return f"{listed(others, 3)} was not waited for, and could be the cause" if others else None


def by_serialization(incident: Incident, _scene: Scene, result: Blame) -> None:
    trace = incident.run.trace
    if trace.queued_shader is None:
        return
    name, evidence = trace.queued_shader
    earlier = [seen for seen in incident.run.observations if seen.line <= (evidence.line or 0)]
    setting = next((seen for seen in reversed(earlier) if "serialized" in seen.values), None)
    is_alone = len(trace.shader_threads) == 1 and not trace.unwaited
    came_first = (evidence.line or 0) <= incident.line and incident.cause.sign is not Sign.GPU_RESET
    is_on = setting is not None and setting.values["serialized"] == "yes"
    if setting and is_on and is_alone and came_first and not kernel_names.is_cut(name):
        result.kernel, result.ground = name, Attribution.SYNCHRONIZED
        result.evidence += [setting.evidence, evidence]
    else:
        result.candidates.append((name, None, "the last kernel queued, which need not have run"))
