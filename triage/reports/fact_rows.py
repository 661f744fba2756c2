"""The labelled facts at the head and the foot of a finding. Nothing is escaped yet."""

from triage.hip.kernel_names import short_name
from triage.model.facts import DriverReport, Environment, Owner, Platform
from triage.model.finding import Finding, FindingReport, RootCause
from triage.model.recording import Unit
from triage.model.verdicts import NO_REASON, Attribution, FaultClass, Outcome
from triage.reports.phrases import allocation, failure, known_issue, place
from triage.wording import counted, listed, size_in_words, text_if

_GROUNDS = {
    Attribution.RUNTIME: "named by the runtime's own report",
    Attribution.SYNCHRONIZED: "it ran alone, and its wait never completed",
    Attribution.EXECUTED: "its own code, run on the recorded inputs, fails that way",
    Attribution.SOLE_KERNEL: "inferred: the only kernel in the capture",
}
_OWNERS = {
    Owner.PROGRAM: "The fix belongs in the program or its input.",
    Owner.LIBRARY: "The bug belongs to a library, not to your code.",
    Owner.DRIVER: "The bug belongs to the driver, its firmware or the runtime, not to your code.",
    Owner.SETUP: "The fix belongs in the set-up.",
    Owner.HARDWARE: "It is a matter of the hardware.",
}
_CLIENTS = (
    ("TCP", "a kernel's own load or store"),
    ("SQC (inst", "the fetch of a kernel's code"),
    ("SQC", "a kernel's scalar load, as of its arguments"),
    ("CP", "the command processor, not a kernel's own access"),
    ("SDMA", "a copy engine"),
)
_PLATFORMS: dict[Platform | None, str] = {Platform.WINDOWS: "Windows", Platform.WSL: "WSL"}
_COMPARISONS = {True: "Reproduced", False: "Not reproduced", None: "Not compared"}
_MOST_NAMED = 3
Row = tuple[str, str]


def key_facts(finding: Finding) -> list[Row]:
    """What a reader wants first: the kernel and how we know, and the memory."""
    cause, error, settings = finding.cause, finding.last_error, finding.environment.settings
    rows = (
        ("Last error", error and f"{place(error)}: {error.text}"),
        ("Kernel", _kernel(finding)),
        ("Memory", _memory(finding)),
        ("Graph", _graph(finding)),
        ("Code", _instruction(finding)),
        ("Python", _frame(finding)),
        ("Cause", cause and _cause(cause)),
        ("Source", cause and cause.source),
        ("Driver", _driver(finding.driver_report) if finding.driver_report else None),
        ("Origin", _who(finding)),
        ("Ranks", _ranks(finding)),
        ("Followed", _followers(finding)),
        ("System", _system(finding.environment)),
        ("Env", " ".join(f"{name}={value}" for name, value in settings.items())),
        ("Original", _original(finding)),
        ("Repeats", _repeats(finding)),
        ("Known", known_issue(finding.known_issue) if finding.known_issue else None),
    )
    return [(label, text) for label, text in rows if text]


def list_new_facts(report: FindingReport) -> list[Row]:
    """The key facts, without what the summary and the list of suspects say."""
    finding, where = report.finding, report.finding.fault_location
    facts, there = dict(key_facts(finding)), finding.original_location
    if not finding.attribution:
        facts.pop("Kernel", None)
    if finding.access:
        facts.pop("Memory", None)
    elif finding.fault_address and finding.fault_class is not FaultClass.REPLAY_OOM:
        recorded = where.recorded_address if where else None
        is_mapped = recorded not in (None, finding.fault_address)
        mapped = text_if(is_mapped, f"In the capture that is {recorded}. ")
        facts["Memory"] = (mapped + report.beyond_the_place).strip()
    if _is_led_by_the_original(finding):
        facts["Original"] = there.description if there and there != where else ""
    elif finding.reproduced:
        facts.pop("Original", None)
    return [(label, text) for label, text in facts.items() if text]


def _is_led_by_the_original(finding: Finding) -> bool:
    """A replay's pass is summed up by the failure that it lacks, unless a rank is to blame."""
    has_passed = finding.outcome is Outcome.PASS and finding.position_unit is Unit.EVENT
    return bool(has_passed and finding.original and not (finding.ranks and finding.ranks.lagging))


