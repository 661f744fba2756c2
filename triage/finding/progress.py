"""How far a replay came and how it ended, by the latest line that says so."""

from msgspec import Struct

from triage.analysis.verdict.precedence import Verdict
from triage.model import observations as seen
from triage.model.run import first_known

_SHELL_SIGNAL_BASE = 128


class ReplayProgress(Struct, frozen=True):
    launches: int | None
    last_heartbeat_kernel: str | None
    checks_passed: int | None
    checks_failed: int | None
    checks_attempted: int | None
    status: int | None
    signal: int | None


def progress_of(verdict: Verdict) -> ReplayProgress:
    run, trace = verdict.run, verdict.trace
    beat, total = next(reversed(trace.heartbeats), None), run.last(seen.LaunchTotal)
    traced = (beat.launches if beat else None, trace.launch.ordinal if trace.launch else None)
    launches = max((count for count in traced if count is not None), default=None)
    stopped = next((d for d in reversed(run.having(seen.Divergence)) if d.failed is not None), None)
    checks: tuple[int | None, int | None, int | None] = (None, None, None)
    if totals := run.last(seen.CheckTotals):
        checks = (totals.passed, totals.failed, totals.passed + totals.failed + totals.skipped)
    elif stopped:
        checks = (None, stopped.failed, stopped.attempted)
    elif beat:
        checks = (beat.checks_passed, beat.checks_failed, beat.checks_attempted)
    status = first_known(line.status for line in reversed(run.having(seen.Exit)))
    signal = first_known(line.number for line in reversed(run.having(seen.Signal)))
    by_status = status - _SHELL_SIGNAL_BASE if status and status > _SHELL_SIGNAL_BASE else None
    launches = first_known((total.launches if total else None, launches))
    kernel = beat.last_kernel if beat else None
    return ReplayProgress(launches, kernel, *checks, status, signal or by_status)
