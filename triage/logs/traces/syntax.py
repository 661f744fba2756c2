"""How playback's tracing is spelt. The supervisor knows some too, and imports nothing of ours."""

import re
from functools import cache

from triage.regex import linear

_N = r"\d{1,19}"
_HEX = r"0x[0-9a-fA-F]{1,16}"

# Each is literal text that the line holds, and the expression that reads it.
WAIT_DONE = ("[HRR sync done]", rf"\[HRR sync done\] seq=({_N})\b")
LAUNCH = ("[HRR ", rf"\[HRR (launch|sync begin)\] seq=({_N}) kernel=({_N}) (?:.*? )??name=\"(.*)\"")
HEARTBEAT = (
    "[HRR progress]",
    rf"\[HRR progress\] elapsed_s=({_N}(?:\.\d+)?) seq={_N} kernels=({_N}) "
    rf"d2h_pass=({_N}) d2h_fail=({_N}) d2h_attempted=({_N}) last=\"([^\"]*)\"",
)
EVENT = ("] Event ", rf"\[HRR\] Event ({_N}): (\w+)")
THREADED_EVENT = ("[HRR] T", rf"\[HRR\] T\d+ \[{_N}\] \w")
KERNEL_OK = ("' OK", r"Kernel '(.*)' OK")
GRAPH_LAUNCH = ("hipGraphLaunch", r"\[HRR\] hipGraphLaunch: exec")
PAIR = (
    " arg[",
    rf"arg\[\d+\](?:: (?:embedded )?ptr(?: @\+\d+)? | recorded=)({_HEX}) -> "
    rf"(?:live=)?({_HEX}|\(nil\))",
)

PRINTERS_MARK = b"[HRR"
"""Text without it holds no trace."""
MARKS = [mark.encode() for mark, _ in (LAUNCH, EVENT, THREADED_EVENT, KERNEL_OK, PAIR)]
UNWAITED_API = r"hipGraphLaunch|hip\w*Mem(?:\w*Async|set\w*|cpy(?:$|\s|2D|3D|With|DtoD|Peer)\w*)"
"""An event's line gives no direction, so any copy may be within the device, and return early."""
HOST_WAITS = ("hipDeviceSynchronize", "hipCtxSynchronize")
MAY_MIX_DEVICES = (b": hipStreamCreate", b": hipSetDevice")
"""After these, in this order, a launch can go to another GPU than the one that is waited for."""
CAPTURE_BEGINS, CAPTURE_ENDS = b": hipStreamBeginCapture", b": hipStreamEndCapture"
# Bounded repeats after a literal, so `re` is linear here, and faster than RE2 for many matches.
EVENT_OR_PAIR = re.compile(
    rb"\] {1,3}(?:Event (\d{1,19}): |arg\[\d{1,5}\]: (?:embedded )?ptr (?:@\+\d{1,5} )?"
    rb"0x([0-9a-f]{1,16}) -> 0x([0-9a-f]{1,16}))"
)
_WHOLE_LINE = (
    r"\[HRR (?:launch|sync begin|progress|ptr-dump)\] .*=\".*\"\s*$|\[HRR\] Kernel '.*' OK\s*$"
)


@cache
def compiled(expression: str) -> re.Pattern[str]:
    """`re` is many times faster on a short line, and is linear too where nothing repeats `.`."""
    return linear(expression) if ".*" in expression else re.compile(expression, re.ASCII)


def is_only_tracing(line: str) -> bool:
    """Whether no other message has broken in, so that all else on the line is a kernel's name."""
    return line.count("[HRR") == 1 and linear(_WHOLE_LINE).search(line) is not None


def holds_tracing(line: str) -> bool:
    return LAUNCH[0] in line
