"""Sorts a batch's failures into groups, and holds them against an earlier batch."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from triage.analysis.signature import kernel_signature
from triage.model.results import BatchEntry, BatchFailure, GoneFailure, Group, InputResult, Status
from triage.model.verdicts import FaultClass

_RUN_NUMBER = re.compile(r"(?<![A-Za-z0-9])(?:\d{4}-\d\d-\d\d|[0-9a-f]{7,}\b|\d{4,})")
"""A date, a commit or a job's id, and neither a shard nor an architecture."""
_ORDER = (Status.NEW, Status.RECURRING, Status.KNOWN, None)


class Judged(NamedTuple):
    entry: BatchEntry
    failures: list[BatchFailure]
    """Each with its status."""


def failure_id(signature: str | None, details: Mapping[str, str]) -> str:
    text = json.dumps([signature, sorted(details.items())])
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def failures_of(stored: BatchEntry | Group) -> list[BatchFailure]:
    """What the first release stored has only a signature, which may since have changed."""
    if stored.failures or not stored.signature:
        return stored.failures
    fault_class, kernel = stored.fault_class, stored.kernel_name
    signature = kernel_signature(fault_class, kernel) if kernel else stored.signature
    weak = stored.weak if isinstance(stored, Group) else stored.signature_is_weak
    names = (signature, fault_class, kernel, stored.kernel_short)
    return [BatchFailure(failure_id(signature, {}), *names, weak)]


class Baseline:
    def __init__(self, groups: Sequence[Group]) -> None:
        self._failures: dict[str, BatchFailure] = {}
        self._inputs: dict[str, list[str]] = {}
        for group in groups:
            for failure in failures_of(group):
                self._failures[failure.id] = failure
                names = failure.inputs or group.inputs
                self._inputs.setdefault(failure.id, []).extend(map(_job_of, names))

    def has(self, failure: BatchFailure, entry: BatchEntry) -> bool:
        """Any two failures of which nothing is known look alike, so those go by their input."""
        if not failure.is_bare:
            return any(key in self._failures for key in _ids_of(failure))
        job = _job_of(entry.name or entry.input).lstrip("/")
        return any(f"/{name}".endswith(f"/{job}") for name in self._inputs.get(failure.id, ()))

    def list_gone(self, groups: Sequence[Group]) -> list[GoneFailure]:
        present = {key for group in groups for each in group.failures for key in _ids_of(each)}
        gone = [
            GoneFailure(replace(failure, status=None, inputs=[]), len(self._inputs[key]))
            for key, failure in self._failures.items()
            if key not in present and failure.fault_class.is_failure
        ]
        return sorted(gone, key=lambda each: -each.count)


def _ids_of(failure: BatchFailure) -> list[str]:
    """A baseline has only a test's name where pytest's report did not give its file."""
    name = failure.details.get("test", "").partition(".py::")[2].replace("::", ".")
    shorter = [failure_id(failure.signature, failure.details | {"test": name})] if name else []
    return [failure.id, *shorter]


def _job_of(name: str) -> str:
    return _RUN_NUMBER.sub("#", name)


def status_of(failures: Iterable[BatchFailure]) -> Status | None:
    """One new failure makes all new, whatever else is known."""
    return min((failure.status for failure in failures), key=_ORDER.index, default=None)


def make_groups(judged: Iterable[Judged]) -> list[Group]:
    """Largest first."""
    members: dict[tuple[object, ...], list[Judged]] = {}
    for each in sorted(judged, key=lambda each: each.entry.input):
        members.setdefault(_key_of(each), []).append(each)
    groups = map(_as_group, members.values())
    return sorted(groups, key=lambda g: (-g.count, g.signature is None, g.weak, g.signature or ""))


def new_first(groups: Iterable[Group]) -> list[Group]:
    def rank(group: Group) -> tuple[int, bool]:
        classes = (failure.fault_class for failure in group.failures)
        return _ORDER.index(group.status), not any(each.is_workload_failure for each in classes)

    return sorted(groups, key=rank)


def list_results(entries: Iterable[BatchEntry], groups: Sequence[Group]) -> list[InputResult]:
    """Say what each input means to a gate."""
    new = (each for group in groups for each in group.failures if each.status is Status.NEW)
    failing = {name for each in new if each.fault_class.is_workload_failure for name in each.inputs}
    results = []
    for entry in sorted(entries, key=lambda entry: entry.input):
        # A log that would fail the gate by itself must not pass it for lying beside a capture.
        classes = [each.fault_class for each in entry.failures if entry.paired_log]
        gravest = max((entry.fault_class, *classes), key=lambda each: each.is_workload_failure)
        verdict = (gravest, entry.input in failing, entry.paired_log, entry.seconds or 0.0)
        results.append(InputResult(entry.input, entry.finding, *verdict, entry.host))
    return results


def _key_of(judged: Judged) -> tuple[object, ...]:
    entry, failures = judged
    if status_of(failures) is Status.KNOWN:
        issues = frozenset(failure.known_issue for failure in failures)
        return entry.fault_class is FaultClass.REPLAY_PASS, issues
    return entry.fault_class, *((each.id, each.status, each.known_issue) for each in failures)


def _as_group(alike: list[Judged]) -> Group:
    # One issue can show as several classes, and the gravest stands for them.
    lead = max(alike, key=lambda each: _gravity(each.entry.fault_class))
    distinct: dict[str, BatchFailure] = {}
    for entry, failures in (lead, *(each for each in alike if each is not lead)):
        for failure in failures:
            distinct.setdefault(failure.id, replace(failure, inputs=[])).inputs.append(entry.input)
    leading = [each.failures[0] if each.entry.signature else None for each in alike]
    own = leading[0] if len({each and each.signature for each in leading}) == 1 else None
    status = status_of(distinct.values())
    return Group(
        signature=own.signature if own else None,
        fault_class=lead.entry.fault_class,
        kernel_name=own.kernel_name if own else None,
        kernel_short=own.kernel_short if own else None,
        count=len(alike),
        weak=any(each.entry.signature_is_weak for each in alike),
        known_issue=lead.failures[0].known_issue if lead.failures else None,
        inputs=[each.entry.input for each in alike],
        findings=[each.entry.finding for each in alike],
        summaries=[each.entry.summary for each in alike],
        status=status,
        failures=list(distinct.values()),
    )


def _gravity(fault_class: FaultClass) -> tuple[bool, bool]:
    return fault_class.is_workload_failure, fault_class.is_failure
