"""The cause that comparing the ranks shows."""

from triage.analysis.diagnosis import Diagnosis
from triage.model.facts import Owner
from triage.model.finding import Certainty, RootCause
from triage.wording.causes import Because


def collective_mismatch(diagnosis: Diagnosis) -> RootCause | None:
    """It is only likely, since no record shows which ranks make up a communicator."""
    ranks = diagnosis.hung_ranks
    # A rank that hangs in a kernel of its own falls behind as a result.
    if ranks is None or not ranks.is_mismatch or diagnosis.kernel:
        return None
    text = str(Because.COLLECTIVES_DIFFER())
    return RootCause("collective_mismatch", Certainty.LIKELY, text, None, Owner.PROGRAM)
