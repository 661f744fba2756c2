"""Messages of HRR capture, and of whatever supervised a replay."""

from functools import partial

from triage.logs.patterns.host import read_signal
from triage.logs.patterns.pattern import Found, Pattern, Printer
from triage.model.observations import (
    CaptureMessage,
    Context,
    Exit,
    RunStart,
    SavedConclusion,
    Stall,
    TimeLimit,
)
from triage.model.verdicts import Attribution, FaultClass
from triage.wording.notes import Note

_triage = partial(Pattern, Printer.TRIAGE)
_ending = partial(Pattern, Printer.TRIAGE, ends_run=True)


def _read_start(found: Found) -> RunStart:
    command = found["command"]
    process = command.rstrip("' \t").rpartition("/")[2]
    return RunStart(process, waits_after_launches="--sync-after-launch" in command.split())


def _read_conclusion(found: Found) -> SavedConclusion:
    if found["alone"]:
        return SavedConclusion(Attribution.SYNCHRONIZED, found["alone"], found.number("seq"))
    return SavedConclusion(Attribution.SOLE_KERNEL if found["sole"] else None, found["sole"])


CAPTURE = (
    Pattern(
        Printer.CAPTURE,
        "[HRR capture] ",
        r"\[HRR capture\] (?P<text>(?:Capture (?:disabled|stopped)|Archive marked INCOMPLETE"
        r"|HIP_HRR_CAPTURE_OUTPUT ignored).*)",
        lambda found: CaptureMessage(note=Note.CAPTURE_REPORTED(text=found["text"])),
    ),
    Pattern(
        Printer.CAPTURE, "[HRR capture] ", r"\[HRR capture\] (?:Recording|Wrote)", CaptureMessage()
    ),
)

SUPERVISION = (
    _triage(
        ("[triage] replay started", "[triage] native replay playback="),
        r"\[triage\] (?:replay started:|native replay playback=)(?P<command>.*)",
        _read_start,
    ),
    _ending(
        "[triage] replay stalled",
        r"\[triage\] replay stalled: (?P<reason>no progress for [\d.]+s)",
        lambda found: Stall(FaultClass.HANG, found["reason"]),
    ),
    _ending(
        "[triage] replay ran out of time",
        r"\[triage\] replay ran out of time (?P<reason>after [\d.]+s while .*\S)",
        lambda found: TimeLimit(FaultClass.TIMEOUT, found["reason"]),
    ),
    _ending(
        "[triage] replay timed out",
        r"\[triage\] replay (?P<reason>timed out after (?P<seconds>\d+)s)",
        lambda found: TimeLimit(
            FaultClass.HANG,
            found["reason"],
            seconds=found.number("seconds"),
            note=Note.REPLAY_TIME_LIMIT(),
        ),
    ),
    _ending(
        "[triage] replay killed by signal",
        r"\[triage\] replay killed by signal (?P<signal>\d+)",
        read_signal,
    ),
    _ending(
        "[triage] replay interrupted",
        r"\[triage\] replay interrupted by (?P<signal>\w+)",
        lambda found: Exit(note=Note.INTERRUPTED(signal=found["signal"])),
    ),
    _ending(
        ("[triage] replay exit=", "[triage] native replay exit="),
        r"\[triage\] (?:native )?replay exit=(?P<status>\d+)",
        lambda found: Exit(found.number("status")),
    ),
    _triage(
        "[triage] archive: ",
        r"\[triage\] archive: (?:only work in flight: seq=(?P<seq>\d+) (?P<alone>.*\S)"
        r"|only kernel: (?P<sole>.*\S)|no one launch can be blamed)",
        _read_conclusion,
    ),
    _triage(
        "[triage] log cut",
        r"\[triage\] log cut: (?P<count>\d+) bytes",
        lambda found: Context(note=Note.LOG_FLOODED(count=found["count"])),
    ),
)

PATTERNS = (*SUPERVISION, *CAPTURE)
