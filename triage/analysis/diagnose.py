"""From the inputs of one attempt, and the states of its process, to a diagnosis."""

from msgspec.structs import replace

from triage.analysis.archive_facts import KernelSet, archive_facts
from triage.analysis.attribution.grounds import attribute
from triage.analysis.attribution.rivals import list_possible_causes
from triage.analysis.attribution.suspects import rank_suspects, rank_takers
from triage.analysis.diagnosis import Diagnosis
from triage.analysis.failing_call import FailingCall, find_failing_call
from triage.analysis.failure_origin import find_origin
from triage.analysis.guards import list_lasting_pairs, locate_at_a_guard
from triage.analysis.ranks.job import Job, read_job
from triage.analysis.ranks.lone_replay import judge_lone_replay
from triage.analysis.ranks.standing import Comparison
from triage.analysis.reproduction import Account, compare_with_original, list_failures
from triage.analysis.signature import signature_of
from triage.analysis.state.flight import MAX_PENDING, GraphLaunch, launches_of
from triage.analysis.state.location import Location, locate_live, locate_recorded
from triage.analysis.state.process_state import ProcessState
from triage.analysis.traced_failure import examine, find_traced_call, rank_traced
from triage.analysis.traced_processes import list_candidates
from triage.analysis.verdict.incidents import Incident
from triage.analysis.verdict.position import fits_the_log
from triage.analysis.verdict.precedence import Inputs, Verdict
from triage.analysis.wave_stop import find_stop
from triage.model.addresses import PAGE_SIZE, LiveAddress, RecordedAddress
from triage.model.memory import DifferingReadBack, Relation
from triage.model.operations import Operation
from triage.model.run import AddressSpace, first_known
from triage.model.verdicts import Attribution, Outcome
from triage.wording.notes import Note
from triage.wording.reasons import When, WhyUnplaced


def diagnose(
    inputs: Inputs,
    at_end: ProcessState | None = None,
    at_failure: ProcessState | None = None,
    mismatch: DifferingReadBack | None = None,
    kernels_elsewhere: frozenset[str | None] = frozenset(),
    ranks: Comparison | None = None,
) -> Diagnosis:
    """Diagnose one attempt. `at_failure` and `mismatch` are as of the log's stopping point."""
    job = read_job(inputs.of_the_program, ranks)
    first = _diagnose(inputs, job, at_end, at_failure, mismatch, kernels_elsewhere)
    blamed, has_hung = first.possible_kernels, job.has_hung
    lone = judge_lone_replay(first.verdict, blamed, at_end, first.at_failure, has_hung)
    result = first
    if lone:
        result = _diagnose(inputs.without_replays(), job, at_end, None, None, kernels_elsewhere)
    if result.hung_ranks and result.hung_ranks.has_parted:
        result = replace(result, suspects=(), suspects_not_kept=0)
    return replace(result, lone_replay=lone)


def _diagnose(
    inputs: Inputs,
    job: Job,
    at_end: ProcessState | None,
    at_failure: ProcessState | None,
    mismatch: DifferingReadBack | None,
    kernels_elsewhere: frozenset[str | None],
) -> Diagnosis:
    verdict, notes, placed_in = inputs.verdict, list(inputs.notes), at_end
    incident = verdict.incident
    # Only a replay's log is known to be about this one process.
    kernels_elsewhere = frozenset() if verdict.run.is_replay else kernels_elsewhere
    if at_end and (replayed := verdict.run.replayed_other_than(at_end.summary.name)):
        notes.insert(0, Note.OTHER_PROCESS(replayed=replayed, process=at_end.summary.name))
        at_failure = placed_in = mismatch = None
        kernels_elsewhere = frozenset([None])
    elif incident and at_failure and at_failure.position and not fits_the_log(at_failure, incident):
        notes.insert(0, Note.OTHER_ARCHIVE(seq=at_failure.position.seq))
        at_failure = placed_in = mismatch = None
    archive = archive_facts(inputs, at_end, kernels_elsewhere)
    is_original = verdict.run.address_space is AddressSpace.RECORDED
    running: list[Operation] | None = None
    if incident and at_failure:
        running = list_possible_causes(at_failure, incident)
    elif incident and at_end and is_original:
        running = list_possible_causes(at_end, incident)

    processes = list_candidates(verdict)
    claim, doubts = attribute(verdict, archive.kernels, at_failure, running, processes)
    kernel = claim.kernel if claim else None
    on_gpu = incident is not None and incident.is_gpu_failure
    waited_seq = first_known(result.seq for result in (claim, *doubts) if result)
    location = _locate(incident, placed_in, at_failure, running or [], kernel)
    # A replay's positions are its archive's events, which must not be mixed with line numbers.
    stands_in = processes and at_end is None and not verdict.run.is_replay
    traced = examine(verdict, job.traced or processes, kernel) if stands_in else None
    origin = find_origin(verdict, traced)
    origin = job.place(origin) if verdict is job.verdict else origin
    location = traced.location if traced else location
    theirs, original_location = _account_of_original(inputs.original, placed_in), None
    if placed_in and not is_original and not inputs.original.run.is_replay:
        original_location = _locate(inputs.original.incident, placed_in, None, [], theirs.kernel)
    ours = Account(
        kernel, _candidates(running or []) if on_gpu else frozenset(), None if traced else location
    )
    reproduction = compare_with_original(inputs, ours, replace(theirs, location=original_location))

    state, when, work = None, When.AT_END, []
    if at_failure and on_gpu:
        state, when, work = at_failure, When.AT_FAILURE, running or []
    elif at_end and (on_gpu or _leaves_open(verdict, reproduction.original, archive.ended_cleanly)):
        state, work = at_end, at_end.list_in_flight()
    suspects, not_kept = rank_takers(mismatch) if mismatch else [], 0
    if not mismatch and (claim is None or claim.ground is Attribution.SOLE_KERNEL):
        is_placed = verdict.fault_class.outcome is Outcome.MAF and location
        suspects = rank_suspects(work, when, doubts, location if is_placed else original_location)
        not_kept = _count_not_kept(state) if state and len(work) >= MAX_PENDING else 0

    call = (
        find_failing_call(incident, kernel, waited_seq, at_failure) if incident else FailingCall()
    )
    if traced:
        work, call = list(traced.work), find_traced_call(verdict, traced, kernel, call)
        suspects = [] if claim else rank_traced(verdict, traced, doubts)
        not_kept = _count_not_kept(traced.lead.state) if suspects else 0
    return Diagnosis(
        inputs=inputs,
        verdict=verdict,
        archive=archive,
        at_end=at_end,
        at_failure=at_failure,
        claim=claim,
        doubts=doubts,
        call=call,
        traced=traced,
        origin=origin,
        job=job,
        location=location,
        original_location=original_location,
        stop=find_stop(inputs, kernel),
        mismatch=mismatch,
        unfinished=work,
        suspects=suspects,
        suspects_not_kept=not_kept,
        failures=list_failures(inputs, kernel),
        reproduction=reproduction,
        signature=signature_of(incident, kernel),
        notes=notes,
    )


