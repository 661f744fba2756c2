"""Messages of HRR capture, and of whatever supervised a replay."""

from collections.abc import Callable
from functools import partial

from triage.logs.patterns.pattern import Pattern, Printer
from triage.model.observations import Sign
from triage.model.verdicts import FaultClass

_triage: Callable[..., Pattern] = partial(Pattern, Printer.TRIAGE)

CAPTURE = (
    Pattern(
        Printer.CAPTURE,
        "[HRR capture] ",
        r"\[HRR capture\] (?P<captured>(?:Capture (?:disabled|stopped)|Archive marked INCOMPLETE"
        r"|HIP_HRR_CAPTURE_OUTPUT ignored).*)",
        Sign.CAVEAT,
        note="The capture reported: {captured}",
    ),
    Pattern(
        Printer.CAPTURE,
        "[HRR capture] ",
        r"\[HRR capture\] (?P<captured>Recording|Wrote)",
        Sign.FACT,
    ),
)

SUPERVISION = (
    _triage(
        ("[triage] replay started", "[triage] native replay playback="),
        r"\[triage\] (?:replay started:|native replay playback=)(?P<command>.*)",
        Sign.RUN_START,
    ),
    _triage(
        "[triage] replay stalled",
        r"\[triage\] replay stalled: (?P<reason>no progress for [\d.]+s)",
        Sign.STALL,
        FaultClass.HANG,
        ends_run=True,
    ),
    _triage(
        "[triage] replay ran out of time",
        r"\[triage\] replay ran out of time (?P<reason>after [\d.]+s while .*\S)",
        Sign.TIME_LIMIT,
        FaultClass.TIMEOUT,
        ends_run=True,
    ),
    _triage(
        "[triage] replay timed out",
        r"\[triage\] replay (?P<reason>timed out after (?P<seconds>\d+)s)",
        Sign.TIME_LIMIT,
        FaultClass.HANG,
        note="A time limit proves that time ran out, not that the GPU hung.",
        ends_run=True,
    ),
    _triage(
        "[triage] replay killed by signal",
        r"\[triage\] replay killed by signal (?P<signal>\d+)",
        Sign.SIGNAL,
        FaultClass.REPLAY_CRASHED,
        ends_run=True,
    ),
    _triage(
        "[triage] replay interrupted",
        r"\[triage\] replay interrupted by (?P<interrupted_by>\w+)",
        Sign.EXIT,
        note="The replay was interrupted by {interrupted_by} before it ended.",
        ends_run=True,
    ),
    _triage(
        ("[triage] replay exit=", "[triage] native replay exit="),
        r"\[triage\] (?:native )?replay exit=(?P<status>\d+)",
        Sign.EXIT,
        ends_run=True,
    ),
    # What the archive added to the attribution, so that the log alone gives the same kernel.
    _triage(
        "[triage] archive: ",
        r"\[triage\] archive: (?:only work in flight: seq=(?P<alone_seq>\d+) (?P<alone_kernel>.+)"
        r"|only kernel: (?P<sole_kernel>.+)|(?P<not_alone>no one launch can be blamed))",
        Sign.FACT,
    ),
    _triage(
        "[triage] log cut",
        r"\[triage\] log cut: (?P<count>\d+) bytes",
        Sign.CAVEAT,
        note="The replay flooded its log, and {count} bytes before its end were left out.",
    ),
)

PATTERNS = (*SUPERVISION, *CAPTURE)
