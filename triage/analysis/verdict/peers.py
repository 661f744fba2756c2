"""What orders a job's endings when its ranks report only having missed one another."""

from collections.abc import Sequence

from triage.analysis.verdict.lookup import labels_of
from triage.hip.errors import STICKY_CODES
from triage.model import observations as seen
from triage.model.run import Run
from triage.model.verdicts import FaultClass
from triage.wording.notes import Note

ENDING_A_JOB = (6, 9, 15)
"""The signals by which a watchdog and a launcher end the ranks that are left."""


def list_implied_timeouts(run: Run) -> list[seen.CollectiveTimeout]:
    """Take a rank's counts for the timeout that they tell of, where its own line is missing."""
    if run.has(seen.CollectiveTimeout):
        return []
    told = [line for line in run.having(seen.CollectiveStatus) if line.tells_of_a_timeout]
    return [
        seen.CollectiveTimeout(
            FaultClass.HANG,
            "collective operation timeout",
            note=Note.WAITS_FOR_ANOTHER_RANK(),
            evidence=line.evidence,
            origin=line.origin,
            group=line.group,
            rank=line.rank,
        )
        for line in told[:1]
    ]


def split_off_the_way_down(
    errors: Sequence[seen.Symptom], run: Run
) -> tuple[list[seen.Symptom], list[seen.Symptom]]:
    """Part off what ranks printed once they had given up waiting."""
    later: set[int] = set()
    waited: set[tuple[str, int]] | None = None
    # In their order, and not by line, since carriage returns give many messages one number.
    for line in run.observations:
        if _tells_of_a_timeout(line):
            waited = waited or set()
            waited.update(labels_of(line.origin))
        elif waited is not None and isinstance(line, seen.Symptom) and _follows(line, waited):
            later.add(id(line))
    return [e for e in errors if id(e) not in later], [e for e in errors if id(e) in later]


def _tells_of_a_timeout(line: seen.Observation) -> bool:
    is_told = isinstance(line, seen.CollectiveStatus) and line.tells_of_a_timeout
    return is_told or isinstance(line, seen.CollectiveTimeout)


def _follows(error: seen.Symptom, waited: set[tuple[str, int]]) -> bool:
    """`waited` has the ranks and pids that have told of a timeout so far."""
    # A GPU's fault is reported late, and may have caused the timeout.
    if error.code in STICKY_CODES:
        return False
    # A watchdog aborts its communicator, which makes RCCL's calls fail on every rank.
    if isinstance(error, seen.UnspecifiedError | seen.Setback) and error.library == "RCCL":
        return True
    labels = labels_of(error.origin)
    is_comparable = any(kind == other for kind, _ in labels for other, _ in waited)
    # With no prefixes at all, this may be the ranks' own files, one after another.
    return not waited.isdisjoint(labels) if is_comparable else bool(waited)


def put_first_failure_first(symptoms: list[seen.Symptom]) -> list[seen.Symptom]:
    """Whatever stopped a rank before the others missed it is what they followed."""
    if not (symptoms and symptoms[0].follows_a_peer):
        return symptoms
    followers = [symptom for symptom in symptoms if symptom.follows_a_peer]
    missed_at = min(symptom.line for symptom in followers)
    waited = {symptom.origin.rank for symptom in followers}
    waited |= {
        each.rank
        for each in followers
        if isinstance(each, seen.CollectiveTimeout) and each.origin.rank is None
    }

    def came_first(symptom: seen.Symptom) -> bool:
        # torchrun's summary comes last. A rank that had timed out crashed only on its way down.
        if isinstance(symptom, seen.FirstSignal) and symptom.number not in ENDING_A_JOB:
            return symptom.line < missed_at or symptom.rank not in waited
        return symptom.line < missed_at

    return sorted(symptoms, key=lambda symptom: not came_first(symptom))
