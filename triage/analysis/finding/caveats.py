"""What weakens a verdict, and what else a reader should know."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from triage.analysis.finding.case import Case, Verdicts
from triage.analysis.finding.reproduction import kernels_match
from triage.analysis.kernel_names import short_name
from triage.analysis.verdict.runs import Run
from triage.model.finding import Finding
from triage.model.memory import Relation
from triage.model.observations import Observation, Sign
from triage.model.verdicts import FaultClass, Outcome
from triage.model.wording import counted, listed

_ROCM_SOURCES = ("hsa-runtime", "rocr", "rocclr", "hipamd", "libhsa-runtime", "libamdhip")
_ROCR_FILES = ("amd_cpu_agent.cpp", "amd_gpu_agent.cpp", "hsa.cpp", "runtime.cpp")
_NEAR_NULL = 1 << 32


def iter_caveats(finding: Finding, case: Case, verdicts: Verdicts) -> Iterator[str]:
    run = verdicts.top.run
    yield from _about_the_result(finding, run)
    yield from _about_the_replay(finding, verdicts)
    yield from _from_messages(verdicts)
    yield from _about_other_results(finding, verdicts)
    yield from case.notes
    for log in (*case.logs, *case.original_logs, *case.info_logs):
        yield from log.notes
    if case.capture:
        yield from _about_the_capture(finding, case)
    yield from _sanitizer_sites([*verdicts.logs.runs, *verdicts.original.runs, *verdicts.info.runs])


def _about_the_result(finding: Finding, run: Run) -> Iterator[str]:
    unchecked = sum(seen.count for seen in run.having(Sign.UNCHECKED_READBACK))
    mismatches = sum(seen.count for seen in run.having(Sign.MISMATCH) if "size" in seen.values)
    if finding.outcome is Outcome.PASS:
        if not finding.d2h_pass:
            yield "This PASS is hollow: nothing was compared, so it shows only that no fault came."
        if finding.archive_complete == "no":
            yield (
                "The capture did not end cleanly, and its crash was not reproduced. The call that "
                "failed may not be in the archive."
            )
        if close := run.number("d2h_close"):
            yield f"{counted(close, 'read-back')} matched only within the float tolerance."
        if run.having(Sign.SIGNAL, Sign.STALL, Sign.TIME_LIMIT) or run.number("status"):
            yield "Playback printed PASS and then did not exit cleanly."
    if skipped := run.number("d2h_skipped"):
        yield f"Playback skipped {counted(skipped, 'read-back check')}."
    if unchecked:
        yield f"{counted(unchecked, 'read-back check')} failed without comparing any data."
    if run.having(Sign.FAIL) and finding.fault_class is FaultClass.UNKNOWN:
        yield "Playback printed FAIL, but no data differed: nothing was validated."
    if finding.fault_class is FaultClass.NAN_INF_DIVERGENCE:
        yield "The class name is historical: read-backs differed, and nothing tests for NaN."
    elif mismatches:
        yield f"Before this, {counted(mismatches, 'read-back')} differed from the recording."
    if finding.fault_class is FaultClass.UNKNOWN and run.number("status"):
        yield f"The replay exited with status {run.number('status')} and no known message."
    if finding.fault_class is FaultClass.UNKNOWN and finding.replay and finding.replay.last_line:
        yield f"The replay's last line was: {finding.replay.last_line}"
    if (
        run.value("has_packet")
        and not finding.fault_class.is_workload_failure
        and not finding.kernel_name
    ):
        yield (
            "The runtime dumped a queue's packet, as after a GPU error, but that error is not here."
        )
    if any(seen.fault_class is FaultClass.UNKNOWN for seen in run.having(Sign.ERROR)):
        yield "The log holds a CUDA error from an NVIDIA runtime, which this tool does not judge."


def _about_the_replay(finding: Finding, verdicts: Verdicts) -> Iterator[str]:
    run = verdicts.top.run
    is_fault = finding.fault_class.can_be_a_kernels_doing
    could_be_replay = not verdicts.top_is_original and not kernels_match(finding)
    if is_fault and could_be_replay and finding.kernel_family == "pytorch_kernel":
        yield (
            "This is an ATen kernel. Its pointers travel inside structs, where a replay's pointer "
            "translation is a heuristic, so a replay can fault where the program did not. The "
            "original run's log has to confirm it."
        )
    if finding.outcome is Outcome.MAF:
        yield from _nulled_pointers(finding, run)
    elif nulled := run.having(Sign.NULLED_POINTER):
        yield f"Playback passed null for {counted(len(nulled), 'pointer')} it could not translate."
    if finding.reproduced and not kernels_match(finding):
        yield "The replay and the original agree in class. Their kernels could not be compared."
    if finding.fidelity.refused:
        yield (
            f"Playback refuses {listed(list(finding.fidelity.refused))}, which the program used, "
            "so a replay cannot be complete."
        )
    if finding.fidelity.skipped and run.is_replay:
        yield f"Playback does not replay {listed(list(finding.fidelity.skipped), 4)}."


def _nulled_pointers(finding: Finding, run: Run) -> Iterator[str]:
    told = [seen.values["pointer"][:18] for seen in run.having(Sign.NULLED_POINTER)]
    nulled = [*told, *(hex(pair.recorded) for pair in run.trace.pairs if not pair.live)]
    location = finding.fault_location
    is_explained = location and location.relation not in (Relation.NULL_PAGE, Relation.UNKNOWN)
    if nulled and not (is_explained and int(finding.fault_address or "0", 16) >= _NEAR_NULL):
        yield (
            f"Playback could not translate {listed(list(dict.fromkeys(nulled)), 3)} and passed "
            "null instead, so this fault may be the replay's own doing."
        )


def _from_messages(verdicts: Verdicts) -> Iterator[str]:
    top = verdicts.top
    if top.incident:
        yield from (report.note for report in top.incident.reports if report.note)
    for run in (top.run, verdicts.logs.run, *verdicts.original.runs, *verdicts.info.runs):
        yield from (seen.note for seen in run.having(Sign.CAVEAT, Sign.EXIT) if seen.note)


def _about_other_results(finding: Finding, verdicts: Verdicts) -> Iterator[str]:
    top = verdicts.top
    others = len(finding.failures) - finding.fault_class.is_failure
    if others > 0:
        yield f"The input holds {counted(others, 'other failure')}, listed under failures."
    if top.incident and any(run.has_passed for run in verdicts.logs.runs):
        yield "Another run in the input passed: there the failure was not reproduced."
    if verdicts.info.incident and top is not verdicts.info:
        yield (
            f"The --info reader could not read the archive ({verdicts.info.fault_class}), which "
            f"says nothing of this run: {verdicts.info.incident.cause.evidence.text}"
        )
    if verdicts.preflight.incident and top is not verdicts.preflight:
        yield f"The archive cannot be replayed: {verdicts.preflight.incident.value('reason')}."
    if verdicts.original.runs and not verdicts.original.incident:
        yield "The original log shows no failure."
    if verdicts.original.run.is_replay:
        yield "The original log looks like a replay's, and was read as one."


def _about_the_capture(finding: Finding, case: Case) -> Iterator[str]:
    assert case.capture
    census, study = case.capture.census, case.capture.study
    yield from census.warnings
    if case.logs and any("\n" in name or "\r" in name for name in study.kernel_names):
        yield (
            "A kernel's name holds a line break, so it could have forged lines of the replay's log."
        )
    if study.runs > 1:
        yield f"The file holds {study.runs} runs of one pid. Only the last gives the suspects."
    if finding.archive_complete == "no" and case.capture.manifest is None and census.events:
        yield (
            "The process left no trailer and no manifest, as when it is killed. Up to 4,095 of its "
            "last events may be missing."
        )
    if finding.original and not finding.suspects and not finding.kernel_name and census.events:
        yield (
            "No launch was in flight at the end of the capture. With blocking launches, the one "
            "that failed is never recorded."
        )
    if finding.kernel_name and finding.kernel_name.startswith("__amd_rocclr_"):
        yield f"{short_name(finding.kernel_name)} is the runtime's own: look for a bad copy."


def _sanitizer_sites(runs: list[Run]) -> Iterator[str]:
    sites: dict[str, Observation] = {}
    for seen in (seen for run in runs for seen in run.having(Sign.SANITIZER_SITE)):
        if "library" in seen.values or seen.values["site"] not in sites:
            sites[seen.values["site"]] = seen
    for site, seen in sites.items():
        name, library = PurePosixPath(site).name, seen.values.get("library", "")
        in_rocr = "hsa-runtime" in site or (name.partition(":")[0] in _ROCR_FILES and name == site)
        library = library or ("libhsa-runtime64" if in_rocr else "")
        where = f"{name} in {library}" if library else site
        if any(word in site.lower() or word in library for word in _ROCM_SOURCES):
            yield f"UBSan reported {where}, inside the ROCm runtime. Healthy runs print this too."
        else:
            yield f"UBSan reported {where}. The run went on, so it is not the verdict."
