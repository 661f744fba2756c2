"""Each scenario writes its inputs in the current folder, and returns the command to run."""

from pathlib import Path

from tests.support.builder import MIB, Builder, holding, scalar
from tests.support.commands import write_program
from tests.support.logs import (
    ABORTED,
    TIMED_OUT,
    bracket,
    fatal,
    fault,
    finished,
    heartbeat,
    info_text,
    queue_abort,
    summary,
    waiting,
)
from tests.support.playback import Playback

SAMPLE, SAMPLE_LOG, STORED = "fixtures/gather.hrr", "fixtures/gather.log", "fixtures/stored"
GATHER = "_Z6gatherPfPKiPKfi"
OVERRUN = {"action": "fault", "kernel": GATHER, "argument": 2, "offset": 4 * MIB}
ATEN = "_ZN2at6native4fillEPf"
TABLE = 0x7F20_0000_0000

SCENARIOS = {
    "sample": lambda: ["run", SAMPLE, "--no-replay", "--original-log", SAMPLE_LOG],
    "sample_archive_alone": lambda: ["analyze", "--archive", SAMPLE],
    "sample_log_alone": lambda: ["analyze", SAMPLE_LOG],
    "sample_info": lambda: ["info", SAMPLE],
    "sample_events": lambda: ["events", SAMPLE],
    "sample_explain": lambda: ["explain", SAMPLE, "0x7f2a4c400000"],
    "sample_explain_freed": lambda: ["explain", SAMPLE, "0x7f2a50000010", "--at", 9],
    "sample_diff": lambda: ["diff", SAMPLE, f"{STORED}/minimized.hrr"],
    "sample_replay": lambda: [*replay(**OVERRUN), "--original-log", SAMPLE_LOG],
    "sample_replay_oldest_playback": lambda: replay(generation="A", **OVERRUN),
    "sample_replay_named_by_runtime": lambda: replay(**OVERRUN | {"action": "named_fault"}),
    "sample_replay_without_waits": lambda: [*replay(**OVERRUN), "--no-sync"],
    "sample_replay_passes": lambda: [*replay(), "--original-log", SAMPLE_LOG],
    "sample_replay_flaky": lambda: [*replay(every=2, **OVERRUN), "--repeat", 3],
    "sample_replay_out_of_memory": lambda: replay(memory=4 * MIB),
    "sample_replay_unknown_ending": lambda: replay(action="exit", kernel=GATHER),
    "sample_replay_other_format": lambda: replay(version=4),
    "stored_log": lambda: ["analyze", f"{STORED}/crash.log", "--known", f"{STORED}/known.yaml"],
    "stored_archive": lambda: ["run", f"{STORED}/minimized.hrr", "--no-replay"],
    "stored_replay_long_name": lambda: ["analyze", f"{STORED}/replay-long-name.log"],
    "stored_replay_graph": lambda: ["analyze", f"{STORED}/replay-graph.log"],
    "stored_replay_sole_kernel": lambda: ["analyze", f"{STORED}/replay-sole-kernel.log"],
}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def replay(archive=SAMPLE, **behaviour):
    return ["run", archive, *Playback(Path("playback").absolute(), **behaviour).options]


def log(*lines, name="app.log"):
    Path(name).write_text("\n".join(lines) + "\n")
    return name


def two_ranks(first="kernel_1", second="kernel_2"):
    for pid, kernel in ((1, first), (2, second)):
        calls = Builder(pid=pid)
        calls.launch("set_up")
        calls.sync()
        calls.launch(kernel, calls.malloc(MIB, at=pid << 32))
        calls.write("ranks.hrr")
    return "ranks.hrr"


@scenario
def pytorch_assertion():
    return [
        "analyze",
        log(
            "/src/aten/Indexing.hip:1290: void at::native::indexSelect(): Device-side assertion "
            "`srcIndex < srcSelectDimSize' failed.",
            "Kernel Name: _ZN2at6native11indexSelectEv\nVGPU=0x1 SWq=0x2",
            "\tgrid=[4096, 1, 1], workgroup=[128, 1, 1]\n\tkernarg_address=0x0x7f60fea00100",
            queue_abort("EXCEPTION"),
            "Aborted (core dumped)",
        ),
    ]


@scenario
def vllm_ranks_fault():
    lines = [f"(Worker_TP{n} pid=310{n}) {fault(TABLE + (n << 32), n + 2)}" for n in range(2)]
    lines += ["(Worker_TP1 pid=3101) RuntimeError: HIP error: an illegal memory access was"]
    return ["analyze", log(*lines)]


