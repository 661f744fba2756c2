"""Which process of a capture failed."""

from msgspec import Struct
from msgspec.structs import replace

from triage.analysis.attribution.runtime import reported_kernel
from triage.analysis.failure_origin import find_origin
from triage.analysis.ranks.identity import Roster, list_job_runs
from triage.analysis.ranks.job import Job, has_hung, read_job
from triage.analysis.ranks.numbering import read_numbering
from triage.analysis.ranks.standing import Standing, standing_of_archive
from triage.analysis.ranks.watchdog import Timeouts, read_timeouts
from triage.analysis.state.flight import launches_of
from triage.analysis.state.location import locate_recorded
from triage.analysis.state.process_state import ProcessState
from triage.analysis.verdict.precedence import Inputs
from triage.hip.errors import STICKY_CODES
from triage.hip.kernel_names import find_spelling, short_name
from triage.model.addresses import RecordedAddress
from triage.model.archive import ProcessSummary
from triage.model.finding import FailureOrigin
from triage.wording.reasons import WhyChosen
from triage.wording.statement import Statement


class Clue(Struct, frozen=True):
    """What a log or the user says about the process that is meant."""

    address: RecordedAddress | None = None
    kernel: str | None = None
    who: FailureOrigin | None = None
    has_hung: bool | None = None
    timeouts: Timeouts = Timeouts()
    roster: Roster = Roster()
    has_followers: bool = False
    """Other ranks gave up on the one that failed, and may have aborted for that."""
    may_be_elsewhere: bool = False
    """The rank that failed may be on another host than the capture's."""

    def for_capture_of(self, processes: int) -> "Clue":
        """Drop what repeats on every host, if the capture holds only a part of the job."""
        who, roster = self.who, self.roster
        if who is None or who.rank is None or roster.size <= processes:
            return self
        # Only the first host has rank N on GPU N.
        is_beyond = who.rank >= processes and who.rank != who.gpu
        if not (is_beyond or roster.spans_hosts):
            return self
        pid = None if roster.is_repeated(who.pid) else who.pid
        rank = None if roster.spans_hosts or who.gpu is not None else who.rank
        return replace(self, who=replace(who, rank=rank, pid=pid, gpu=None), may_be_elsewhere=True)


class Candidate(Struct, frozen=True):
    """What is kept of each process of a capture."""

    summary: ProcessSummary
    weight: tuple[int, ...]
    """The greater, the likelier that it failed."""
    reason: Statement
    launches: int
    in_flight: int
    last_in_flight: str | None
    first_kernels: tuple[str | None, ...]
    """Two are enough to show that the capture as a whole has no sole kernel."""
    standing: Standing
    is_the_logs: bool
    """The log's pid, GPU or rank fits it."""
    may_be_another: bool = False
    """The failure may be on another host, and nothing ties it to this process."""
    is_chosen: bool = False


def clue_from(inputs: Inputs) -> Clue:
    original, incident = inputs.original.incident, inputs.original.incident or inputs.log.incident
    address = original.address if original and not original.run.is_replay else None
    recorded = None if address is None else RecordedAddress(address)
    job = read_job(inputs.of_the_program)
    kernel = reported_kernel(incident) if incident else None
    who, timeouts = _who_failed(job), read_timeouts(job.verdict)
    has_followers = bool(job.list_followers(who))
    return Clue(recorded, kernel, who, has_hung(job.verdict), timeouts, job.roster, has_followers)


def _who_failed(job: Job) -> FailureOrigin | None:
    incident, origin = job.verdict.incident, job.place(find_origin(job.verdict, None))
    if incident is None or origin is None or (incident.cause.follows_a_peer and not job.lagging):
        return None
    # The runtime's report has no prefix, and the error that the program then prints has one.
    sticky = [line.origin for line in incident.consequences if line.code in STICKY_CODES]
    if (origin.rank, origin.pid) == (None, None) and len({(o.rank, o.pid) for o in sticky}) == 1:
        rank = read_numbering(list_job_runs(job.verdict)).rank_in(sticky[0])
        return job.place(replace(origin, rank=rank, pid=sticky[0].pid))
    return origin


def weigh(state: ProcessState, clue: Clue) -> Candidate:
    """Weigh a process by its end. A missing trailer alone is nothing: workers get killed."""
    summary, work = state.summary, [item for item in state.list_in_flight() if launches_of(item)]
    location = None if clue.address is None else locate_recorded(clue.address, state)
    holds_address = location is not None and location.fit is not None
    points_there = holds_address and location is not None and bool(location.uses)
    ran_kernel = bool(clue.kernel and find_spelling(clue.kernel, state.kernel_names))
    crashed = summary.manifest is not None and summary.manifest.complete is False
    exited = summary.counts.complete
    who = clue.who or FailureOrigin(None, None, None, None, None)
    # A server that only passes on its worker's error has launched nothing.
    has_pid = summary.name == f"pid-{who.pid}" and state.launches > 0
    used_gpu = state.launch_devices == {who.gpu}
    fits_rank = who.gpu is None and state.launch_devices == {who.rank}
    possible_signs = (
        (ran_kernel, WhyChosen.RAN_KERNEL()),
        (has_pid, WhyChosen.HAS_PID()),
        (used_gpu, WhyChosen.USED_GPU(gpu=who.gpu)),
        (fits_rank and not has_pid, WhyChosen.FITS_RANK(rank=who.rank)),
        (holds_address, WhyChosen.HOLDS_ADDRESS()),
        (crashed, WhyChosen.CRASHED()),
        (bool(work), WhyChosen.UNFINISHED_WORK(count=len(work))),
    )
    signs = [sign for is_there, sign in possible_signs if is_there]
    ending = WhyChosen.EXITED() if exited else WhyChosen.KILLED()
    unfinished = (bool(work), bool(work) and not exited)
    fits = used_gpu or fits_rank
    # A watchdog aborts the ranks that only waited, which leaves them a crash manifest too.
    weaker = (fits and clue.has_followers, crashed, holds_address, fits)
    is_tied_to_it = has_pid or fits or points_there or (crashed and not clue.has_followers)
    return Candidate(
        summary,
        (ran_kernel, has_pid, points_there, *weaker, *unfinished, state.launches > 0),
        WhyChosen.SIGNS(signs=signs) if signs else ending,
        state.launches,
        len(work),
        short_name(launches_of(work[-1])[-1].name) if work else None,
        tuple(state.kernels)[:2],
        standing_of_archive(state),
        has_pid or fits,
        clue.may_be_elsewhere and not is_tied_to_it,
    )
