"""Copies plain facts from runs and the archive into a finding."""

from triage.analysis import kernel_names
from triage.analysis.finding.case import Capture, Snapshot
from triage.analysis.finding.scene import Blame, Inventory
from triage.analysis.verdict.decide import Verdict
from triage.analysis.verdict.runs import Run
from triage.model.finding import Fidelity, Finding, ProcessRow
from triage.model.observations import Sign, to_number
from triage.model.operations import Launch
from triage.model.verdicts import FaultClass, Outcome
from triage.model.wording import clipped

_SHELL_SIGNAL_BASE = 128
_STOPPED_SHORT = (Outcome.MAF, Outcome.HANG, Outcome.ABORT)


def inventory_of(capture: Capture | None, runs: list[Run]) -> Inventory:
    """`runs` starts with the one that the finding describes."""
    if capture and capture.census.id_tables:
        study = capture.study
        graphs = any(api.startswith("hipGraphLaunch") for api in capture.census.api_counts)
        is_whole = None not in study.kernels and not study.has_unknown_graphs
        # Only a replay's log is known to be about this one process.
        if not runs[0].is_replay:
            is_whole &= capture.kernels_elsewhere <= study.kernels.keys()
        compiled = {(name, code) for name, code, _ in study.variants if code}
        has_namesakes = len(compiled) > len(dict(compiled))
        return Inventory(study.kernel_names, is_whole, graphs, has_namesakes)
    told = Run([observation for run in runs for observation in run.observations])
    if sole := told.value("sole_kernel"):
        return Inventory([sole], is_whole=True)
    rows = _rows(told, "kernel_table")
    apis = [row[0] for row in _rows(told, "api_table")]
    names = [row[0] for row in rows if not kernel_names.is_cut(row[0])]
    unlisted = any(_hides_kernels(api) for api in apis)
    calls = sum(to_number(row[1]) or 0 for row in rows)
    is_whole = len(names) == len(rows) and not unlisted and told.number("launches") in (None, calls)
    return Inventory(names, is_whole, any(api.startswith("hipGraphLaunch") for api in apis))


def add_incident_facts(finding: Finding, verdict: Verdict, blame: Blame) -> None:
    incident = verdict.incident
    if incident is None:
        return
    finding.fault_address = None if incident.address is None else hex(incident.address)
    finding.fault_reason = clipped(incident.value("reason") or "", 400) or None
    finding.gpu_node = clipped(incident.value("node") or "", 20) or None
    # Of several packets, the first need not be the one that failed.
    grids, kernargs = (set(incident.all_values(key)) for key in ("grid", "kernarg"))
    if len(grids) == 1:
        finding.grid = clipped(grids.pop(), 80)
        finding.workgroup = clipped(incident.value("workgroup") or "", 80)
    if len(kernargs) == 1 and (kernarg := to_number(kernargs.pop())) is not None:
        finding.kernarg_address = hex(kernarg)
    if said := incident.first_with("api"):
        finding.failing_api = clipped(said.values["api"], 80)
    if said := incident.first_with("index"):
        finding.failing_call_index = said.number("index")
        finding.failing_thread = said.number("thread")
    elif (event := verdict.run.trace.event) and finding.outcome in _STOPPED_SHORT:
        finding.failing_call_index, finding.failing_api = event.index, clipped(event.api, 80)
    finding.failing_event_seq = _failing_seq(verdict, blame)


def add_snapshot_facts(finding: Finding, snapshot: Snapshot) -> None:
    stop = snapshot.study.stopped_at
    blames_another = (
        isinstance(stop, Launch)
        and finding.kernel_name is not None
        and not kernel_names.same_kernel(stop.name or "", finding.kernel_name)
    )
    if not snapshot.position.exact or stop is None or blames_another:
        return
    finding.failing_event_seq = finding.failing_event_seq or snapshot.position.seq
    if finding.failing_event_seq != snapshot.position.seq:
        return
    finding.failing_api = finding.failing_api or stop.api
    finding.failing_thread = stop.thread
    if isinstance(stop, Launch) and stop.dimensions and finding.kernel_name and not finding.grid:
        # As in the runtime's packet, the grid counts work-items.
        blocks, threads = stop.dimensions[:3], stop.dimensions[3:6]
        finding.grid = ", ".join(str(b * t) for b, t in zip(blocks, threads, strict=True))
        finding.workgroup = ", ".join(map(str, threads))


