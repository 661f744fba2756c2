"""Groups a run's messages into incidents: each one cause, with its reports and consequences."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from triage.analysis.verdict.lookup import CROWD, IncidentIndex, IncidentsByLine, thin_out
from triage.analysis.verdict.peers import (
    list_implied_timeouts,
    put_first_failure_first,
    split_off_the_way_down,
)
from triage.analysis.verdict.timeline import NEAR_LINES, Timeline, same_page
from triage.hip.errors import LAUNCH_FAILURE, STICKY_CODES
from triage.model import observations as seen
from triage.model.addresses import PAGE_SIZE
from triage.model.observations import GpuReport, Observation, Symptom
from triage.model.run import Run, Trace, first_known
from triage.model.verdicts import Cause, FaultClass, Outcome

TRAP_STATUSES = ("HSA_STATUS_ERROR_EXCEPTION", "ASSERT_TRAP")
_HEARTBEAT_SECONDS = 60
_TRACEBACK_LINES = 20
_LIBRARY = FaultClass.LIBRARY_MISMATCH

# The kernel's log is often added after the program's, and a GPU outlives its processes.
_UNTIMED = seen.DriverFault | seen.HardwareError | seen.GpuReset
_T = TypeVar("_T")


class Incident(Struct, eq=False):
    """Only this module adds to one."""

    run: Run
    cause: Symptom
    accounts: list[Observation] = []
    """Further reports of the cause itself, the fullest first."""
    consequences: list[Symptom] = []
    doubtful_names: list[str] = []
    """Kernels that were reported for this incident or for its neighbour."""

    def reports(self, kind: type[_T]) -> list[_T]:
        return [report for report in (self.cause, *self.accounts) if isinstance(report, kind)]

    def own_lines(self, kind: type[_T]) -> list[_T]:
        """Pick from the cause and its process's later lines, where playback says where it was."""
        later = (line for line in self.consequences if line.origin.may_be(self.cause.origin))
        return [line for line in (self.cause, *later) if isinstance(line, kind)]

    @property
    def effects(self) -> list[Symptom]:
        """The consequences, but for other ranks' reports of having missed this one."""
        return [line for line in self.consequences if not line.follows_a_peer]

    @property
    def fault_class(self) -> FaultClass:
        refined = FaultClass.READ_ONLY_PAGE_FAULT
        is_refined = any(report.fault_class is refined for report in self.reports(Symptom))
        return refined if is_refined else self.cause.fault_class

    @property
    def reason(self) -> str | None:
        return first_known(report.reason for report in self.reports(Symptom))

    @property
    def address(self) -> int | None:
        return first_known(report.address for report in self.reports(GpuReport))

    @property
    def bad_address(self) -> int | None:
        """A hang's or a hardware error's report can give an address too, which places nothing."""
        return self.address if self.fault_class.outcome is Outcome.MAF else None

    @property
    def node(self) -> str | None:
        return first_known(report.node for report in self.reports(GpuReport))

    @property
    def api(self) -> str | None:
        return first_known(error.api for error in self.own_lines(seen.ApiError))

    @property
    def names(self) -> list[seen.ReportedName]:
        naming = (r for r in self.accounts if isinstance(r, GpuReport | seen.KernelDump))
        first = self.cause.kernel if isinstance(self.cause, GpuReport) else None
        return [name for name in (first, *(report.kernel for report in naming)) if name]

    @property
    def line(self) -> int:
        return min(report.line for report in self.reports(Symptom))

    @property
    def trace(self) -> Trace:
        return self.run.trace_of(self.cause.origin)

    @property
    def is_reported_by_gpu(self) -> bool:
        return isinstance(self.cause, GpuReport)

    @property
    def has_waves(self) -> bool:
        reports = chain([self.cause], self.accounts)
        return any(isinstance(report, seen.StoppedWave) for report in reports)

    @property
    def is_gpu_failure(self) -> bool:
        """Whether it happened on the GPU, so that a kernel can be to blame."""
        if self.fault_class is FaultClass.REPLAY_OOM:
            return self.is_reported_by_gpu
        return self.fault_class.can_be_a_kernels_doing or self.cause.code == LAUNCH_FAILURE

    @property
    def may_be_anothers_doing(self) -> bool:
        """Whether its message would be the same if no GPU work of this process were at fault."""
        return isinstance(self.cause, seen.TimeLimit | seen.GpuReset | seen.DriverFault)

    @property
    def marked_lines(self) -> list[int]:
        """The lines from which distances count: the first and last of its first reports."""
        reports = (self.cause, *self.accounts[:15])
        return [each.line for each in reports] + [e.last_line for e in reports if e.last_line]

    def distance_to(self, observation: Observation) -> int:
        lines = {observation.line, observation.last_line or observation.line}
        return min([abs(own - line) for own in self.marked_lines for line in lines])


