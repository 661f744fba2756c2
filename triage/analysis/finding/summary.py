"""The finding in one sentence."""

from triage.analysis.kernel_names import short_name
from triage.model.finding import Failure, Finding
from triage.model.memory import Relation, Severity
from triage.model.verdicts import FaultClass, Outcome
from triage.model.wording import counted, size_in_words

_HEADLINES = {
    FaultClass.ILLEGAL_MEMORY_ACCESS: "GPU memory fault",
    FaultClass.READ_ONLY_PAGE_FAULT: "GPU write to a read-only page",
    FaultClass.NAN_INF_DIVERGENCE: "Data read back in the replay differs from the recording",
    FaultClass.HANG: "Hang",
    FaultClass.REPLAY_ABORTED: "The runtime aborted a GPU queue",
    FaultClass.DEVICE_ASSERT: "A device-side assertion failed",
    FaultClass.REPLAY_OOM: "Out of memory",
    FaultClass.REPLAY_FATAL_API: "A HIP call failed",
    FaultClass.ARCH_MISMATCH: "There is no code for this GPU",
    FaultClass.VERSION_MISMATCH: "This hrr-playback cannot read the archive's format",
    FaultClass.LIBRARY_MISMATCH: "A library is missing or does not fit",
    FaultClass.NO_DEVICE: "No usable GPU",
    FaultClass.HARDWARE_ERROR: "Uncorrectable GPU hardware error",
    FaultClass.HOST_SANITIZER: "A sanitizer stopped the host program",
    FaultClass.REPLAY_CRASHED: "The process died on a signal, with no known GPU error",
    FaultClass.ARCHIVE_DAMAGED: "The archive is too damaged to replay",
    FaultClass.TIMEOUT: "The replay ran out of time",
}
_PLACES = {
    Relation.INSIDE: "inside",
    Relation.PAST_END: "past the end of",
    Relation.BEFORE_START: "before the start of",
    Relation.FREED: "in",
}


def summarize(finding: Finding, has_logs: bool) -> str:
    original = finding.original
    if finding.outcome is Outcome.PASS:
        return f"{_passed(finding, original)}{_recorded_errors(finding)}."
    if finding.fault_class is FaultClass.UNKNOWN:
        return f"{_no_verdict(finding, has_logs)}."
    sentence = _HEADLINES[finding.fault_class] + _detail(finding)
    if finding.kernel_short:
        sentence += f" in {finding.kernel_short}"
    sentence += _place(finding)
    if not finding.kernel_name and finding.fault_class.can_be_a_kernels_doing:
        sentence += "; the kernel is unknown"
    if finding.reproduced:
        sentence += "; the original run failed the same way"
    elif finding.reproduced is False and original:
        is_original = bool(finding.failures) and finding.failures[0] == original
        sentence += (
            "; it was not reproduced on replay"
            if is_original
            else f"; the original run failed differently ({_in_brief(original)})"
        )
    return f"{sentence}."


def _passed(finding: Finding, original: Failure | None) -> str:
    if original:
        verb = "faulted" if original.outcome is Outcome.MAF else "failed"
        return f"Passed on replay, {verb} originally: not reproduced ({_in_brief(original)})"
    compared = (
        f"{counted(finding.d2h_pass, 'read-back')} matched"
        if finding.d2h_pass
        else "nothing was compared"
    )
    crashed = ", so the capture's crash was not reproduced" * (finding.archive_complete == "no")
    return f"The replay passed{crashed}; {compared}"


def _no_verdict(finding: Finding, has_logs: bool) -> str:
    if finding.replay:
        sentence = "No verdict: the replay ended without one"
    elif has_logs:
        sentence = "No verdict: the log shows no known failure"
    else:
        sentence = "No verdict: nothing was replayed"
    in_flight = ", and the capture ends with work in flight" * bool(finding.suspects)
    return sentence + (_recorded_errors(finding) or in_flight)


def _recorded_errors(finding: Finding) -> str:
    errors = sum(problem.severity is Severity.ERROR for problem in finding.problems)
    return f", but the recorded calls show {counted(errors, 'error')}" * bool(errors)


def _detail(finding: Finding) -> str:
    reason, fault_class = finding.fault_reason, finding.fault_class
    if fault_class is FaultClass.VERSION_MISMATCH:
        reader = finding.reader_format_version
        return f" (archive: version {finding.archive_format_version}, playback: version {reader})"
    if fault_class is FaultClass.REPLAY_CRASHED and finding.replay_signal:
        return f" (signal {finding.replay_signal})"
    if finding.mismatch:
        return f", first in {finding.mismatch.api} at event {finding.mismatch.seq}"
    if fault_class is FaultClass.TIMEOUT:
        return f" {reason}"
    if fault_class is FaultClass.REPLAY_OOM and reason == "out of host memory":
        return " on the host"
    says_nothing_new = reason in ("out of memory", "out of GPU memory")
    parts = [None if says_nothing_new else reason]
    if fault_class in (FaultClass.REPLAY_FATAL_API, FaultClass.REPLAY_OOM):
        parts.insert(0, finding.failing_api)
    detail = ": ".join(filter(None, parts))
    return f" ({detail})" if detail and finding.outcome is not Outcome.MAF else ""


def _place(finding: Finding) -> str:
    location = finding.fault_location
    if (
        finding.fault_class is FaultClass.REPLAY_OOM
        and finding.memory
        and finding.memory.peak_bytes
    ):
        return f"; the capture had at most {size_in_words(finding.memory.peak_bytes)} live"
    if finding.fault_address is None:
        return ""
    at = f" at {finding.fault_address}"
    if location and location.relation is Relation.NULL_PAGE:
        return f"{at}, the null page"
    if location is None or location.allocation is None:
        return at
    row = location.allocation
    size = f"{size_in_words(row.size)} " if row.size else ""
    life = f"allocated at event {row.alloc_seq}"
    if location.relation is Relation.FREED:
        is_later = location.arguments and all(
            a.seq < (row.free_seq or 0) for a in location.arguments
        )
        life = (
            f"freed at event {row.free_seq}{', after the launches that took it' * bool(is_later)}"
        )
    return f"{at}, {_PLACES[location.relation]} the {size}buffer {life}"


def _in_brief(failure: Failure) -> str:
    kernel = f" in {short_name(failure.kernel_name)}" if failure.kernel_name else ""
    return f"{failure.fault_class}{kernel}"
