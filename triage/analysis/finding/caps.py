"""Keeps a finding small enough for an agent to read whole, and says what that left out."""

import json
from dataclasses import replace
from typing import Any, TypeVar

from triage.model.finding import Fidelity, Finding
from triage.model.serialization import to_json
from triage.model.wording import clipped

MAX_SIZE = 48_000
_BUDGETS = {
    "suspects": 5000,
    "failures": 12000,
    "problems": 4500,
    "evidence": 3500,
    "notes": 8000,
    "processes": 16000,
    "archive_kernel_names": 3500,
    "kernel_code": 3000,
    "blind_spots": 1200,
    "sources": 1000,
}
"""Bytes of indented JSON for each list. The first item always stays, and stays whole."""
_ARGUMENTS_BUDGET = 2000
_MAX_APIS = 25
_MAX_KERNEL_ARGUMENTS = 32
_MAX_NOTE = 1000

_T = TypeVar("_T")


def cap(finding: Finding) -> None:
    """Safe to repeat after adding to a finding."""
    finding.notes = [clipped(note, _MAX_NOTE) for note in dict.fromkeys(finding.notes)]
    finding.kernel_code = [
        replace(
            code,
            arguments=_first(
                finding, "kernel_code.arguments", code.arguments, _MAX_KERNEL_ARGUMENTS
            ),
        )
        for code in finding.kernel_code
    ]
    skipped, refused = finding.fidelity.skipped, finding.fidelity.refused
    finding.fidelity = Fidelity(
        dict(_first(finding, "fidelity.skipped", list(skipped.items()), _MAX_APIS)),
        dict(_first(finding, "fidelity.refused", list(refused.items()), _MAX_APIS)),
    )
    # The budgets add up to more than the whole, since few findings fill them all.
    for share in (1, 0.6, 0.3, 0):
        _cut_lists(finding, share)
        if len(json.dumps(to_json(finding), indent=2)) <= MAX_SIZE:
            break


def _cut_lists(finding: Finding, share: float) -> None:
    for key, budget in _BUDGETS.items():
        setattr(finding, key, _within(finding, key, getattr(finding, key), budget * share))
    budget_for_arguments = _ARGUMENTS_BUDGET * share
    for key in ("fault_location", "original_location"):
        if location := getattr(finding, key):
            name = f"{key}.arguments"
            location.arguments = _within(finding, name, location.arguments, budget_for_arguments)
    if mismatch := finding.mismatch:
        launches = _within(finding, "mismatch.launches", mismatch.launches, budget_for_arguments)
        finding.mismatch = replace(mismatch, launches=launches)


def _within(finding: Finding, key: str, items: list[Any], budget: float) -> list[Any]:
    for count, item in enumerate(items):
        budget -= len(json.dumps(to_json(item), indent=6)) + 6
        if budget < 0:
            return _first(finding, key, items, max(count, 1))
    return items


def _first(finding: Finding, key: str, items: list[_T], count: int) -> list[_T]:
    if len(items) > count:
        finding.omitted[key] = finding.omitted.get(key, 0) + len(items) - count
    return items[:count]