@scenario
def fault_in_log_and_dmesg():
    driver = f"amdgpu:   in page starting at address {TABLE:#018x} from client 10"
    files = log(bracket("gather(float*)", TABLE)), log(driver, "GPU reset begin!", name="dmesg.txt")
    return ["analyze", *files]


@scenario
def host_out_of_memory():
    return ["analyze", log("Memory cgroup out of memory: Killed process 7 (python)", "Killed")]


@scenario
def library_missing():
    error = "libamdhip64.so.7: cannot open shared object file: No such file or directory"
    return ["analyze", log(f"app: error while loading shared libraries: {error}")]


@scenario
def nothing_known():
    return ["analyze", log("Epoch 3: loss 0.25", "/hsa-runtime/hsa.cpp:1077:30: runtime error: x")]


@scenario
def saved_replay_refuses_a_launch():
    refused = "[HRR] Kernel 'k' launch error: 9 (invalid configuration argument) func=0x1"
    return ["analyze", log(finished(2, "a"), refused, fatal("9 (invalid configuration argument)"))]


@scenario
def saved_replay_runs_out_of_time():
    return ["analyze", log(heartbeat(1760, 8), heartbeat(1790, 9), TIMED_OUT)]


@scenario
def saved_replay_passes_with_caveats():
    skipped = "[HRR] NOOP playback handler called for hipFuncGetAttribute — this API is not"
    untranslated = "Untranslated   : 17 kernel-arg pointer(s) resolved in no allocation"
    return ["analyze", log(skipped, summary(0, 0, 2, untranslated))]


@scenario
def saved_replay_with_info():
    info = log(info_text(ATEN), name="info.txt")
    return ["analyze", log(heartbeat(0, 1), fault("(nil)"), ABORTED), "--info", info]


@scenario
def read_back_differs():
    calls = Builder()
    table = calls.malloc(MIB, at=TABLE)
    calls.launch("fill", table, scalar(1))
    calls.read_back(table, b"filled")
    calls.write("capture.hrr", "clean")
    return replay("capture.hrr", action="mismatch", kernel="fill")


@scenario
def freed_tensor_in_a_graph():
    calls = Builder()
    stream, segment = calls.stream(0x50), calls.malloc(2 * MIB, at=TABLE)
    calls.region(segment, 2 * MIB, segment=True)
    calls.region(segment, 512)
    calls.begin_capture(stream)
    calls.launch("in_graph", segment, holding(segment + 8), stream=stream)
    graph = calls.end_capture(stream)
    calls.free(segment)
    calls.graph_launch(graph, stream)
    calls.write("capture.hrr", "killed")
    return ["analyze", "--archive", "capture.hrr", "--original-log", log(fault(TABLE))]


@scenario
def gap_in_the_archive():
    calls = Builder()
    calls.launch("k", calls.malloc())
    calls.seq += 5
    calls.sync(0x50)
    calls.write("capture.hrr")
    return replay("capture.hrr")


@scenario
def ranks_tied():
    return ["run", two_ranks(), "--no-replay"]


@scenario
def ranks_told_apart_by_address():
    return ["run", two_ranks(), "--no-replay", "--original-log", log(fault((2 << 32) + MIB))]


@scenario
def ranks_tied_beside_a_log():
    return ["analyze", "--log", log(fault()), "--archive", two_ranks()]


@scenario
def ranks_flaky_in_different_kernels():
    one = Playback(Path("one").absolute(), action="fault", kernel=ATEN, every=2).path
    two = Playback(Path("two").absolute(), action="fault", kernel="kernel_2").path
    script = f'case "$*" in *pid-1) exec {one} "$@";; esac; exec {two} "$@"'
    either = write_program(Path("either"), script)
    return ["run", two_ranks(ATEN), "--replay", "native", "--playback", either, "--repeat", 2]


@scenario
def ranks_serialized_in_one_log():
    return [
        "analyze",
        log(
            "+ AMD_SERIALIZE_KERNEL=3 srun -l ./app",
            "0: :3:rocvirtual.cpp :3081: 9d us:  ShaderName : guilty",
            "1: :3:rocvirtual.cpp :3081: 9d us:  ShaderName : innocent",
            f"0: {fault()}",
        ),
    ]


@scenario
def conclusion_that_no_replay_wrote():
    return ["analyze", log("[triage] archive: only work in flight: seq=4 innocent", fault())]


@scenario
def saved_replay_beside_another_archive():
    return ["analyze", log(waiting(16, "other"), fault()), "--archive", SAMPLE]