def incidents_of(run: Run) -> list[Incident]:
    """Group a run's messages, and list the incidents earliest first."""
    index, reports, timeline = IncidentIndex(), run.having(GpuReport), Timeline(run)
    for kind, joins in _JOINS.items():
        for report in (report for report in reports if type(report) is kind):
            _add_gpu_report(index, run, timeline, report, joins)
    _add_details(index, run, timeline)
    on_gpu = _blame_hardware(index.all)
    errors, on_the_way_down = split_off_the_way_down(_host_errors(run), run)
    incidents = [*on_gpu, *_add_host_errors(on_gpu, errors, run)]
    if symptoms := [*_last_resorts(run), *on_the_way_down]:
        if not incidents:
            incidents.append(Incident(run, symptoms.pop(0)))
        max(incidents, key=lambda incident: incident.line).consequences.extend(symptoms)
    return sorted(incidents, key=lambda incident: incident.line)


def join_across_logs(by_log: Sequence[Sequence[Incident]]) -> list[Incident]:
    """Make one incident of a fault that shows in two files, such as a program's log and dmesg."""
    match [incident for incidents in by_log for incident in incidents]:
        case [first, second] if _is_its_dump(second, first):
            first.accounts += second.reports(Observation)
            return [first]
    joined: list[Incident] = []
    by_page: dict[int | None, list[Incident]] = {}
    for incidents in by_log:
        first_new = len(joined)
        for incident in incidents:
            earlier = by_page.get(_page_of(incident), ())
            if twin := next((other for other in earlier if _is_twin(other, incident)), None):
                twin.accounts += incident.reports(Observation)
            else:
                joined.append(incident)
        for incident in joined[first_new:]:
            if (page := _page_of(incident)) is not None:
                by_page.setdefault(page, []).append(incident)
    return joined


def _page_of(incident: Incident) -> int | None:
    return None if (address := incident.address) is None else address // PAGE_SIZE


def _is_its_dump(dump: Incident, incident: Incident) -> bool:
    """Whether a file is as the agent's --output leaves it: waves, and no word of the runtime's."""
    kinds = {type(report) for report in dump.reports(GpuReport)}
    is_alike = dump.fault_class.outcome is incident.fault_class.outcome
    is_apart = dump.cause.evidence.source != incident.cause.evidence.source
    lacks_waves = incident.is_reported_by_gpu and not incident.has_waves
    return kinds == {seen.StoppedWave} and is_alike and is_apart and lacks_waves


def _is_twin(first: Incident, second: Incident) -> bool:
    return (
        type(first.cause) is not type(second.cause)
        and first.fault_class.outcome is second.fault_class.outcome is Outcome.MAF
        and same_page(first.address, second.address)
        and None in (first.node, second.node)
    )


def _add_gpu_report(
    index: IncidentIndex,
    run: Run,
    timeline: Timeline,
    report: GpuReport,
    joins: Callable[[Any, Incident], bool],
) -> None:
    is_timed = not isinstance(report, _UNTIMED)
    own, is_crowd = _list_own(index, timeline, report, is_timed and timeline.needs_a_tie(report))
    fitting = [incident for incident in own if joins(report, incident)]
    if is_timed:
        fitting = [incident for incident in fitting if timeline.reaches(incident, report)]
    if not fitting:
        index.add(Incident(run, report))
        return
    fitting = _narrowed_by_origin(fitting, report)
    nearest = _nearest(fitting, report)
    follows = isinstance(report, seen.GpuReset) and not isinstance(nearest.cause, seen.GpuReset)
    if (is_crowd or len(fitting) > 1) and (report.kernel or report.host or report.gpu):
        for incident in fitting:
            incident.doubtful_names += [report.kernel.text] if report.kernel else []
        follows = True
    if follows:
        nearest.consequences.append(report)
    else:
        nearest.accounts.append(report)
        index.learn(nearest, report)


def _list_own(
    index: IncidentIndex, timeline: Timeline, message: Observation, needs_a_tie: bool
) -> tuple[list[Incident], bool]:
    """Also say whether some that may fit were left out, so that none is shown to be the one."""
    found = index.list_for(message, needs_a_tie)
    if len(found) > CROWD and not isinstance(message, _UNTIMED):
        found = timeline.list_living(found, message, index) or found
    own = (each for each in thin_out(found, message) if each.cause.origin.may_be(message.origin))
    return list(own), len(found) > CROWD


