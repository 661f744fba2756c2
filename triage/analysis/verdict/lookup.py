"""Finds the few incidents that a message can belong to, among those of a thousand ranks.

Each look-up gives at least all that fit, in the order in which they were added, until `thin_out`
cuts a crowd down. The rules that decide are in `incidents.py`.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING

from triage.analysis.verdict.timeline import NEAR_LINES
from triage.model.addresses import PAGE_SIZE
from triage.model.observations import FaultBracket, GpuFault, GpuReport, Observation, Origin, Trap

if TYPE_CHECKING:
    from triage.analysis.verdict.incidents import Incident

_UNLABELLED, _TRAPPED, _EVERYWHERE = "unlabelled", "trapped", "everywhere"
_LINES_IN_A_ZONE = 32
_MOST_ZONES = 64
CROWD = 64
_FIRST_FEW, _NEAREST_FEW = 4, 16
_Groups = list[set[int]]


class IncidentIndex:
    def __init__(self, incidents: Sequence[Incident] = ()) -> None:
        self.all: list[Incident] = []
        self._places: dict[Incident, int] = {}
        self._spans: dict[Incident, tuple[int, int]] = {}
        self._by_key: defaultdict[Hashable, set[int]] = defaultdict(set)
        for incident in incidents:
            self.add(incident)

    def add(self, incident: Incident) -> None:
        place = self._places[incident] = len(self.all)
        self.all.append(incident)
        origin = incident.cause.origin
        keys: list[Hashable] = [*labels_of(origin), ("pid", origin.pid)]
        keys += [("page", None), ("agent", None)]
        if not origin.is_labelled:
            keys += [_UNLABELLED, (_UNLABELLED, origin.pid)]
        if isinstance(incident.cause, Trap):
            keys.append(_TRAPPED)
        for key in keys:
            self._by_key[key].add(place)
        self.learn(incident, incident.cause)

    def learn(self, incident: Incident, account: Observation) -> None:
        """Note a new account. An incident's page and agent are the first that any gives."""
        place, lines = self._places[incident], (account.line, account.last_line or account.line)
        known = (*self._spans.get(incident, ()), *lines)
        span = self._spans[incident] = (min(known), max(known))
        for key in _zones_of(*span) or [_EVERYWHERE]:
            self._by_key[key].add(place)
        if not isinstance(account, GpuReport):
            return
        self._by_key["queue", account.queue].add(place)
        for field, value in _iter_known_fields(account):
            if place in (unknown := self._by_key[field, None]):
                unknown.remove(place)
                self._by_key[field, value].add(place)

    def span_of(self, incident: Incident) -> tuple[int, int]:
        """The first and the last line of its accounts."""
        return self._spans[incident]

    def list_for(self, message: Observation, needs_a_tie: bool = False) -> list[Incident]:
        """List those of its process. For a page fault, it may be only those of its page or GPU.

        With `needs_a_tie`, it may be only those nearby, of its page or queue, or with a trap.
        """
        origin, choices = message.origin, list[_Groups]()
        if labels := labels_of(origin):
            keys = (*labels, _key_of_the_undecided(origin))
            choices.append([self._by_key[key] for key in keys])
        if isinstance(message, GpuFault | FaultBracket):
            for field, value in _iter_known_fields(message):
                choices.append([self._by_key[field, value], self._by_key[field, None]])
        if needs_a_tie and (ties := _list_ties(message)):
            choices.append([self._by_key[key] for key in ties])
        if not choices:
            return self.all
        fewest = min(choices, key=lambda groups: sum(map(len, groups)))
        return [self.all[place] for place in sorted(set().union(*fewest))]


class IncidentsByLine:
    """For incidents that gain no more accounts."""

    def __init__(self, incidents: Sequence[Incident]) -> None:
        self._incidents = incidents
        self._marks = sorted(
            (line, place) for place, each in enumerate(incidents) for line in each.marked_lines
        )

    def list_nearest(
        self, message: Observation, fits: Callable[[Incident], bool]
    ) -> list[Incident]:
        """List those that fit and are nearest on each side of its first line and of its last."""
        marks, places = self._marks, set[int]()
        for line in {message.line, message.last_line or message.line}:
            middle = bisect_left(marks, (line, 0))
            for side in (range(middle, len(marks)), range(middle - 1, -1, -1)):
                found_at = None
                for at, place in map(marks.__getitem__, side):
                    if found_at not in (None, at):
                        break
                    if fits(self._incidents[place]):
                        found_at = at
                        places.add(place)
        return [self._incidents[place] for place in sorted(places)]


def thin_out(incidents: list[Incident], message: Observation) -> list[Incident]:
    """Of a crowd, keep the nearest, and the first, of which one will be the verdict."""
    if len(incidents) <= CROWD:
        return incidents
    line = message.line
    distances = [abs((each.cause.evidence.line or 0) - line) for each in incidents]
    nearest = sorted(range(len(incidents)), key=distances.__getitem__)[:_NEAREST_FEW]
    return [incidents[place] for place in sorted({*range(_FIRST_FEW), *nearest})]


def labels_of(origin: Origin) -> list[tuple[str, int]]:
    """Two origins that are shown to be one process share one of these."""
    labels = (("rank", origin.rank), ("rank", origin.task), ("pid", origin.pid))
    return [(kind, number) for kind, number in labels if number is not None]


def _zones_of(first: int, last: int) -> list[Hashable]:
    """Empty if there are too many."""
    zones = range(first // _LINES_IN_A_ZONE, last // _LINES_IN_A_ZONE + 1)
    return list(zones) if len(zones) <= _MOST_ZONES else []


def _list_ties(message: Observation) -> list[Hashable]:
    """Empty if its repeats lie so far apart that any incident may be near."""
    last = message.last_line or message.line
    if not (ties := _zones_of(message.line - NEAR_LINES, last + NEAR_LINES)):
        return []
    if isinstance(message, GpuReport):
        ties += [_TRAPPED, *_iter_known_fields(message)]
        ties += [] if message.queue is None else [("queue", message.queue)]
    return [_EVERYWHERE, *ties]


def _key_of_the_undecided(origin: Origin) -> Hashable:
    """Pick the origins that share no label with this one, and may still be of its process."""
    if origin.pid is None:
        return _UNLABELLED
    return (_UNLABELLED if origin.is_labelled else "pid", None)


def _iter_known_fields(report: GpuReport) -> Iterator[tuple[str, Hashable]]:
    if report.address is not None:
        yield "page", report.address // PAGE_SIZE
    if report.agent is not None:
        yield "agent", report.agent
