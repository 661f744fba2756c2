"""What the executed launches prove, which is nothing without the captured run's own failure."""

from collections.abc import Sequence

from msgspec.structs import replace

from triage.analysis.attribution.claims import Claim, Doubt
from triage.analysis.diagnosis import Diagnosis, Execution
from triage.analysis.executed.examiner import Examined
from triage.analysis.executed.place import placed_by
from triage.analysis.executed.targets import Question
from triage.analysis.failing_call import with_shape
from triage.analysis.signature import signature_of
from triage.analysis.state.flight import GraphLaunch
from triage.hip.kernel_names import could_be, distinct, same_kernel, short_name
from triage.model.addresses import NEAR_NULL
from triage.model.execution import AccessKind, ExecutionResult, ExecutionRow
from triage.model.facts import Owner
from triage.model.finding import Certainty, Failure, RootCause
from triage.model.memory import Problem, Severity
from triage.model.operations import Transfer
from triage.model.verdicts import Attribution, FaultClass, Outcome
from triage.wording.execution import Covered, Found, Shown
from triage.wording.notes import Note
from triage.wording.statement import Statement

_MOST_PROBLEMS = 8


def conclude(diagnosis: Diagnosis, question: Question, examined: Sequence[Examined]) -> Diagnosis:
    matching = [each for each in examined if _matches(each, question, diagnosis)]
    matching.sort(key=lambda each: (each.seq, each.launch.seq))
    rival = _find_rival(diagnosis, question, matching)
    lead = (
        matching[0] if matching and not rival and (question.may_name or question.kernel) else None
    )
    if question.kernel and question.page is None and diagnosis.fault_class.outcome is Outcome.MAF:
        lead = next((each for each in examined if each.bad), None)
    rows = [_as_row(each, each in matching) for each in examined]
    rows.sort(key=lambda row: list(ExecutionResult).index(row.result))
    execution = Execution(rows, _list_problems([e for e in examined if e is not lead], matching))
    if lead is None:
        doubts = [Doubt(rival)] if rival else []
        return replace(diagnosis, execution=execution, doubts=[*doubts, *diagnosis.doubts])
    is_shown, cause = lead in matching, _cause_of(lead, diagnosis)
    certainty = Certainty.PROVEN if is_shown else Certainty.LIKELY
    execution = replace(
        execution,
        access=lead.bad.access if lead.bad else None,
        description=lead.bad.access.description if lead.bad else str(lead.trap),
        instruction=lead.instruction,
        launch=lead.launch,
        code=lead.image,
        cause=RootCause(cause[0], certainty, str(cause[1]), None, Owner.PROGRAM) if cause else None,
        notes=[] if is_shown else [Note.ACCESS_NOT_COMPARED()],
    )
    diagnosis = replace(diagnosis, execution=execution)
    diagnosis = placed_by(lead, diagnosis) if is_shown else diagnosis
    if question.kernel:
        return diagnosis
    undecided = sum(bool(each.why_undecided) for each in examined if each not in matching)
    return _with_claim(diagnosis, lead, undecided + question.left_out)


def _cause_of(examined: Examined, diagnosis: Diagnosis) -> tuple[str, Statement] | None:
    """A pointer that was loaded from memory is known only by where it leads."""
    bad, state = examined.bad, diagnosis.at_end
    if bad is None:
        return None
    if bad.cause or state is None:
        return bad.cause
    address = int(bad.access.address, 16)
    loaded_null = any(each.size == 8 and each.value == 0 and each.seq for each in bad.access.values)
    if address < NEAR_NULL and loaded_null:
        return "null_pointer", Shown.NULL()
    freed = state.heap.ranges.freed_at(address)
    was_freed = freed and (freed.free_seq or 0) < examined.seq
    return ("use_after_free", Shown.FREED()) if was_freed else None


def _matches(examined: Examined, question: Question, diagnosis: Diagnosis) -> bool:
    bad, state = examined.bad, diagnosis.at_end
    if not (bad and bad.is_in_page and state):
        return question.seeks_trap and examined.trap is not None
    if (
        diagnosis.fault_class is FaultClass.READ_ONLY_PAGE_FAULT
        and bad.access.kind is AccessKind.READ
    ):
        return False
    # Any kernel may rightly use memory that it was given, or that some pointer of its own leads to.
    owner = state.heap.ranges.live_at(int(bad.access.address, 16))
    is_its_own = bad.buffer is None or (owner and owner.base == bad.buffer.allocation.base)
    return not (owner and owner.seq < examined.seq and is_its_own)


