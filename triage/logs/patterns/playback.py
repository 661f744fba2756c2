"""Messages of hrr-playback."""

from collections.abc import Callable
from functools import partial

from triage.logs.patterns.api_errors import read_error
from triage.logs.patterns.pattern import Pattern, Printer, constant
from triage.model.observations import Sign
from triage.model.verdicts import FaultClass

_playback: Callable[..., Pattern] = partial(Pattern, Printer.PLAYBACK)

_EVENT = r"T(?P<thread>\d+) Event (?P<index>\d+) \((?P<api>\w+)\)"
_ERROR = r"(?P<error>\d+(?: \([^)]*\))?)"

LOADING = (
    _playback(
        ".hrrr",
        r"\[HRR\] (?:Version mismatch|Bad magic|\S+ too short).*\.hrrr|\.hrrr too short",
        Sign.CAVEAT,
        note="Playback skipped a region file that it could not read.",
    ),
    _playback(
        "Version mismatch",
        r"Version mismatch(?: in .*)?: file=(?P<file_version>\d+) reader=(?P<reader_version>\d+)",
        Sign.ERROR,
        FaultClass.VERSION_MISMATCH,
        ends_run=True,
    ),
    _playback(
        ("too short (missing file header)", "] Bad magic", "] Corrupt event", "] Truncated event"),
        r"\[HRR\] (?P<reason>.*too short \(missing file header\)|Bad magic \w+|Corrupt event.*"
        r"|Truncated event payload \(expected \d+ bytes\)\s*$)",
        Sign.ERROR,
        FaultClass.ARCHIVE_DAMAGED,
        ends_run=True,
    ),
    _playback(
        (" at tail", "Torn trailing record", "Implausible payload_length"),
        r"\[HRR\] (?:Truncated event .* at tail|Torn trailing record|Implausible payload_length)",
        Sign.CAVEAT,
        read=constant(complete="no"),
        note="The archive ends in a torn record, which playback left out.",
    ),
    _playback(
        ("] Cannot open ", "contains multiple process captures"),
        r"\[HRR\] (?:Cannot open .*events\.bin|Archive root .* contains multiple process captures)",
        Sign.CAVEAT,
        note="Playback was not given one process's folder (pid-N), so it replayed nothing.",
        ends_run=True,
    ),
    _playback(
        "no clean-shutdown trailer",
        r"Archive has no clean-shutdown trailer.*recovered (?P<events>\d+) events",
        Sign.LOADED,
        read=constant(complete="no", banner="recovered"),
    ),
    _playback(
        "] Archive : ",
        r"\[HRR\] Archive : (?P<events>\d+) events, (?P<launches>\d+) kernels",
        Sign.BANNER,
        read=constant(banner="archive"),
    ),
    _playback("[HRR] Device ", r"\[HRR\] Device +: (?P<device>.*\S)", Sign.FACT),
    _playback(
        ("] Runtime : ", "]         : "), r"\[HRR\] (?:Runtime| +) : (?P<loaded>.*\S)", Sign.FACT
    ),
    _playback("[HRR] Mode ", r"\[HRR\] Mode +: (?P<mode>[\w-]+)", Sign.FACT),
    _playback(
        "] Warm-up : ",
        r"\[HRR\] Warm-up : ",
        Sign.CAVEAT,
        note="--kernel-filter replays everything first, and the kernels that it then skips make "
        "read-back checks fail.",
    ),
    _playback(
        "No GPU devices found",
        r"\[HRR\] (?P<reason>No GPU devices found)",
        Sign.ERROR,
        FaultClass.NO_DEVICE,
        ends_run=True,
    ),
    _playback(
        "] HIP error ",
        r"\[HRR\] HIP error (?P<code>3|35|100|101|999) \((?P<reason>[^)]*)\) at ",
        Sign.ERROR,
        FaultClass.NO_DEVICE,
    ),
    _playback("] HIP error ", rf"\[HRR\] HIP error {_ERROR} at ", Sign.ERROR, read=read_error),
    _playback(
        "] FATAL: ",
        r"\[HRR\] \[[\w-]+\] FATAL: ",
        Sign.ERROR,
        FaultClass.NO_DEVICE,
        read=constant(reason="the GPU was in an error state before the replay began"),
    ),
    _playback(
        "not found in archive",
        r"\[HRR\] (?P<reason>Code object \w+ not found in archive)",
        Sign.ERROR,
        FaultClass.ARCHIVE_DAMAGED,
    ),
    _playback(
        "] H2D blob ",
        r"\[HRR\] (?P<reason>H2D blob \w+ not found)",
        Sign.ERROR,
        FaultClass.ARCHIVE_DAMAGED,
    ),
    _playback(
        "Failed to load code object",
        rf"\[HRR\] Failed to load code object \w+: {_ERROR}",
        Sign.ERROR,
        read=read_error,
    ),
    _playback(
        ("failed to pre-load code object", "Skipping unloadable code object"),
        r"\[HRR\] (?:Fatal: failed to pre-load|Skipping unloadable) code object",
        Sign.ERROR,
        FaultClass.REPLAY_FATAL_API,
        read=constant(reason="a code object would not load"),
    ),
)

