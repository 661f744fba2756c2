"""One finding from several: repeats of one replay, or equally likely processes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from triage.analysis.finding import signature
from triage.analysis.finding.caps import cap
from triage.analysis.finding.summary import summarize
from triage.analysis.kernel_names import distinct
from triage.model.finding import Finding, ProcessRow, Repeats, Suspect, Tally
from triage.model.wording import listed


def combine_repeats(findings: Sequence[Finding]) -> Finding:
    """The commonest workload failure leads, however many runs passed."""
    counts = Counter((finding.signature, finding.fault_class) for finding in findings)
    firsts = {(f.signature, f.fault_class): f for f in reversed(findings)}
    results = [Tally(*key, firsts[key].kernel_name, count) for key, count in counts.most_common()]
    lead = min(results, key=lambda tally: not tally.fault_class.is_workload_failure)
    finding = firsts[lead.signature, lead.fault_class]
    flaky = len(results) > 1
    finding.repeat = Repeats(len(findings), flaky, results)
    share = f"{lead.count} of {len(findings)} replays"
    finding.summary = f"{finding.summary.removesuffix('.')} ({'flaky: ' * flaky}{share})."
    finding.failures += [
        f for other in firsts.values() if other is not finding for f in other.failures
    ]
    cap(finding)
    return finding


def combine_processes(findings: Sequence[Finding], rows: list[ProcessRow]) -> Finding:
    """The first workload failure leads. The others add their failures and their suspects."""
    lead = min(
        findings,
        key=lambda f: (not f.fault_class.is_workload_failure, not f.fault_class.is_failure),
    )
    for row in rows:
        row.fault_class = next((f.fault_class for f in findings if f.process == row.process), None)
    lead.processes = rows
    chosen = [row for row in rows if row.chosen]
    if len(chosen) > 1:
        names = listed([row.process for row in chosen])
        lead.notes.insert(0, f"{names} are equally likely to have failed, so each was triaged.")
        _add_others(lead, [finding for finding in findings if finding is not lead])
    elif len(rows) > 1:
        row = chosen[0]
        lead.notes.insert(0, f"Of {len(rows)} processes, {row.process} was chosen: {row.reason}.")
    cap(lead)
    return lead


def _add_others(lead: Finding, others: list[Finding]) -> None:
    for other in others:
        lead.failures += [failure for failure in other.failures if failure not in lead.failures]
    failed = [f for f in (lead, *others) if f.fault_class.is_workload_failure]
    names = distinct(finding.kernel_name for finding in failed if finding.kernel_name)
    if len(names) > 1:
        _withhold_kernel(lead, failed)
    if lead.kernel_name or len(names) > 1:
        return
    # Each process's likeliest comes before any process's second.
    ranked = [
        (rank, replace(suspect, reason=f"{finding.process}: {suspect.reason}"))
        for finding in (lead, *others)
        for rank, suspect in enumerate(finding.suspects)
    ]
    lead.suspects = [suspect for _, suspect in sorted(ranked, key=lambda pair: pair[0])]


def _withhold_kernel(lead: Finding, failed: list[Finding]) -> None:
    lead.suspects = [
        Suspect(f.kernel_name, f.kernel_short, f.failing_event_seq, f"named for {f.process}")
        for f in failed
        if f.kernel_short
    ]
    lead.kernel_name = lead.kernel_demangled = lead.kernel_short = lead.kernel_family = None
    lead.attribution = None
    lead.signature, lead.signature_is_weak = f"{signature.VERSION}:{lead.fault_class}", True
    lead.notes.insert(1, "The processes fail in different kernels, so none is blamed for all.")
    lead.summary = summarize(lead, has_logs=True)
