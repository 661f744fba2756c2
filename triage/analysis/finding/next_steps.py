"""What to do next, most useful first."""

from collections.abc import Iterator

from triage.analysis.finding.case import Case, Verdicts
from triage.model.commands import command_line
from triage.model.finding import Finding, Step
from triage.model.memory import Relation
from triage.model.verdicts import FaultClass, Outcome

_CONTEXT_EVENTS = 20

_DOCTOR = "hrr-triage doctor"
_FOR_CLASS = {
    FaultClass.NO_DEVICE: Step("Check access to the GPU, and the device masks", _DOCTOR),
    FaultClass.LIBRARY_MISMATCH: Step("See which ROCm libraries would load", _DOCTOR),
    FaultClass.ARCH_MISMATCH: Step(
        "Run on the GPU type that the code was built for, or build for this one. List the GPUs",
        _DOCTOR,
    ),
    FaultClass.REPLAY_CRASHED: Step(
        "A bare signal says nothing about the GPU work. Rule out mixed ROCm libraries", _DOCTOR
    ),
    FaultClass.HARDWARE_ERROR: Step(
        "Use another GPU, and give the host's owner the driver's log", "dmesg | grep -i amdgpu"
    ),
    FaultClass.HOST_SANITIZER: Step("Start from the sanitizer's stack trace, which is host code"),
    FaultClass.DEVICE_ASSERT: Step(
        "Start from the assertion: an index or a shape is usually wrong"
    ),
    FaultClass.ARCHIVE_DAMAGED: Step("Copy the archive again in full, or make a new capture"),
    FaultClass.REPLAY_OOM: Step(
        "Free memory or use a larger GPU. See what is in use", "rocm-smi --showmeminfo vram"
    ),
}


def iter_next_steps(finding: Finding, case: Case, verdicts: Verdicts) -> Iterator[Step]:
    yield from case.steps
    if finding.fault_class is FaultClass.VERSION_MISMATCH:
        version = finding.archive_format_version
        yield Step(f"Get an hrr-playback that reads format version {version}, and pass --playback")
    elif finding.fault_reason == "out of host memory":
        yield Step("Give the job more host memory, or lower its use")
    elif step := _FOR_CLASS.get(finding.fault_class):
        yield step
    if finding.archive:
        yield from _with_archive(finding, finding.archive, case)
    else:
        yield from _without_archive(finding, verdicts)


def _with_archive(finding: Finding, archive: str, case: Case) -> Iterator[Step]:
    def run(*options: object) -> str:
        return command_line("hrr-triage", "run", archive, *options)

    location, seq = finding.fault_location, finding.failing_event_seq
    is_workloads = finding.fault_class.is_workload_failure
    if location and location.allocation and location.recorded_address:
        at = ("--at", seq) if seq is not None else ()
        command = command_line("hrr-triage", "explain", archive, location.recorded_address, *at)
        yield Step("See the history of that memory", command)
    if finding.fault_class is FaultClass.TIMEOUT:
        yield Step("Replay with no time limit", run("--timeout", 0))
    elif finding.outcome is Outcome.PASS and (finding.original or finding.archive_complete == "no"):
        yield Step(
            "Waiting after each launch hides races. Try without", run("--no-sync", "--repeat", 5)
        )
    elif case.replay and is_workloads:
        if finding.outcome is Outcome.HANG:
            yield Step("Rule out a long kernel", run("--stall-timeout", 1800, "--timeout", 0))
        elif not finding.kernel_name and not case.replay.synchronized:
            yield Step("Wait after each launch to find the kernel", run())
        command = command_line("hrr-triage", "minimize", archive, "-o", "minimized.hrr")
        yield Step("Shrink the archive to the launches that matter", command)
    elif not case.replay and not case.obstacles and not finding.kernel_name:
        yield Step("Replay on a host with an AMD GPU to find the kernel", run())
    if not case.original_logs and (is_workloads or finding.outcome is Outcome.UNKNOWN):
        yield from _ask_for_original(finding, archive, case)
    if seq is not None:
        span = ("--seq", f"{max(seq - _CONTEXT_EVENTS, 0)}:{seq}")
        yield Step("See the calls before it", command_line("hrr-triage", "events", archive, *span))
    elif finding.archive_events and finding.outcome is not Outcome.PASS:
        command = command_line("hrr-triage", "events", archive, "--tail", _CONTEXT_EVENTS)
        yield Step("See the last recorded calls", command)


def _ask_for_original(finding: Finding, archive: str, case: Case) -> Iterator[Step]:
    location = finding.fault_location
    unmapped = location is not None and location.relation is Relation.UNKNOWN
    is_replays = any(seen.from_playback for log in case.logs for seen in log.observations)
    if unmapped and case.logs and not is_replays:
        options = ("--archive", archive, "--original-log", case.logs[0].source)
        text = "If this is the captured run's own log, say so, and its address can be explained"
        yield Step(text, command_line("hrr-triage", "analyze", *options))
    else:
        yield Step("Ask for the captured run's own log, and add it with --original-log")


def _without_archive(finding: Finding, verdicts: Verdicts) -> Iterator[Step]:
    fault_class = finding.fault_class
    if fault_class is FaultClass.UNKNOWN:
        yield Step("Check that the log holds stderr as well as stdout, and add dmesg's output")
    elif fault_class is FaultClass.TIMEOUT:
        yield Step("Replay again with --timeout 0")
    elif not fault_class.is_workload_failure or fault_class is FaultClass.HOST_SANITIZER:
        return
    elif verdicts.top.run.is_replay:
        yield Step("Add --archive with the replayed archive, for suspects, memory and whole names")
    else:
        command = "hrr-triage capture -o capture.hrr -- YOUR_COMMAND"
        yield Step("Record the program, so that the failure can be replayed and explained", command)
        if not finding.kernel_name and fault_class.can_be_a_kernels_doing:
            command = "env AMD_SERIALIZE_KERNEL=3 AMD_LOG_LEVEL=3 YOUR_COMMAND"
            yield Step("Or run one kernel at a time, and keep the command line in the log", command)