def details(finding: Finding) -> list[Row]:
    """The GPU, the versions and the run. Only what is known."""
    replay, attempted = finding.replay, finding.d2h_attempted
    capture_gpu = ", ".join(filter(None, (finding.capture_device_name, finding.capture_gcn_arch)))
    shape = finding.grid and f"grid {finding.grid} work-items, workgroup {finding.workgroup}"
    replay_gpu = replay.gpu if replay else None
    weak = text_if(finding.signature_is_weak, " (weak)")
    rows = (
        (_position_title(finding), _position(finding)),
        ("Launch", shape),
        ("Family", finding.kernel_family if finding.kernel_family != "other" else None),
        ("Archive", finding.archive),
        ("Contents", _contents(finding)),
        ("Capture GPU", capture_gpu),
        ("Capture HIP", finding.capture_hip_runtime_version),
        ("Capture comgr", finding.capture_comgr_version),
        ("Replay GPU", ", ".join(filter(None, (finding.replay_device, replay_gpu)))),
        ("Playback", replay.playback if replay else None),
        *(("Library", path) for path in libraries(finding)),
        ("Read-backs", text_if(attempted, f"{finding.d2h_fail} of {attempted} failed")),
        ("Replay log", replay.log if replay else None),
        ("Signature", finding.signature and finding.signature + weak),
    )
    return [(label, text) for label, text in rows if text]


def libraries(finding: Finding) -> list[str]:
    expected = finding.replay.libraries if finding.replay else []
    return finding.loaded_libraries or [f"{path} (by the loader's rules)" for path in expected]


def _kernel(finding: Finding) -> str | None:
    if finding.attribution:
        return f"{finding.kernel_short} ({_GROUNDS[finding.attribution]})"
    if finding.cause and finding.cause.id == "collective_mismatch":
        return None
    count = len(finding.suspects) + finding.omitted.get("suspects", 0)
    if count:
        return f"unknown; {counted(count, 'suspect')} below, none of them proven"
    is_wanted = finding.fault_class.can_be_a_kernels_doing
    return "unknown: nothing in the input names one" if is_wanted else None


def _memory(finding: Finding) -> str | None:
    if mismatch := finding.mismatch:
        owner = f", in {allocation(mismatch.allocation)}" if mismatch.allocation else ""
        return f"{size_in_words(mismatch.size or 0)} read from {mismatch.address}{owner}."
    if finding.fault_class is FaultClass.REPLAY_OOM and finding.memory and finding.memory.largest:
        largest = "; ".join(
            allocation(row, finding.position_unit) for row in finding.memory.largest
        )
        return f"Peak {size_in_words(finding.memory.peak_bytes)}. Largest: {largest}."
    if (sizes := finding.out_of_memory) and sizes.allocated is not None:
        cached = "" if sizes.cached is None else f", and caches {size_in_words(sizes.cached)} more"
        return f"The allocator has {size_in_words(sizes.allocated)} in use{cached}."
    reason = f" ({finding.fault_reason})" if finding.fault_reason not in (None, NO_REASON) else ""
    address = f"{finding.fault_address}{reason}." if finding.fault_address else ""
    location = finding.fault_location
    recorded = location.recorded_address if location else None
    if finding.fault_address and recorded not in (None, finding.fault_address):
        address += f" In the capture that is {recorded}."
    return f"{address} {location.description if location else ''}".strip()


def _instruction(finding: Finding) -> str | None:
    code = finding.instruction
    if code is None:
        return None
    function = short_name(code.function) if code.function else None
    offset = text_if(code.offset is not None, f"+{code.offset}")
    parts = (
        code.file and f"{code.file}, line {code.line}",
        function and f"{text_if(code.file, 'in ')}{function}{offset}",
    )
    place = ", ".join(filter(None, parts)) or offset
    if not (place or code.text):
        return None
    return ("" if code.exact else "near ") + ": ".join(filter(None, (place, code.text)))


def _frame(finding: Finding) -> str | None:
    frame = finding.origin.frame if finding.origin else None
    return f"{frame.file}, line {frame.line}, in {frame.function}" if frame else None