def _account_of_original(original: Verdict, at_end: ProcessState | None) -> Account:
    """Gather what the captured run's own log and the end of its archive say of its failure."""
    processes, no_kernels = list_candidates(original), KernelSet((), False, has_graphs=False)
    claim, doubts = attribute(original, no_kernels, None, None, processes)
    on_gpu = original.incident is not None and original.incident.is_gpu_failure
    # Without a manifest the process was killed, and its last events may be lost.
    is_whole = at_end and at_end.summary.manifest and not original.run.is_replay
    work = at_end.list_in_flight() if at_end and is_whole and on_gpu else []
    if on_gpu and not work and all(p.is_shown_to_have_failed and p.trace.starts for p in processes):
        work = [item for process in processes for item in process.state.list_in_flight()]
    suspicions = (each for doubt in doubts for each in doubt.suspicions)
    reported = frozenset(s.kernel for s in suspicions if s.kernel and s.is_reported)
    return Account(claim.kernel if claim else None, reported or _candidates(work))


def _count_not_kept(state: ProcessState) -> int:
    return sum(stream.overflow for stream in state.flight.busy)


def _candidates(work: list[Operation]) -> frozenset[str]:
    """Name the kernels in flight. None if there may be others."""
    names = {launch.name for each in work for launch in launches_of(each)}
    has_unknown = any(isinstance(each, GraphLaunch) and not each.graph.is_known for each in work)
    return frozenset() if has_unknown or None in names else frozenset(filter(None, names))


def _locate(
    incident: Incident | None,
    at_end: ProcessState | None,
    at_failure: ProcessState | None,
    running: list[Operation],
    kernel: str | None,
) -> Location | None:
    """Place a memory fault's address, in the way that its run's address space allows."""
    if not incident or (address := incident.bad_address) is None:
        return None
    run = incident.run
    if run.address_space is AddressSpace.RECORDED:
        return locate_recorded(RecordedAddress(address), at_end, kernel) if at_end else None
    if at_end is None:
        return Location(Relation.NULL_PAGE) if address < PAGE_SIZE else None
    if not run.is_replay and address >= PAGE_SIZE:
        return Location(Relation.UNKNOWN, why_unplaced=WhyUnplaced.OTHER_RUN)
    if at_failure and (guarded := locate_at_a_guard(incident, at_failure)):
        return guarded
    pairs = () if run.is_multi_threaded else list_lasting_pairs(incident, at_failure or at_end)
    location = locate_live(LiveAddress(address), pairs, at_failure or at_end, running, kernel)
    if location.relation is Relation.FREED and at_failure is None:
        # The state at the end of the capture says nothing of what was freed by then.
        return Location(Relation.UNKNOWN, why_unplaced=WhyUnplaced.POSITION_UNKNOWN)
    return location


def _leaves_open(verdict: Verdict, original: object, ended_cleanly: bool | None) -> bool:
    """Whether the capture's ending is unexplained. A program can catch a GPU error and exit."""
    if verdict.fault_class.outcome is Outcome.PASS:
        return original is not None or ended_cleanly is False
    return not (verdict.run.is_replay and verdict.fault_class.is_workload_failure)