ERRORS = (
    _playback(
        "GPU error after '",
        rf"\[HRR\] GPU error after '(?P<launched>.*)': {_ERROR}",
        Sign.WAIT_FAILED,
        read=read_error,
    ),
    _playback(
        "' launch error: ",
        rf"\[HRR\] Kernel '(?P<launched>.*)' launch error: {_ERROR}",
        Sign.LAUNCH_FAILED,
        read=read_error,
    ),
    _playback(
        "not found in any loaded module",
        r"\[HRR\] Kernel '(?P<missing>.*)' not found in any loaded module",
        Sign.CAVEAT,
        note="A kernel was in no loaded module, so it never ran: its code is missing from the "
        "archive, or was built for another GPU.",
    ),
    _playback(
        ("] Fatal: T", "] Error: T"),
        rf"\[HRR\] (?:Fatal|Error): {_EVENT} returned {_ERROR}",
        Sign.ERROR,
        read=read_error,
    ),
    _playback(
        "] Fatal: GPU error after T",
        rf"\[HRR\] Fatal: GPU error after {_EVENT}: {_ERROR}",
        Sign.WAIT_FAILED,
        read=read_error,
    ),
    _playback(
        ("Synchronize error ", "Synchronize after pass failed", "hipGraphLaunch failed"),
        rf"\[HRR\] (?:Fatal: )?(?P<api>hip\w+) (?:error|(?:after pass )?failed:) {_ERROR}",
        Sign.ERROR,
        read=read_error,
    ),
    _playback(
        "aborting replay after error in",
        r"\[HRR\] Fatal: aborting replay after error in (?P<api>\w+)",
        Sign.ERROR,
        FaultClass.REPLAY_FATAL_API,
    ),
    _playback(
        ("Replay aborted due to fatal HIP error", "] Fatal error in "),
        r"\[HRR\] (?:Replay aborted due to fatal HIP error|Fatal error in )",
        Sign.ERROR,
        FaultClass.REPLAY_FATAL_API,
        ends_run=True,
    ),
    _playback(
        "GUARD FAULT",
        r"GUARD FAULT: kernel #\d+ \"(?P<traced>.*)\" ran past.*\(sync=(?P<error>\d+)",
        Sign.WAIT_FAILED,
        read=read_error,
        note="--guard-blocks reports a guard fault for any error in that wait.",
    ),
    _playback(
        "[HRR][WATCHDOG] GPU sync did not",
        r"GPU sync did not complete within \d+ ms at: "
        r"(?:kernel #\d+ \"(?P<traced>.*)\" \(seq=(?P<seq>\d+)|(?P<reason>.*\S))",
        Sign.STALL,
        FaultClass.HANG,
        note="The watchdog cannot tell a long kernel from a stuck one.",
    ),
)

CHECKS = (
    _playback(
        "D2H validate",
        r"D2H validate(?: FAIL: (?:expected blob not found|src \w+ not mapped)|: hipMemcpy failed)",
        Sign.UNCHECKED_READBACK,
    ),
    _playback(
        ("D2H FAIL seq=", "D2H validate FAIL: "),
        r"D2H (?:FAIL seq=(?P<seq>\d+)(?: \(exact\))?|validate FAIL): (?P<size>\d+) bytes",
        Sign.MISMATCH,
        FaultClass.NAN_INF_DIVERGENCE,
    ),
    _playback(
        ("replay DIVERGED", "Replay stopped: data divergence"),
        r"\[HRR\] (?:replay DIVERGED at recorded event seq (?P<diverged_at>\d+)|Replay stopped)"
        r"(?:\D*(?P<d2h_fail>\d+)/(?P<d2h_attempted>\d+) D2H)?",
        Sign.MISMATCH,
        FaultClass.NAN_INF_DIVERGENCE,
    ),
    _playback("Kernels launched", r"Kernels launched: (?P<launched_count>\d+)", Sign.FACT),
    _playback(
        "D2H checks",
        r"D2H checks +: (?P<d2h_pass>\d+) pass(?: \(\d+ exact, (?P<d2h_close>\d+) within tol\))?"
        r", (?P<d2h_fail>\d+) fail(?:, (?P<d2h_skipped>\d+) skipped)?",
        Sign.FACT,
    ),
    _playback(
        "no D2H validation blobs",
        r"no D2H validation blobs",
        Sign.FACT,
        read=constant(nothing_to_compare="yes"),
    ),
    _playback(
        ("Events failed  : ", "unloadable (continued)"),
        r"\[HRR\] +(?P<reason>Events failed  : [1-9]\d*|Code objects   : [1-9]\d* unloadable)",
        Sign.ERROR,
        FaultClass.REPLAY_FATAL_API,
    ),
    _playback(
        "] PASS", r"\[HRR\] PASS(?:\s*$|\\|[\"'`])", Sign.PASS, unless=r"grep|echo", ends_run=True
    ),
    _playback(
        "] FAIL", r"\[HRR\] FAIL(?:\s*$|\\|[\"'`])", Sign.FAIL, unless=r"grep|echo", ends_run=True
    ),
)

