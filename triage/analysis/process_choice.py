"""Which process of a capture failed."""

from collections.abc import Sequence
from dataclasses import dataclass

from triage.analysis.finding import unfinished
from triage.analysis.finding.attribution import reported_kernel
from triage.analysis.kernel_names import find_spelling, short_name
from triage.analysis.record.activity import Activity
from triage.analysis.record.flight import launches_of
from triage.analysis.verdict.decide import Verdict
from triage.model.addresses import RecordedAddress
from triage.model.capture import Census, Manifest
from triage.model.finding import ProcessRow
from triage.model.memory import FaultLocation
from triage.model.wording import counted

Weighed = tuple[tuple[int, ...], ProcessRow]


@dataclass(frozen=True, slots=True)
class Clue:
    """What a log or the user says about the process that is meant."""

    address: RecordedAddress | None = None
    kernel: str | None = None


def clue_from(original: Verdict, logs: Verdict) -> Clue:
    incident = original.incident or logs.incident
    address = (
        None if original.incident is None or original.run.is_replay else original.incident.address
    )
    return Clue(
        None if address is None else RecordedAddress(address),
        reported_kernel(incident) if incident else None,
    )


def weigh(
    name: str,
    manifest: Manifest | None,
    census: Census,
    activity: Activity,
    location: FaultLocation | None = None,
    kernel: str | None = None,
) -> Weighed:
    """A missing trailer counts for nothing: healthy workers are killed at shutdown.

    `location` is where the clue's address falls in this process, and `kernel` is the clue's.
    """
    work = [item for item in unfinished.at_end_of_capture(activity) if launches_of(item)]
    crashed = manifest is not None and manifest.complete is False
    holds_address = location is not None and location.allocation is not None
    points_there = holds_address and location is not None and bool(location.arguments)
    ran_kernel = kernel is not None and find_spelling(kernel, activity.kernel_names) is not None
    reasons = [
        "it launched the kernel that the log names" * ran_kernel,
        "the address is in or beside its memory" * holds_address,
        "its crash handler wrote the manifest" * crashed,
        f"{counted(len(work), 'launch')} had not been waited for" * bool(work),
    ]
    ending = "exited normally" if census.complete else "left no trailer, as killed workers do"
    row = ProcessRow(
        process=name,
        format_version=census.format_version,
        complete=census.complete,
        torn=census.torn,
        events=census.events,
        launches=activity.launches,
        in_flight=len(work),
        chosen=False,
        reason=", and ".join(filter(None, reasons)) or f"no sign of failure: it {ending}",
        last_in_flight=short_name(launches_of(work[-1])[-1].name) if work else None,
        some_kernels=tuple(activity.kernels)[:2],
    )
    unfinished_work = bool(work) + (bool(work) and not census.complete)
    return (
        ran_kernel,
        points_there,
        crashed,
        holds_address,
        unfinished_work,
        activity.launches > 0,
    ), row


def mark_likeliest(weighed: Sequence[Weighed]) -> list[ProcessRow]:
    """All rows, with the equally likeliest first and marked as chosen."""
    best = max(weight for weight, _ in weighed)
    for weight, row in weighed:
        row.chosen = weight == best
    return sorted((row for _, row in weighed), key=lambda row: not row.chosen)
