"""Log lines in the runtime's and playback's formats, and findings from them."""

import io

from tests.support.commands import validated
from triage.analysis.finding.case import Case
from triage.archive.process import ProcessArchive
from triage.logs.scanner import scan
from triage.model.serialization import to_json
from triage.workflows.conclude import conclude, damage_in
from triage.workflows.reading import read_capture

ADDRESS = "0x7f3000200000"
ABORTED = "[triage] replay killed by signal 6"
TIMED_OUT = "[triage] replay timed out after 1800s"
ILLEGAL = "700 (an illegal memory access was encountered)"
PREFIXES = [
    "[rank3]: ",
    "9: ",
    "(Worker_TP2 pid=7) ",
    "svc-1  | ",
    "> ",
    "#24 437.7 ",
    "[  629.844077] ",
    "12:00:01 ",
    "2026-08-31T17:43:36.67Z ",
    "2026-08-31T17:43:36.67Z stderr F ",
    "Jan 09 18:55:45 box app[3]: ",
    "ERROR 03-05 22:09:18 [core.py:1100] ",
    # Names that hold words which, in a message, would say that it reports no failure.
    "retry-handler-1  | ",
    "(FallbackWorker pid=7) ",
    "Jan 09 18:55:45 echo app[3]: ",
]


def fault(address=ADDRESS, node=2, reason="Unknown"):
    address = hex(address) if isinstance(address, int) else address
    return (
        f"Memory access fault by GPU node-{node} (Agent handle: 0x5a{node}0) on address "
        f"{address}. Reason: {reason}."
    )


def bracket(kernel, address=ADDRESS, gpu=0):
    address = hex(address) if isinstance(address, int) else address
    fields = f"host: rack7, GPU index: {gpu}, faulting addr: {address}, kernel: {kernel}"
    return f":0:rocdevice.cpp            :3781: 99 us:  Memory Fault Error [{fields}]"


def queue_abort(status, kernel=None, queue="0x7f00aa00"):
    named = f" [host: rack7, GPU index: 0, kernel: {kernel}]" if kernel else ""
    error = f"HSA_STATUS_ERROR_{status}: Some text. code: 0x1016{named}"
    return f":0:rocdevice.cpp :1: 5 us:  Callback: Queue {queue} aborting with error : {error}"


def launched(seq, name, ordinal=1):
    shape = "launch=MOD grid=[1,1,1] block=[64,1,1] shared=0 args=1 snapshots=0"
    return f'[HRR launch] seq={seq} kernel={ordinal} {shape} name="{name}"'


def waiting(seq, name, ordinal=1):
    return (
        f'{launched(seq, name, ordinal)}\n[HRR sync begin] seq={seq} kernel={ordinal} name="{name}"'
    )


def finished(seq, name, ordinal=1):
    return (
        f"{waiting(seq, name, ordinal)}\n[HRR sync done] seq={seq} kernel={ordinal} status=success"
    )


def heartbeat(elapsed, seq, name="earlier"):
    checks = "d2h_pass=0 d2h_fail=0 d2h_attempted=0"
    return f'[HRR progress] elapsed_s={elapsed:.1f} seq={seq} kernels={seq} {checks} last="{name}"'


def fatal(error, api="hipModuleLaunchKernel", index=9):
    return f"[HRR] Fatal: T7 Event {index} ({api}) returned {error} — aborting replay"


def summary(passed=3, failed=0, skipped=0, *extra, verdict="PASS"):
    checks = f"{passed} pass ({passed} exact, 0 within tol), {failed} fail, {skipped} skipped"
    lines = [
        "Archive : 40 events, 5 kernels, 1 blobs, 1 code objects",
        f"  D2H checks     : {checks}",
    ]
    return "\n".join(f"[HRR] {line}" for line in (*lines, *(f"  {e}" for e in extra), verdict))


def info_text(*kernels, apis=("hipModuleLaunchKernel",), complete="NO (no shutdown trailer)"):
    head = (
        f"HRR Archive: /c/pid-1\nComplete:     {complete}\nEvents:       40\nKernels:      "
        f"{len(kernels)}\n"
    )
    breakdown = "".join(f"  {api:22} 1\n" for api in apis)
    counts = "".join(f"  {name:60} 1\n" for name in kernels)
    return (
        f"{head}\nEvent Type Breakdown:\n  Type   Count\n  ----   -----\n{breakdown}"
        f"\nKernel Call Counts:\n  Kernel   Calls\n  ------   -----\n{counts}"
    )


def as_log(content, name="test.log"):
    if not isinstance(content, str | bytes):
        content = "\n".join(content) + "\n"
    return scan(io.BytesIO(content if isinstance(content, bytes) else content.encode()), name)


def model_of(*logs, info=None, original=None, archive=None):
    """Each log is text, bytes or a list of lines."""
    case = Case(
        logs=[as_log(log, f"{number}.log") for number, log in enumerate(logs)],
        info_logs=[as_log(info, "info.txt")] if info else [],
        original_logs=[as_log(original, "app.log")] if original else [],
    )
    process = ProcessArchive(archive) if archive else None
    if process:
        case.capture = read_capture(process)
        case.obstacles = damage_in(case.capture)
    return conclude(case, process)


def finding_of(*logs, **others):
    return validated("finding", to_json(model_of(*logs, **others)))


def verdict_of(finding):
    return tuple(finding[key] for key in ("outcome", "fault_class", "kernel_name", "fault_address"))


def notes_of(finding):
    return "\n".join(finding["notes"])


def suspects_of(finding):
    return [suspect["kernel_name"] for suspect in finding["suspects"]]
