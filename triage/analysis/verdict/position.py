"""Where in the archive a replay was when it failed."""

from dataclasses import dataclass

from triage.analysis.verdict.decide import Verdict
from triage.model.observations import to_number
from triage.model.verdicts import FaultClass


@dataclass(frozen=True, slots=True)
class Position:
    seq: int
    exact: bool
    """If not, the replay was here or anywhere before the next launch."""


def stopping_point(verdict: Verdict, first_seq: int | None) -> Position | None:
    """`first_seq` is the archive's, and turns playback's `Event N` indexes into sequence ids."""
    incident, run = verdict.incident, verdict.run
    if incident is None or run.is_multi_threaded:
        return None
    if (seq := to_number(incident.value("seq"))) is not None:
        return Position(seq, exact=True)
    if incident.fault_class is FaultClass.NAN_INF_DIVERGENCE:
        index, seq = to_number(incident.value("index")), run.number("diverged_at")
        if seq is None and index is not None and first_seq is not None:
            seq = first_seq + index
        return None if seq is None else Position(seq, exact=True)
    launch, event, numbered = run.trace.launch, run.trace.event, incident.first_with("index")
    index = numbered.number("index") if numbered else event.index if event else None
    if index is not None and first_seq is not None:
        seq = first_seq + index
        if numbered or launch is None or launch.seq <= seq:
            return Position(seq, exact=True)
    if launch:
        return Position(launch.seq, exact=launch.wait_began and not launch.finished)
    return None
