"""From a merged diagnosis to the finding that a command gives."""

from collections.abc import Sequence
from pathlib import Path

from triage.analysis.causes.assessment import assess
from triage.analysis.diagnosis import Diagnosis
from triage.analysis.known_issues import Rule
from triage.finding.build import build_report
from triage.finding.launch import find_launch, list_arguments
from triage.hip.kernel_names import find_spelling
from triage.logs.search import find_in_whole_log
from triage.model.archive import CodeLookup
from triage.model.finding import FindingReport

_KERNELS_WITH_CODE = 3


def read_known(path: Path | None) -> list[Rule]:
    """Read a known-issue file, if there is one. Its libraries take time to import."""
    if path is None:
        return []
    from triage.workflows.known_file import read_rules

    return read_rules(path)


def report_of(
    diagnosis: Diagnosis,
    rules: Sequence[Rule] = (),
    command: str | None = None,
    program: Sequence[str] = (),
    symbols: Path | None = None,
) -> FindingReport:
    """Read the code of the kernel or the first suspects, and build the finding."""
    if diagnosis.stop or symbols:
        # It reads ELF and DWARF, whose library takes time to import.
        from triage.workflows.source_lines import with_source

        diagnosis = with_source(diagnosis, symbols)
    code, state = CodeLookup(), diagnosis.at_end
    wanted = filter(None, (diagnosis.kernel, *(suspect.kernel for suspect in diagnosis.suspects)))
    if state:
        first, recorded = list(dict.fromkeys(wanted))[:_KERNELS_WITH_CODE], state.kernel_names
        names = [name for each in first if (name := find_spelling(each, recorded))]
        own = [d for name in names for known, d, _ in state.variants if known == name and d]
        code = state.recording.get_code(names, own, list(state.loaded_code)) if names else code
    assessment = assess(diagnosis, rules, _find_lines(diagnosis, rules))
    return build_report(diagnosis, assessment, code, command, program, _list_arguments(diagnosis))


def _list_arguments(diagnosis: Diagnosis) -> list[str]:
    launch, state = find_launch(diagnosis), diagnosis.at_failure or diagnosis.state
    if launch is None or state is None:
        return []
    given = launch.arguments or state.recording.get_arguments(launch.seq)
    return list_arguments(launch, state, given)


def _find_lines(diagnosis: Diagnosis, rules: Sequence[Rule]) -> frozenset[str]:
    logs, wanted = diagnosis.inputs.all_logs, {rule.conditions.log or "" for rule in rules} - {""}
    return frozenset(each for log in logs for each in find_in_whole_log(log.excerpt, wanted))