def _add_host_errors(on_gpu: list[Incident], errors: list[Symptom], run: Run) -> list[Incident]:
    """Give each error to the nearest incident that explains it, and list those that none does."""
    by_line, on_host = IncidentsByLine(on_gpu), IncidentIndex()
    first_line = min((incident.line for incident in on_gpu), default=0)
    has_ended_normally = run.has_ended_normally
    for error in errors:
        # A search for the largest batch that fits prints this, and goes on.
        if error.cause is Cause.GPU_OUT_OF_MEMORY and has_ended_normally:
            continue
        explains = partial(_explains, error=error)
        may_follow = error.code in STICKY_CODES or first_line <= error.line
        causes = by_line.list_nearest(error, explains) if may_follow else []
        if causes := [*causes, *filter(explains, on_host.list_for(error))]:
            _nearest(causes, error).consequences.append(error)
        else:
            on_host.add(Incident(run, error))
    return on_host.all


def _nearest(incidents: list[Incident], observation: Observation) -> Incident:
    return min(incidents, key=lambda incident: incident.distance_to(observation))


def _narrowed_by_origin(incidents: list[Incident], observation: Observation) -> list[Incident]:
    """Keep a line's own process's incidents, if any: ranks interleave, so nearness proves less."""
    return [i for i in incidents if i.cause.origin.is_same_process(observation.origin)] or incidents


def _add_details(index: IncidentIndex, run: Run, timeline: Timeline) -> None:
    sound = {w.pc for w in run.having(seen.SoundWave)} - {
        w.pc for w in run.having(seen.StoppedWave)
    }
    for detail in run.observations:
        if not isinstance(detail, seen.KernelDump | seen.FunctionAtFault | seen.Packet):
            continue
        if (
            isinstance(detail, seen.FunctionAtFault)
            and detail.listing
            and detail.listing.pc in sound
        ):
            continue
        fitting, is_crowd = _list_own(
            index, timeline, detail, not isinstance(detail, seen.FunctionAtFault)
        )
        name = detail.name if isinstance(detail, seen.FunctionAtFault) else None
        if isinstance(detail, seen.KernelDump):
            name = detail.kernel.text if detail.kernel and not detail.kernel.is_cut else None
        if not isinstance(detail, seen.FunctionAtFault):
            fitting = [i for i in fitting if i.distance_to(detail) <= NEAR_LINES]
        else:
            fitting = [i for i in fitting if i.has_waves or i.distance_to(detail) <= NEAR_LINES]
        alive = [incident for incident in fitting if not timeline.has_died(incident, detail)]
        own = _narrowed_by_origin(alive or fitting, detail)
        if alive and len(own) == 1 and not is_crowd and _is_the_runtimes(detail, own[0]):
            own[0].accounts.append(detail)
            index.learn(own[0], detail)
        elif name:
            for incident in own:
                incident.doubtful_names.append(name)


def _is_the_runtimes(detail: Observation, incident: Incident) -> bool:
    """Programs print `Kernel Name:` too. The runtime's has a packet, unless the log ends there."""
    if not isinstance(detail, seen.KernelDump) or detail.has_packet:
        return True
    follows = any(0 <= detail.line - report.line <= 1 for report in incident.reports(GpuReport))
    return detail.ends_log and follows


def _blame_hardware(incidents: list[Incident]) -> list[Incident]:
    """Fold into an uncorrectable error what came after it, which says nothing of the program."""
    broken = next((i for i in incidents if i.fault_class is FaultClass.HARDWARE_ERROR), None)
    if broken is None:
        return incidents
    later = [i for i in incidents if i.line > broken.line and i.fault_class.is_workload_failure]
    broken.consequences += [incident.cause for incident in later]
    folded = set(later)
    return [incident for incident in incidents if incident not in folded]


def _host_errors(run: Run) -> list[Symptom]:
    endings = (o for o in run.observations if isinstance(o, seen.GaveUp | seen.UnspecifiedError))
    gave_up = {ending.library: ending.last_line or ending.line for ending in endings}
    missing = [e for e in run.having(seen.FatalError) if e.fault_class is _LIBRARY]
    caught = [
        next((e for e in missing if 0 < e.line - line.line <= _TRACEBACK_LINES), None)
        for line in run.having(seen.Caught)
    ]
    return [
        error
        for error in run.having(Symptom)
        if (isinstance(error, seen.FatalError) and error not in caught)
        or (isinstance(error, seen.Setback) and error.line < gave_up.get(error.library, 0))
    ]


def _explains(incident: Incident, error: Symptom) -> bool:
    is_left_over = error.code in STICKY_CODES
    if incident.is_reported_by_gpu:
        return is_left_over or incident.line <= error.line
    # Running out of memory does not make a later kernel touch a bad address.
    if is_left_over and incident.cause.code not in STICKY_CODES:
        return False
    return incident.cause.origin.may_be(error.origin)