def _who(finding: Finding) -> str:
    origin = finding.origin
    is_undecided = finding.ranks and finding.ranks.description and not finding.ranks.lagging
    # The first to time out is no likelier to be at fault than any other.
    if origin is None or (is_undecided and finding.outcome is Outcome.HANG):
        return ""
    known = (("rank", origin.rank), ("pid", origin.pid), ("GPU", origin.gpu), ("host", origin.host))
    return ", ".join(f"{name} {value}" for name, value in known if value is not None)


def _ranks(finding: Finding) -> str | None:
    description = finding.ranks and finding.ranks.description
    return description if description and description[:-1] not in finding.summary else None


def _followers(finding: Finding) -> str | None:
    known = [
        f"pid {each.pid}" if each.rank is None else f"rank {each.rank}"
        for each in finding.followers
        if (each.rank, each.pid) != (None, None)
    ]
    count = len(finding.followers) + finding.omitted.get("followers", 0)
    who = listed(known) if known and len(known) == count <= _MOST_NAMED else None
    who = who or (counted(count, "other rank") if known else "another rank")
    return text_if(count, f"{who} then failed by waiting for a peer or losing one")


def _cause(cause: RootCause) -> str:
    owner = f" {_OWNERS[cause.owner]}" if cause.owner else ""
    return f"{cause.id} ({cause.certainty}). {cause.text}{owner}"


def _driver(report: DriverReport) -> str:
    unit = next((text for name, text in _CLIENTS if (report.client or "").startswith(name)), None)
    parts = (
        report.process and f"process {report.process} (pid {report.pid})",
        report.access and f"a {report.access}",
        report.client and f"client {report.client}{text_if(unit, f' ({unit})')}",
    )
    return ", ".join(filter(None, parts))


def _system(stated: Environment) -> str:
    framework = " ".join(filter(None, (stated.framework, stated.framework_version)))
    parts = (stated.gpu, *stated.archs, stated.rocm and f"ROCm {stated.rocm}", framework)
    return ", ".join(filter(None, (*parts, _PLATFORMS.get(stated.platform))))


def _original(finding: Finding) -> str | None:
    if finding.original is None or finding.original in finding.failures:
        return None
    verdict = _COMPARISONS[finding.reproduced]
    location = finding.original_location if finding.fault_address else None
    where = f" {location.description}" if location else ""
    return f"{failure(finding.original)}. {verdict}.{where}"


def _repeats(finding: Finding) -> str | None:
    repeat = finding.repeat
    if repeat is None:
        return None
    shares = [f"{t.count} of {repeat.runs} {t.signature or t.fault_class}" for t in repeat.results]
    return f"{text_if(repeat.flaky, 'flaky: ')}{listed(shares)}"


def _position_title(finding: Finding) -> str:
    """With no kernel named, that call may only be the first that waited."""
    if finding.fault_class.can_be_a_kernels_doing and not finding.kernel_name:
        return "Noticed at"
    return "Failed at" if finding.fault_class.is_failure else "Stopped at"


def _graph(finding: Finding) -> str | None:
    graph = finding.graph
    if graph is None or graph.is_certain:
        return None
    kernels = "unknown kernels" if graph.kernels is None else counted(graph.kernels, "kernel")
    others = text_if(graph.launches > 1, f", the last of {graph.launches:,} graph launches")
    launch = f"{finding.position_unit} {graph.seq}{others}"
    return f"The work in flight includes a graph of {kernels} ({launch})."


def _position(finding: Finding) -> str:
    seq, index = finding.failing_event_seq, finding.failing_call_index
    unit, thread = finding.position_unit, finding.failing_thread
    parts = (
        finding.failing_api,
        f"{unit} {seq}" if seq is not None else index is not None and f"replayed call {index}",
        thread is not None and f"thread {unit.spell_thread(thread)}",
    )
    return ", ".join(part for part in parts if part)


def _contents(finding: Finding) -> str:
    endings = {"yes": "closed cleanly", "no": "not closed cleanly"}
    parts = (
        finding.archive_format_version and f"format {finding.archive_format_version}",
        finding.archive_events is not None and counted(finding.archive_events, "event"),
        finding.archive_kernels is not None and counted(finding.archive_kernels, "launch"),
        endings.get(finding.archive_complete or ""),
    )
    return ", ".join(part for part in parts if part)