FIDELITY = (
    _playback(
        "NOOP playback handler", r"NOOP playback handler called for (?P<noop_api>\w+)", Sign.FACT
    ),
    _playback(
        (": NOT REPLAYABLE", ": not reconstructable at replay"),
        r"\[HRR\] (?P<refused_api>\w+): (?:NOT REPLAYABLE|not reconstructable)",
        Sign.FACT,
    ),
    _playback(
        "payload too small",
        r"\[HRR\] T\d+ Event \d+ \(\w+\): payload too small",
        Sign.CAVEAT,
        note="Playback skipped events whose payload was too small: capture and playback come "
        "from different builds, so distrust this verdict.",
    ),
    _playback(
        "is in no known allocation",
        r"\[HRR\] '(?P<traced>.*)' arg\[(?P<argument>\d+)\]: recorded (?P<pointer>0x\w+) is in no "
        r"known allocation .* passing null",
        Sign.NULLED_POINTER,
    ),
    _playback(
        "Untranslated   : ",
        r"Untranslated   : (?P<count>[1-9]\d*)",
        Sign.CAVEAT,
        note="Playback left {count} kernel-argument pointer(s) untranslated, so kernels ran with "
        "other pointers than in the capture.",
    ),
    _playback(
        "Region check   : ",
        r"Region check   : \d+ pointer\(s\) checked, (?P<count>[1-9]\d*) intra-segment",
        Sign.CAVEAT,
        note="Playback counted {count} out-of-bounds or stale pointer(s) inside allocator "
        "segments.",
    ),
    _playback(
        "region OOB: ",
        r"\[HRR\] region OOB: ",
        Sign.CAVEAT,
        note="The recorded program passed a pointer that lies in no live tensor block.",
    ),
    _playback(
        "region timestamps fall outside",
        r"region timestamps fall outside",
        Sign.CAVEAT,
        note="Region timestamps do not fit the archive's events, so region checks are unreliable.",
    ),
    _playback(
        ("not mapped", " clamping"),
        r"\[HRR\] (?:(?:D2D|H2D) (?:src|dst) \w+ not mapped|.* clamping\s*$)",
        Sign.CAVEAT,
        note="Playback skipped or shortened a copy whose memory it could not map.",
    ),
    _playback(
        ("__hipRegisterFatBinary: ", "Fat binaries   : "),
        r"__hipRegisterFatBinary: (?:blob not found|hipModuleLoadData failed)"
        r"|Fat binaries   : [1-9]\d* skipped",
        Sign.CAVEAT,
        note="Playback did not load some fat binaries. That is harmless unless their kernels are "
        "launched, and is also how the wrong GPU type shows.",
    ),
    _playback(
        "materialising segments",
        r"regions: materialising segments",
        Sign.CAVEAT,
        note="Some memory bypassed the HIP API and was replayed without its contents.",
    ),
    _playback(
        "[HRR h2d-scan]",
        r"\[HRR h2d-scan\] payload",
        Sign.CAVEAT,
        note="A copied buffer holds a recorded address, which is stale in the replay.",
    ),
    _playback(
        "--guard-blocks needs",
        r"\[HRR\] --guard-blocks needs region annotations",
        Sign.CAVEAT,
        note="--guard-blocks needs region files. The archive has none, so nothing was replayed.",
    ),
    # These hold an error code and are not errors.
    _playback(
        ("which is what it returned at capture", "pending GPU error cleared"),
        r"\[HRR\] .*(?:which is what it returned at capture|pending GPU error cleared)",
        Sign.FACT,
    ),
)

PATTERNS = (*ERRORS, *LOADING, *CHECKS, *FIDELITY)