def add_run_facts(finding: Finding, run: Run) -> None:
    trace = run.trace
    if trace.heartbeats:
        beat = trace.heartbeats[-1]
        finding.last_progress_kernel, finding.kernels_launched = beat.last_kernel, beat.launches
        finding.d2h_pass, finding.d2h_fail = beat.d2h_pass, beat.d2h_fail
        finding.d2h_attempted = beat.d2h_attempted
    if trace.launch and (trace.launch.ordinal or 0) > (finding.kernels_launched or 0):
        finding.kernels_launched = trace.launch.ordinal
    finding.last_event_kernel = trace.last_finished_kernel
    if (launched := run.number("launched_count")) is not None:
        finding.kernels_launched = launched
    passed, failed, attempted = (run.number(f"d2h_{key}") for key in ("pass", "fail", "attempted"))
    if failed is not None and passed is not None:
        finding.d2h_pass, finding.d2h_fail = passed, failed
        finding.d2h_attempted = passed + failed + (run.number("d2h_skipped") or 0)
    elif failed is not None:
        finding.d2h_pass, finding.d2h_fail, finding.d2h_attempted = None, failed, attempted
    status = run.number("status") or 0
    by_status = status - _SHELL_SIGNAL_BASE if status > _SHELL_SIGNAL_BASE else None
    finding.replay_signal = run.number("signal") or by_status
    finding.replay_device = clipped(run.value("device") or "", 200) or None
    finding.loaded_libraries = [clipped(path, 400) for path in run.all_values("loaded")[:8]]


def add_told_archive_facts(finding: Finding, runs: list[Run]) -> None:
    """What playback said of the archive. Later runs overrule earlier ones."""
    told = Run([observation for run in runs for observation in run.observations])
    finding.archive_events, finding.archive_kernels = told.number("events"), told.number("launches")
    finding.archive_complete = (told.value("complete") or "").lower() or None
    finding.archive_format_version = told.number("file_version")
    finding.reader_format_version = told.number("reader_version")
    finding.processes = [
        ProcessRow(
            process=f"pid-{clipped(pid, 20)}",
            format_version=None,
            complete=complete == "yes",
            torn=False,
            events=to_number(events) or 0,
            launches=None,
            in_flight=None,
            chosen=False,
            reason="listed by --info, which reads only the manifests",
        )
        for pid, complete, events in _rows(told, "process_table")
    ]


def add_capture_facts(finding: Finding, capture: Capture) -> None:
    census, manifest = capture.census, capture.manifest
    finding.archive, finding.process = capture.path, capture.name
    if not census.unreadable:
        finding.archive_format_version = census.format_version
        finding.archive_events, finding.archive_kernels = census.events, capture.study.launches
        finding.memory = capture.study.heap.use()
    # The first writers had no trailer, and wrote their manifest only at a normal exit.
    exited = census.format_version == 3 and manifest and manifest.complete is None
    closed = census.complete or (exited and manifest and manifest.events == census.events)
    finding.archive_complete = "yes" if closed and not census.torn else "no"
    if manifest:
        finding.capture_hip_so = manifest.hip_library
        finding.capture_hip_runtime_version = manifest.hip_version
        finding.capture_comgr_version = manifest.comgr_version
        finding.capture_gcn_arch = next(iter(manifest.architectures), None)
        finding.capture_device_name = manifest.device_name
        finding.capture_device_count = manifest.device_count


def fidelity_of(capture: Capture | None, run: Run) -> Fidelity:
    """A refused call ends the replay, so it is never listed among the skipped."""
    counts = capture.census.api_counts if capture else {}
    refused = {*run.all_values("refused_api"), *(capture.fidelity.refused if capture else ())}
    skipped = {*run.all_values("noop_api"), *(capture.fidelity.skipped if capture else ())}
    return Fidelity(
        skipped={clipped(api, 80): counts.get(api) for api in sorted(skipped - refused)},
        refused={clipped(api, 80): counts.get(api) for api in sorted(refused)},
    )


def _failing_seq(verdict: Verdict, blame: Blame) -> int | None:
    run, incident = verdict.run, verdict.incident
    if incident is None or not verdict.fault_class.is_failure:
        return None
    if verdict.fault_class is FaultClass.NAN_INF_DIVERGENCE:
        return to_number(run.value("diverged_at") or incident.value("seq"))
    if blame.seq is not None:
        return blame.seq
    launch = run.trace.launch
    if launch is None or launch.finished or run.is_multi_threaded:
        return None
    is_about_it = incident.is_reported_by_gpu or incident.cause.sign is Sign.LAUNCH_FAILED
    fits = blame.kernel is None or (
        kernel_names.same_kernel(launch.name, blame.kernel) or kernel_names.is_cut(launch.name)
    )
    moved_on = run.trace.event is not None and "Launch" not in run.trace.event.api
    return launch.seq if is_about_it and fits and not moved_on else None


def _rows(run: Run, table: str) -> list[list[str]]:
    return [row.split("\t") for row in (run.value(table) or "").split("\n") if row]


def _hides_kernels(api: str) -> bool:
    """`--info` lists the launches of only some APIs, and no kernel that was added to a graph."""
    is_listed = api in ("hipModuleLaunchKernel", "hipExtModuleLaunchKernel", "hipLaunchKernel")
    return not is_listed and any(
        word in api for word in ("LaunchKernel", "Cooperative", "KernelNode")
    )
