"""Holds each rank against the majority, and singles one out only if nothing else explains it."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial

from triage.analysis.ranks.judgement import Judgement, judge_by_record, judge_by_watchdog
from triage.analysis.ranks.parting import Course
from triage.analysis.ranks.standing import Comparison, Standing
from triage.wording import counted, listed
from triage.wording.ranks import Counts, Ranks, WhyUndecided
from triage.wording.statement import Statement

_MOST_GROUPS = 4
_MOST_NAMES = 3
_CourseOf = Callable[[Standing], Course]


def compare(standings: Sequence[Standing], has_hung: bool, counts: str | None = None) -> Comparison:
    """`has_hung` is what a log says. Without one, most ranks have to end in a collective."""
    if not (has_hung or 2 * sum(each.waits for each in standings) > len(standings)):
        return Comparison(standings)
    counts = counts or say_counts(standings, Counts.LAUNCHED, Counts.LAUNCHED_TOO)
    doubt = next((each.doubt for each in standings if each.doubt), None)
    majority = _majority(standings, lambda each: each.reach)
    if doubt or not majority:
        why = doubt or WhyUndecided.NO_MAJORITY()
        return Comparison(standings, Ranks.UNDECIDED(counts=counts, why=why))
    # A course takes a pass and much memory, so only the two that are being compared are kept.
    course_of = lru_cache(maxsize=2)(partial(Course, vocabulary={}))
    peers = _majority(majority, _key_among(majority, course_of))
    if 2 * len(peers) <= len(standings):
        return Comparison(standings, Ranks.UNDECIDED(counts=counts, why=WhyUndecided.NO_MAJORITY()))
    alike = set(peers)
    apart = sorted((each for each in standings if each not in alike), key=lambda each: each.reach)
    judged = {each: _judge(each, peers, apart[0].count, course_of) for each in apart}
    lagging = [each for each in judged if judged[each].is_blamed]
    excused = [each for each in judged if each not in lagging]
    if not lagging:
        why = judged[excused[0]].statement if excused else _why_none_differs(peers)
        return Comparison(standings, Ranks.UNDECIDED(counts=counts, why=why), excused=excused)
    first = judged[lagging[0]]
    statement = Ranks.SINGLED_OUT(counts=counts, what=first.statement)
    return Comparison(
        standings, statement, lagging, excused, first.is_mismatch, first.has_parted, first.seq
    )


def say_counts(standings: Sequence[Standing], first: Counts, later: Counts) -> str:
    groups = _grouped(standings, lambda each: each.count)
    clauses = [
        str((later if place else first)(who=_who(group, is_first=not place), count=group[0].count))
        for place, group in enumerate(groups[:_MOST_GROUPS])
    ]
    others = sum(map(len, groups[_MOST_GROUPS:]))
    return ", ".join([*clauses, *([f"and {others} more had other counts"] if others else [])])


def _why_none_differs(peers: Sequence[Standing]) -> Statement:
    if len({each.count for each in peers}) > 1:
        return WhyUndecided.ALL_LAUNCHED(number=peers[0].reach)
    return WhyUndecided.ALL_AGREE()


def _who(group: Sequence[Standing], is_first: bool) -> str:
    if len(group) > (1 if is_first else _MOST_NAMES):
        return counted(len(group), "rank")
    return listed([each.who for each in group])


def _grouped(
    standings: Sequence[Standing], key: Callable[[Standing], Hashable]
) -> list[list[Standing]]:
    groups: dict[Hashable, list[Standing]] = {}
    for each in standings:
        groups.setdefault(key(each), []).append(each)
    return sorted(groups.values(), key=lambda group: (-len(group), -group[0].count))


def _majority(standings: Sequence[Standing], key: Callable[[Standing], Hashable]) -> list[Standing]:
    largest = _grouped(standings, key)[0]
    return largest if 2 * len(largest) > len(standings) else []


def _key_among(
    standings: Sequence[Standing], course_of: _CourseOf
) -> Callable[[Standing], Hashable]:
    """Tell apart ranks that launched equally many."""
    if len({operation for each in standings for operation in each.operations}) > 1:
        return lambda each: hash(tuple(course_of(each).operations))
    numbers = {each.stuck_in[0] for each in standings if each.stuck_in}
    caught = [each for each in standings if each.stuck_in]
    usual = _grouped(caught, lambda each: each.stuck_in)[0][0].stuck_in if caught else None
    return lambda each: (each.stuck_in or usual) if len(numbers) == 1 else None


def _judge(
    odd: Standing, peers: Sequence[Standing], fewest: int, course_of: _CourseOf
) -> Judgement:
    if odd.recording is None:
        return judge_by_watchdog(odd, peers)
    # The last is the least likely to be rank 0, which often does work of its own.
    return judge_by_record(odd, peers, fewest, course_of(odd), course_of(peers[-1]))
