"""Tells from what lies between two messages whether one failure printed both."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import filterfalse
from typing import TYPE_CHECKING

from triage.model import observations as seen
from triage.model.addresses import PAGE_SIZE
from triage.model.observations import GpuReport, Observation, Origin
from triage.model.run import Run

if TYPE_CHECKING:
    from triage.analysis.verdict.incidents import Incident
    from triage.analysis.verdict.lookup import IncidentIndex

NEAR_LINES = 200
"""The runtime prints a dump with its report, but other threads and ranks write in between."""
_Mark = tuple[int, Observation]


class _Marks:
    """Some messages in the order of their lines. A repeated one stands at its first and last."""

    def __init__(self, messages: Iterable[Observation]) -> None:
        marks = [(line, message) for message in messages for line in _span(message)]
        marks.sort(key=lambda mark: mark[0])
        self._lines = [line for line, _ in marks]
        self._marks = marks

    def __bool__(self) -> bool:
        return bool(self._marks)

    def between(self, start: int, end: int) -> list[_Mark]:
        return self._marks[bisect_right(self._lines, start) : bisect_left(self._lines, end)]

    def around(self, start: int, end: int) -> tuple[_Mark | None, _Mark | None]:
        """Find the last before `start`, and the first after `end`."""
        earlier, later = bisect_left(self._lines, start), bisect_right(self._lines, end)
        before = self._marks[earlier - 1] if earlier else None
        return before, self._marks[later] if later < len(self._marks) else None


class Timeline:
    def __init__(self, run: Run) -> None:
        self._is_replay = run.is_replay
        self._deaths = _Marks(run.having(seen.Signal))
        self._ends = _Marks(run.having(seen.FunctionAtFault))
        self._dumps = _Marks([*run.having(seen.StoppedWave), *run.having(seen.FunctionAtFault)])

    def has_died(self, incident: Incident, line: Observation) -> bool:
        """Whether a process ended between the two, so that they are two processes'."""
        own, other = incident.cause.origin, line.origin
        if own.pid is not None and own.pid == other.pid:
            return False
        deaths = self._iter_deaths(incident, line)
        if own.is_same_process(other):
            # A launcher's line bears no rank, and may be about any.
            return any(death.origin.is_same_process(own) for death in deaths)
        return any(deaths)

    def list_living(
        self, incidents: Sequence[Incident], message: Observation, index: IncidentIndex
    ) -> list[Incident]:
        """Leave out many of those for which `has_died` holds, at a fraction of its cost."""
        before, after = self._deaths.around(*_span(message))
        own = message.origin

        @cache
        def ends(death: Origin, origin: Origin) -> bool:
            is_told_apart = origin.is_same_process(own) or (own.pid and own.pid == origin.pid)
            return origin.may_share_a_process(death) and not is_told_apart

        def is_parted(incident: Incident) -> bool:
            (first, last), origin = index.span_of(incident), incident.cause.origin
            if before and last < before[0]:
                return ends(before[1].origin, origin)
            return bool(after and after[0] < first and ends(after[1].origin, origin))

        return list(filterfalse(is_parted, incidents) if self._deaths else incidents)

    def reaches(self, incident: Incident, report: GpuReport) -> bool:
        """Whether a report is near enough. Far away, something more has to tie it."""
        if self.has_died(incident, report):
            return False
        if isinstance(report, seen.StoppedWave):
            return incident.has_waves or self._is_beside_its_dump(incident, report)
        start, end = _gap(incident, report)
        if end - start <= NEAR_LINES:
            return True
        if any(self._iter_deaths(incident, report)):
            return False
        is_same_process = self._is_replay or incident.cause.origin.is_same_process(report.origin)
        return is_same_process or _completes(report, incident) or self._is_one_dump(start, end)

    def needs_a_tie(self, report: GpuReport) -> bool:
        """Whether it reaches a far incident only by a page, a queue or a trap."""
        is_anonymous = report.origin.rank is None and report.origin.pid is None
        return is_anonymous and not (self._is_replay or self._dumps)

    def _is_beside_its_dump(self, incident: Incident, wave: seen.StoppedWave) -> bool:
        """Its registers take thousands of lines. Its disassembly is what ends beside a report."""
        reach = NEAR_LINES + 1
        near = (self._ends.between(line - reach, line + reach) for line in incident.marked_lines)
        ends_near = any(end.line >= wave.line for marks in near for _, end in marks)
        return ends_near or incident.distance_to(wave) <= NEAR_LINES

    def _iter_deaths(self, incident: Incident, line: Observation) -> Iterator[Observation]:
        marks = self._deaths.between(*_gap(incident, line)) if self._deaths else []
        deaths = (death for _, death in marks)
        return (d for d in deaths if incident.cause.origin.may_share_a_process(d.origin))

    def _is_one_dump(self, start: int, end: int) -> bool:
        """Whether waves fill the gap. Only a disassembly shows where their registers end."""
        if not (marks := self._dumps.between(start, end)):
            return False
        (first, _), (last, closing) = marks[0], marks[-1]
        ends_near = isinstance(closing, seen.StoppedWave) or end - last <= NEAR_LINES
        return first - start <= NEAR_LINES and ends_near


def _span(observation: Observation) -> tuple[int, int]:
    return observation.line, observation.last_line or observation.line


def _gap(incident: Incident, observation: Observation) -> tuple[int, int]:
    """Find where the earlier one ends and the later begins. No line is between if they overlap."""
    reports = (incident.cause, *incident.accounts[:15], *incident.accounts[-1:])
    starts = [each.line for each in reports]
    last = max([each.last_line or line for each, line in zip(reports, starts, strict=True)])
    start, end = _span(observation)
    return min(end, last), max(start, min(starts))


def _completes(report: GpuReport, incident: Incident) -> bool:
    """Whether it gives the incident's own address or queue, or is the abort that a trap lacks."""
    queues = [error.queue for error in incident.reports(seen.QueueError)]
    if isinstance(incident.cause, seen.Trap) and isinstance(report, seen.QueueError) and not queues:
        return True
    is_same_queue = report.queue is not None and report.queue in queues
    return is_same_queue or same_page(report.address, incident.address)


def same_page(first: int | None, second: int | None) -> bool:
    return first is not None and second is not None and first // PAGE_SIZE == second // PAGE_SIZE
