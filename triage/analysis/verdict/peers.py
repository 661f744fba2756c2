"""What orders a job's endings when its ranks report only having missed one another."""

from collections.abc import Sequence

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
    """Part off what a rank printed after its own timeout. A GPU's fault may have caused that."""
    timeouts = (each for each in run.having(seen.CollectiveTimeout) if each.origin.is_labelled)
    timed_out_at = {_who(each): each.line for each in reversed(list(timeouts))}
    others, later = list[seen.Symptom](), list[seen.Symptom]()
    for error in errors:
        is_later = timed_out_at.get(_who(error), error.line) < error.line
        (later if is_later and error.code not in STICKY_CODES else others).append(error)
    return others, later


def _who(line: seen.Observation) -> tuple[int | None, ...]:
    return line.origin.rank, line.origin.pid, line.origin.task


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