def _last_resorts(run: Run) -> list[Symptom]:
    """List what is the verdict only when nothing above it is, strongest first."""
    if run.has_passed:
        return []
    vague = [s for s in run.having(Symptom) if isinstance(s, seen.Stall | seen.UnspecifiedError)]
    # ggml's abort line, which gives no reason, can come before the line that does.
    vague.sort(key=lambda s: isinstance(s, seen.UnspecifiedError) and s.reason is None)
    limits = [_judge_time_limit(run, limit) for limit in run.having(seen.TimeLimit)]
    earlier, on_the_way_down = split_off_the_way_down(vague, run)
    endings = [*list_implied_timeouts(run), *limits, *on_the_way_down, *run.having(seen.Signal)]
    return put_first_failure_first([*earlier, *_divergence(run), *endings])


def _divergence(run: Run) -> list[Symptom]:
    """List the lines that show differing data. FAIL alone does not: checks fail without any."""
    unchecked = sum(line.count for line in run.having(seen.UncheckedReadBack))
    said = [s for s in run.having(Symptom) if isinstance(s, seen.Mismatch | seen.Divergence)]
    totals = [line for line in run.having(seen.CheckTotals) if line.failed > unchecked]
    stopped = any((line.failed or 0) > unchecked for line in run.having(seen.Divergence))
    if not (run.has(seen.Mismatch) or totals or stopped or (said and not unchecked)):
        return []
    verdict, summary = FaultClass.NAN_INF_DIVERGENCE, (*totals, *run.having(seen.Fail))
    return [*said, *(seen.Divergence(verdict, evidence=line.evidence) for line in summary)]


def _judge_time_limit(run: Run, limit: seen.TimeLimit) -> seen.TimeLimit:
    """Turn a hang into a timeout where a replay may have been advancing."""
    seconds, beats = limit.seconds, run.trace_of(limit.origin).heartbeats
    is_a_schedulers = not (limit.from_playback or limit.from_trace_command or limit.follows_a_peer)
    if run.is_replay and is_a_schedulers:
        reason = "under a scheduler's limit, which says nothing of its progress"
        return replace(limit, fault_class=FaultClass.TIMEOUT, reason=reason)
    if not seconds or not beats:
        return limit
    interval = min(beats[-1].elapsed - beats[0].elapsed, _HEARTBEAT_SECONDS)
    allowance = min(max(2 * interval, seconds / 20, _HEARTBEAT_SECONDS), seconds / 2)
    if beats[-1].elapsed < seconds - allowance:
        return limit
    reason = f"after {seconds}s while still advancing"
    return replace(limit, fault_class=FaultClass.TIMEOUT, reason=reason, note=None)


def _agrees(report: _T, earlier: list[_T], *fields: Callable[[_T], object]) -> bool:
    """Whether each field that a report gives equals the first that the earlier ones give."""
    pairs = ((value(report), first_known(map(value, earlier))) for value in fields)
    return all(None in pair or pair[0] == pair[1] for pair in pairs)


def _is_page_fault(incident: Incident) -> bool:
    return isinstance(incident.cause, seen.GpuFault | seen.FaultBracket)


def _fault_joins(report: GpuReport, incident: Incident) -> bool:
    addresses, earlier = (report.address, incident.address), incident.reports(GpuReport)
    return (
        _is_page_fault(incident)
        and (None in addresses or same_page(*addresses))
        and _agrees(report, earlier, lambda r: r.node, lambda r: r.agent)
        and _agrees(report, earlier, lambda r: r.host, lambda r: r.gpu)
    )


def _queue_error_joins(report: seen.QueueError, incident: Incident) -> bool:
    if report.status in TRAP_STATUSES:
        trapped = isinstance(incident.cause, seen.Trap)
        if trapped or (_is_page_fault(incident) and incident.line <= report.line):
            return True
    if report.fault_class is FaultClass.ILLEGAL_MEMORY_ACCESS and _is_page_fault(incident):
        return True
    earlier = incident.reports(seen.QueueError)
    return _same_class(report, incident) and _agrees(report, earlier, lambda r: r.queue)


def _driver_fault_joins(report: seen.DriverFault, incident: Incident) -> bool:
    if isinstance(incident.cause, seen.DriverFault):
        return _agrees(report, incident.reports(seen.DriverFault), lambda r: r.pasid)
    return incident.fault_class.outcome is Outcome.MAF or _is_page_fault(incident)


def _same_class(report: GpuReport, incident: Incident) -> bool:
    return report.fault_class is incident.fault_class


_JOINS: dict[type[GpuReport], Callable[[Any, Incident], bool]] = {
    seen.GpuFault: _fault_joins,
    seen.FaultBracket: _fault_joins,
    seen.Trap: _same_class,
    seen.QueueAbort: _queue_error_joins,
    seen.QueueError: _queue_error_joins,
    seen.StoppedWave: _queue_error_joins,
    seen.DriverFault: _driver_fault_joins,
    seen.HardwareError: _same_class,
    seen.GpuReset: lambda _report, _incident: True,
}
"""When a report belongs to an incident that a fuller report opened. The fullest come first."""
