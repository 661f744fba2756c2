"""Groups a run's messages into incidents: each one cause, with its reports and consequences."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from triage.analysis.verdict.runs import Run
from triage.model.addresses import PAGE_SIZE
from triage.model.hip_errors import STICKY_CODES
from triage.model.observations import Observation, Sign, to_number
from triage.model.verdicts import FaultClass, Outcome

_NEAR_LINES = 20
_TRAPS = ("HSA_STATUS_ERROR_EXCEPTION", "ASSERT_TRAP")
_HEARTBEAT_SECONDS = 60


@dataclass
class Incident:
    run: Run
    reports: list[Observation]
    """Accounts of the cause itself, the fullest first."""
    consequences: list[Observation] = field(default_factory=list)
    doubtful_names: list[str] = field(default_factory=list)
    """Kernels that were reported for this incident or for its neighbour."""

    @property
    def cause(self) -> Observation:
        return self.reports[0]

    @property
    def fault_class(self) -> FaultClass:
        refined = FaultClass.READ_ONLY_PAGE_FAULT
        if any(report.fault_class is refined for report in self.reports):
            return refined
        return self.cause.fault_class or FaultClass.UNKNOWN

    @property
    def address(self) -> int | None:
        return to_number(self.value("address"))

    @property
    def line(self) -> int:
        return min(report.line for report in self.reports if report.fault_class)

    @property
    def is_reported_by_gpu(self) -> bool:
        return self.cause.sign in _JOINS

    def value(self, key: str) -> str | None:
        for report in self.reports:
            if key in report.values:
                return report.values[key]
        return None

    def all_values(self, key: str) -> list[str]:
        return [report.values[key] for report in self.reports if key in report.values]

    def first_with(self, key: str) -> Observation | None:
        """Consequences count: playback says where it was only in its own, later line."""
        return next((o for o in (*self.reports, *self.consequences) if key in o.values), None)

    def launch_said(self) -> tuple[Observation, str] | None:
        """Playback's line about the launch that it was at, and the kernel's name in it."""
        said = self.first_with("launched") or self.first_with("traced")
        return (said, said.values.get("launched") or said.values["traced"]) if said else None

    def distance_to(self, observation: Observation) -> int:
        return min(abs(report.line - observation.line) for report in self.reports[:16])


def incidents_of(run: Run) -> list[Incident]:
    """Earliest first."""
    incidents: list[Incident] = []
    for sign, joins in _JOINS.items():
        for observation in run.having(sign):
            _add_gpu_report(incidents, run, observation, joins)
    _add_details(incidents, run)
    incidents = _blame_hardware(incidents)
    for observation in _host_errors(run):
        _add_host_error(incidents, run, observation)
    for observation in _last_resorts(run):
        if incidents:
            max(incidents, key=lambda incident: incident.line).consequences.append(observation)
        else:
            incidents.append(Incident(run, [observation]))
    return sorted(incidents, key=lambda incident: incident.line)


def same_page(first: int | None, second: int | None) -> bool:
    return first is not None and second is not None and first // PAGE_SIZE == second // PAGE_SIZE


def _add_gpu_report(
    incidents: list[Incident],
    run: Run,
    observation: Observation,
    joins: Callable[[Observation, Incident], bool],
) -> None:
    fitting = [i for i in incidents if _same_origin(i, observation) and joins(observation, i)]
    if not fitting:
        incidents.append(Incident(run, [observation]))
        return
    fitting = _narrowed_by_origin(fitting, observation)
    nearest = min(fitting, key=lambda incident: incident.distance_to(observation))
    follows = observation.sign is Sign.GPU_RESET and nearest.cause.sign is not Sign.GPU_RESET
    if len(fitting) > 1 and "kernel" in observation.values:
        for incident in fitting:
            incident.doubtful_names.append(observation.values["kernel"])
        follows = True
    (nearest.consequences if follows else nearest.reports).append(observation)


def _narrowed_by_origin(incidents: list[Incident], observation: Observation) -> list[Incident]:
    """Ranks interleave, so nearness proves nothing where a prefix could have."""
    origin = observation.origin
    return [i for i in incidents if origin is not None and i.cause.origin == origin] or incidents


def _add_details(incidents: list[Incident], run: Run) -> None:
    for detail in run.having(Sign.KERNEL_NAME, Sign.FUNCTION_AT_FAULT, Sign.PACKET):
        fitting = [incident for incident in incidents if _same_origin(incident, detail)]
        if detail.sign is Sign.KERNEL_NAME and "has_packet" not in detail.values:
            fitting = [i for i in fitting if i.distance_to(detail) <= _NEAR_LINES]
        own = _narrowed_by_origin(fitting, detail)
        if len(own) == 1:
            own[0].reports.append(detail)
        elif name := detail.values.get("kernel") or detail.values.get("function"):
            for incident in own:
                incident.doubtful_names.append(name)


def _blame_hardware(incidents: list[Incident]) -> list[Incident]:
    """Whatever a GPU does after an uncorrectable error says nothing about the program."""
    broken = next((i for i in incidents if i.fault_class is FaultClass.HARDWARE_ERROR), None)
    if broken is None:
        return incidents
    later = [i for i in incidents if i.line > broken.line and i.fault_class.is_workload_failure]
    broken.consequences += [incident.cause for incident in later]
    return [incident for incident in incidents if not any(incident is other for other in later)]


def _host_errors(run: Run) -> list[Observation]:
    gave_up = max((seen.line for seen in run.having(Sign.GAVE_UP)), default=0)
    return [
        seen
        for seen in run.having(
            Sign.ERROR, Sign.WAIT_FAILED, Sign.LAUNCH_FAILED, Sign.ALLOCATION_FAILED
        )
        if seen.fault_class is not FaultClass.UNKNOWN
        and (seen.sign is not Sign.ALLOCATION_FAILED or seen.line < gave_up)
    ]


def _add_host_error(incidents: list[Incident], run: Run, error: Observation) -> None:
    causes = [incident for incident in incidents if _explains(incident, error)]
    if causes:
        min(causes, key=lambda incident: incident.distance_to(error)).consequences.append(error)
    else:
        incidents.append(Incident(run, [error]))


def _explains(incident: Incident, error: Observation) -> bool:
    is_left_over = error.number("code") in STICKY_CODES
    if incident.is_reported_by_gpu:
        return is_left_over or incident.line <= error.line
    # Running out of memory does not make a later kernel touch a bad address.
    if is_left_over and incident.cause.number("code") not in STICKY_CODES:
        return False
    return _same_origin(incident, error)


def _last_resorts(run: Run) -> list[Observation]:
    """What is the verdict only when nothing above it is, strongest first."""
    limits = [_judge_time_limit(run, limit) for limit in run.having(Sign.TIME_LIMIT)]
    endings = [*limits, *run.having(Sign.SIGNAL)]
    if run.has_passed:
        return []
    return [*run.having(Sign.STALL, Sign.UNSPECIFIED_ERROR), *_divergence(run), *endings]


def _divergence(run: Run) -> list[Observation]:
    """FAIL is also printed when checks failed without comparing anything."""
    unchecked = sum(seen.count for seen in run.having(Sign.UNCHECKED_READBACK))
    mismatches = run.having(Sign.MISMATCH)
    compared = any("size" in mismatch.values for mismatch in mismatches)
    counted = [seen for seen in run.observations if (seen.number("d2h_fail") or 0) > unchecked]
    if not compared and not counted and (unchecked or not mismatches):
        return []
    verdict = FaultClass.NAN_INF_DIVERGENCE
    summary = [
        seen for seen in (*counted, *run.having(Sign.FAIL)) if seen.sign is not Sign.MISMATCH
    ]
    return [*mismatches, *(replace(seen, fault_class=verdict) for seen in summary)]


def _judge_time_limit(run: Run, limit: Observation) -> Observation:
    """A heartbeat just before the limit shows a replay that was still advancing."""
    seconds, beats = limit.number("seconds"), run.trace.heartbeats
    if not seconds or not beats:
        return limit
    interval = min(beats[-1].elapsed - beats[0].elapsed, _HEARTBEAT_SECONDS)
    allowance = min(max(2 * interval, seconds / 20, _HEARTBEAT_SECONDS), seconds / 2)
    if beats[-1].elapsed < seconds - allowance:
        return limit
    reason = {"reason": f"after {seconds}s while still advancing"}
    return replace(limit, fault_class=FaultClass.TIMEOUT, values=reason, note=None)


def _same_origin(incident: Incident, observation: Observation) -> bool:
    # The runtime writes past most wrappers, so its lines often lack their neighbours' prefix.
    origin = incident.cause.origin
    return origin is None or observation.origin in (None, origin)


def _agrees(incident: Incident, observation: Observation, *keys: str) -> bool:
    pairs = ((incident.value(key), observation.values.get(key)) for key in keys)
    return all(None in pair or pair[0] == pair[1] for pair in pairs)


def _is_page_fault(incident: Incident) -> bool:
    return incident.cause.sign in (Sign.GPU_FAULT, Sign.FAULT_BRACKET)


def _at_same_address(observation: Observation, incident: Incident) -> bool:
    address = observation.number("address")
    return _is_page_fault(incident) and (
        None in (address, incident.address) or same_page(address, incident.address)
    )


def _fault_joins(observation: Observation, incident: Incident) -> bool:
    return _at_same_address(observation, incident) and _agrees(
        incident, observation, "node", "handle", "host", "gpu"
    )


def _queue_error_joins(observation: Observation, incident: Incident) -> bool:
    if observation.values.get("reason") in _TRAPS:
        trapped = incident.cause.sign is Sign.DEVICE_ASSERT
        if trapped or (_is_page_fault(incident) and incident.line <= observation.line):
            return True
    if observation.fault_class is FaultClass.ILLEGAL_MEMORY_ACCESS and _is_page_fault(incident):
        return True
    return observation.fault_class is incident.fault_class and _agrees(
        incident, observation, "queue"
    )


def _driver_fault_joins(observation: Observation, incident: Incident) -> bool:
    if incident.cause.sign is Sign.DRIVER_FAULT:
        return _agrees(incident, observation, "pasid")
    return incident.fault_class.outcome is Outcome.MAF or _is_page_fault(incident)


def _same_class(observation: Observation, incident: Incident) -> bool:
    return observation.fault_class is incident.fault_class


_JOINS: dict[Sign, Callable[[Observation, Incident], bool]] = {
    Sign.GPU_FAULT: _fault_joins,
    Sign.FAULT_BRACKET: _fault_joins,
    Sign.DEVICE_ASSERT: _same_class,
    Sign.QUEUE_ABORT: _queue_error_joins,
    Sign.QUEUE_ERROR: _queue_error_joins,
    Sign.DRIVER_FAULT: _driver_fault_joins,
    Sign.HARDWARE_ERROR: _same_class,
    Sign.GPU_RESET: lambda _observation, _incident: True,
}
"""When a report belongs to an incident that a fuller report opened. The fullest come first."""