def _find_rival(
    diagnosis: Diagnosis, question: Question, matching: Sequence[Examined]
) -> Statement | None:
    if not matching or question.kernel:
        return None
    names = distinct(each.launch.name or "" for each in matching)
    if names[1:]:
        return Note.SEVERAL_WOULD_FAIL(kernels=[short_name(name) for name in names])
    assert diagnosis.at_end
    work = diagnosis.at_end.list_in_flight()
    copies = [each for each in work if isinstance(each, Transfer)]
    copies += [
        copy for each in work if isinstance(each, GraphLaunch) for copy in each.graph.transfers
    ]
    if question.page and (copy := next((c for c in copies if c.touches(question.page[0])), None)):
        return Note.SEVERAL_WOULD_FAIL(kernels=[short_name(names[0]), copy.api])
    # A report that names kernels has ruled out the others, even if it proves none of its own.
    name, suspicions = names[0], (s for doubt in diagnosis.doubts for s in doubt.suspicions)
    reported = [each.kernel for each in suspicions if each.kernel and each.is_reported]
    fits = not reported or any(could_be(each, name) or same_kernel(each, name) for each in reported)
    if not (fits and diagnosis.reproduction.allows(name)):
        return Note.REPORT_NAMES_ANOTHER(kernel=short_name(name))
    return None


def _with_claim(diagnosis: Diagnosis, lead: Examined, undecided: int) -> Diagnosis:
    kernel, incident = lead.launch.name or "", diagnosis.verdict.incident
    notes = [Note.OTHERS_UNDECIDED(count=undecided)] if undecided else []
    original = diagnosis.reproduction.original
    lines = {(each.source, each.line) for each in [original] if each}
    lines |= {(incident.cause.evidence.source, incident.cause.evidence.line)} if incident else set()

    def named(failure: Failure) -> Failure:
        is_it = (failure.source, failure.line) in lines
        return replace(failure, kernel_name=kernel) if is_it else failure

    call = replace(diagnosis.call, seq=lead.seq, api=diagnosis.call.api or lead.launch.api)
    return replace(
        diagnosis,
        claim=Claim(kernel, Attribution.EXECUTED, lead.seq, note=Note.EXECUTED()),
        execution=replace(
            diagnosis.execution, notes=notes, nameless_signature=diagnosis.signature.text
        ),
        call=with_shape(call, lead.launch),
        suspects=(),
        suspects_not_kept=0,
        failures=[*map(named, diagnosis.failures)],
        reproduction=replace(diagnosis.reproduction, original=original and named(original)),
        signature=signature_of(incident, kernel),
    )


def _list_problems(examined: Sequence[Examined], matching: Sequence[Examined]) -> list[Problem]:
    """List the first launch of each kernel that leaves its buffer."""
    problems: dict[str | None, Problem] = {}
    for each in sorted(examined, key=lambda each: (each not in matching, each.seq)):
        if each.bad and (each.bad.cause or each in matching):
            form = Found.WOULD_FAULT if each in matching else Found.WOULD
            message, name = str(form(access=each.bad.access.description)), each.launch.name
            first = problems.get(name) or Problem(
                "out_of_bounds", Severity.WARNING, each.seq, name, message, 0
            )
            problems[name] = replace(first, count=first.count + 1)
    return list(problems.values())[:_MOST_PROBLEMS]


def _as_row(examined: Examined, is_matching: bool) -> ExecutionRow:
    run, count, why = examined.workgroups_run, examined.workgroups, examined.why_undecided
    if examined.bad and (examined.bad.cause or is_matching):
        result = ExecutionResult.FAULTS if is_matching else ExecutionResult.OUT_OF_BOUNDS
        form = Covered.IN_THE_PAGE if is_matching else Covered.OUTSIDE
    elif examined.trap:
        result, form = ExecutionResult.TRAPS, Covered.TRAPS
    elif why or examined.bad:
        result, form = ExecutionResult.UNDECIDED, Covered.IN_PART if count else Covered.NOT_RUN
    else:
        result, form = ExecutionResult.NOTHING_FOUND, Covered.WHOLE
    name, said = examined.launch.name, str(form(run=run, count=count, why=why))
    return ExecutionRow(name, short_name(name), examined.seq, result, count, run, said)
