"""When a kernel is named, and when it is only suspected."""

import pytest

from tests.support.builder import D2D, MIB, Builder
from tests.support.logs import (
    ABORTED,
    ADDRESS,
    CUT,
    ILLEGAL,
    LONG,
    STARTED,
    bracket,
    fatal,
    fault,
    finding_of,
    finished,
    info_text,
    launched,
    notes_of,
    queue_abort,
    summary,
    suspects_of,
    waiting,
)
from triage.wording.notes import Note

SERIALIZED = "+ AMD_SERIALIZE_KERNEL=3 ./app"
WAVE = (
    "wave_{}: pc=0x10 (kernel_code_entry=0x8 <{}>, kernargs=0x9) (stopped, reason: "
    "MEMORY_VIOLATION)"
)
ASAN = "==1==ERROR: AddressSanitizer: heap-buffer-overflow on amdgpu device 0 at pc 0x1"
RELOADED = "[HRR] Archive has no clean-shutdown trailer (crashed); recovered 5 events"
NOT_ALONE = "[triage] archive: no one launch can be blamed"
DUMP = "Kernel Name: {}\nVGPU=0x1 SWq=0x2"


def shader(name, thread=1):
    return f":3:rocvirtual.cpp :1: 9 us: [pid:1 tid:0x{thread}] ShaderName : {name}"


def named(finding):
    return finding["kernel_name"], finding["attribution"]


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ([bracket("k"), bracket("k"), fault()], ("k", "runtime")),
        ([bracket("<not identified>"), bracket("k")], ("k", "runtime")),
        ([DUMP.format("_Z1kv"), queue_abort("EXCEPTION", "k()")], ("k()", "runtime")),
        (
            [WAVE.format(1, "k<int>(int*)"), "Disassembly for function callee:"],
            ("k<int>(int*)", "runtime"),
        ),
        ([waiting(4, "innocent"), bracket("in_graph")], ("in_graph", "runtime")),
        ([finished(2, "a"), waiting(4, "b", 2), fault()], ("b", "synchronized")),
        (
            [waiting(4, "k"), f"[HRR] GPU error after 'k': {ILLEGAL}", fatal(ILLEGAL)],
            ("k", "synchronized"),
        ),
        ([SERIALIZED, shader("a"), shader("b"), fault()], ("b", "synchronized")),
        ([fault(), "Kernel Name: cut_off_here"], ("cut_off_here", "runtime")),
        ([DUMP.format("k"), *["noise"] * 5000, DUMP.format("k"), fault()], ("k", "runtime")),
        (
            [WAVE.format(1, "k"), *["v0: 0"] * 5000, "Disassembly for function k:", fault()],
            ("k", "runtime"),
        ),
    ],
)
def test_a_kernel_is_named(log, expected):
    assert named(finding_of(log)) == expected


@pytest.mark.parametrize(
    ("log", "suspects"),
    [
        ([bracket("<unknown>")], []),
        ([bracket("a"), bracket("b"), fault()], ["a", "b"]),
        (
            [waiting(4, "a"), DUMP.format("a"), DUMP.format("b"), queue_abort("EXCEPTION")],
            ["a", "b"],
        ),
        ([WAVE.format(1, "a"), WAVE.format(2, "b")], ["a", "b"]),
        ([fault("0x1000", 2), DUMP.format("a"), fault("0x2000", 3)], ["a"]),
        ([ASAN, "  #0 0x1 in helper() at a.cpp:1", "  #1 0x2 in outer() at a.cpp:9"], ["outer()"]),
        ([DUMP.format("a"), "Segmentation fault"], []),
        (["Kernel Name: own_print", fault()], ["own_print"]),
        ([fault(), "Kernel Name: own_print", "Time: 3 ms"], ["own_print"]),
        ([fault(), "noise", "Kernel Name: own_print"], ["own_print"]),
        ([DUMP.format("earlier_job"), *["noise"] * 5000, fault()], []),
        (["Disassembly for function earlier_job:", *["noise"] * 5000, fault()], []),
        ([finished(2, "done"), fault()], []),
        ([waiting(4, CUT), fault()], [CUT]),
        ([waiting(4, "k"), "[triage] replay killed by signal 11"], []),
        ([waiting(4, "k"), fault(reason="DRAM ECC failure")], []),
        (
            [waiting(4, "k"), "HW Exception by GPU node-2 (Agent handle: 0x1) reason :GPU Hang"],
            ["k"],
        ),
        (["[HRR] Mode    : multi-threaded", waiting(4, "k"), fault()], ["k"]),
        (["[HRR] T5 [0] hipMalloc", waiting(4, "k"), fault()], ["k"]),
        (["[HRR] Event 3: hipGraphLaunch", waiting(4, "k"), fault()], ["k"]),
        (["[HRR] Event 3: hipMemsetAsync", waiting(4, "k"), fault()], ["k"]),
        ([launched(1, "captured"), waiting(9, "k", 2), fault()], ["k"]),
        ([f"[HRR] Kernel 'k' launch error: {ILLEGAL}", fatal(ILLEGAL)], []),
        (["[HRR] GPU error after 'k': 900 (operation not permitted when stream is capturing)"], []),
        ([shader("k"), fault()], ["k"]),
        (["For debugging consider passing AMD_SERIALIZE_KERNEL=3", shader("k"), fault()], ["k"]),
        ([shader("k"), fault(), SERIALIZED], ["k"]),
        ([SERIALIZED, "+ unset AMD_SERIALIZE_KERNEL", shader("k"), fault()], ["k"]),
        ([SERIALIZED, "+ AMD_SERIALIZE_KERNEL=0 ./app", shader("k"), fault()], ["k"]),
        ([fault(), "Kernel Name: _ZN2at6native29vectorized_el"], ["_ZN2at6native29vectorized_el"]),
        ([waiting(4, "earlier"), RELOADED, fault()], []),
        (["AMD_SERIALIZE_KERNEL=1", shader("k"), fault()], ["k"]),
        ([SERIALIZED, shader("a", 1), shader("b", 2), fault()], ["b", "a"]),
        (
            [
                SERIALIZED,
                shader("k"),
                ":3:a.cpp :1: 9 us: hipLaunchKernel: Returned hipSuccess :",
                fault(),
            ],
            ["k"],
        ),
        (["[HRR] Event 3: hipMemset", waiting(4, "k"), fault()], ["k"]),
        (["[HRR] Event 3: hipMemcpy", waiting(4, "k"), fault()], ["k"]),
        ([launched(2, "beside_a_capture"), "[HRR] Event 4: x", waiting(4, "k"), fault()], ["k"]),
        (
            [
                "[HRR] Event 1: hipGraphLaunch",
                "[HRR] Event 2: hipSetDevice",
                *(finished(3, "on_another_gpu"), waiting(4, "k", 2), fault()),
            ],
            ["k"],
        ),
        ([waiting(4, "first_run"), "[triage] replay exit=1", fault()], []),
        ([waiting(4, "k"), fault("0x1000", 2), fault("0x2000", 3)], ["k"]),
        ([fault(), finished(2, "a"), waiting(4, "k", 2)], ["k"]),
        ([STARTED, waiting(4, "k"), fault(), ABORTED, NOT_ALONE], ["k"]),
    ],
)
def test_no_kernel_is_named(log, suspects):
    finding = finding_of(log)

    assert (named(finding), suspects_of(finding)) == ((None, None), suspects)


def test_an_earlier_jobs_wave_dump_is_a_failure_of_its_own():
    log = [WAVE.format(1, "earlier"), "Disassembly for function earlier:", *["noise"] * 5000]

    failures = finding_of([*log, fault()])["failures"]

    assert [(each["kernel_name"], each["fault_address"]) for each in failures] == [
        ("earlier", None),
        (None, ADDRESS),
    ]


def test_each_run_has_its_own_trace():
    run = [finished(1, "a"), waiting(2, "{}", 2), fault("{}")]
    log = (
        "\n".join(run).format("b", "b", "0x1000") + "\n" + "\n".join(run).format("b", "b", "0x2000")
    )

    finding = finding_of(log)

    assert (finding["kernel_name"], len(finding["failures"])) == ("b", 2)


def test_the_only_kernel_is_named_for_a_gpu_failure_only():
    info = info_text("only")

    assert named(finding_of([fault()], info=info)) == ("only", "sole_kernel")
    for log in (
        [summary()],
        ["Segmentation fault"],
        [fatal("2 (out of memory)")],
        [finished(1, "only"), fault()],
    ):
        assert named(finding_of(log, info=info)) == (None, None)


@pytest.mark.parametrize("log", [[launched(1, "other"), fault()], [bracket("oth..."), fault()]])
def test_a_log_that_mentions_another_kernel_disproves_the_sole_kernel(log):
    assert named(finding_of(log, info=info_text("only"))) == (None, None)


@pytest.mark.parametrize(
    ("log", "seq"),
    [
        ([launched(4, "k"), fault()], 4),
        ([launched(4, "k"), "[HRR] Event 5: hipMemcpy", fault()], None),
        ([launched(4, "k"), bracket("in_graph")], None),
        ([launched(4, "k"), "[triage] replay killed by signal 11"], None),
    ],
)
def test_the_last_launch_is_the_failing_event_only_if_the_failure_can_be_its(log, seq):
    assert finding_of(log)["failing_event_seq"] == seq


def test_info_that_hides_launches_proves_no_sole_kernel():
    info = info_text("only", apis=("hipLaunchCooperativeKernel", "hipModuleLaunchKernel"))

    assert named(finding_of([fault()], info=info)) == (None, None)


def test_an_aten_fault_keeps_its_class_and_gains_a_caveat_until_the_original_agrees():
    replay = [waiting(4, "_ZN2at6native4fillEPf"), fault()]

    alone = finding_of(replay)
    confirmed = finding_of(replay, original=[bracket("at::native::fill(float*)")])

    assert alone["fault_class"] == "illegal_memory_access"
    assert Note.ATEN_KERNEL in notes_of(alone)
    assert confirmed["reproduced"] is True
    assert Note.ATEN_KERNEL not in notes_of(confirmed)


def test_a_cut_name_is_recovered_from_the_archive_by_seq(tmp_path):
    calls = Builder()
    calls.launch(LONG[:150] + "y" + LONG[151:])
    seq = calls.launch(LONG)

    finding = finding_of([waiting(seq, CUT), fault()], archive=calls.write(tmp_path))

    assert named(finding) == (LONG, "synchronized")


def test_another_archives_launch_is_not_taken_for_the_logs(tmp_path):
    calls = Builder()
    calls.launch("a")
    seq = calls.launch("b")

    finding = finding_of([waiting(seq, "c"), fault()], archive=calls.write(tmp_path))

    assert named(finding) == ("c", "synchronized")
    assert Note.OTHER_ARCHIVE in notes_of(finding)


def test_event_indexes_count_from_the_archives_first_id(tmp_path):
    calls = Builder()
    calls.seq = 500
    calls.launch("a")
    calls.launch("b")
    log = [
        "[HRR] Event 0: hipModuleLaunchKernel",
        "[HRR] Kernel 'a' OK",
        "[HRR] Event 1: hipModuleLaunchKernel",
        fault(),
    ]

    finding = finding_of(log, archive=calls.write(tmp_path))

    assert (*named(finding), finding["failing_event_seq"]) == ("b", "synchronized", 501)


@pytest.mark.parametrize("is_waited_for", [False, True])
def test_an_asynchronous_copy_shields_the_launch_until_it_is_waited_for(tmp_path, is_waited_for):
    calls = Builder()
    stream, buffer = calls.stream(0x50), calls.malloc()
    calls.launch("a")
    calls.copy(buffer, buffer + 64, 8, D2D, stream=stream)
    if is_waited_for:
        calls.sync(stream)
    seq = calls.launch("b")

    finding = finding_of([waiting(seq, "b"), fault()], archive=calls.write(tmp_path))

    assert finding["kernel_name"] == ("b" if is_waited_for else None)


def test_a_wait_on_one_device_does_not_clear_a_graph_on_another(tmp_path):
    calls = Builder()
    stream = calls.stream(0x50)
    calls.begin_capture(stream)
    calls.launch("in_graph", stream=stream)
    calls.graph_launch(calls.end_capture(stream), stream)
    calls.set_device(1)
    calls.launch("a")
    seq = calls.launch("b")

    finding = finding_of([waiting(seq, "b"), fault()], archive=calls.write(tmp_path))

    assert (finding["kernel_name"], suspects_of(finding)) == (None, ["b", "in_graph"])


@pytest.mark.parametrize(("size", "kernel"), [(MIB, "b"), (64 * MIB, None)])
def test_a_plain_fill_shields_the_launch_only_if_it_is_out_of_bounds(tmp_path, size, kernel):
    calls = Builder()
    calls.launch("a")
    calls.call("hipMemset", "QiQ", calls.malloc(MIB), 0, size)
    seq = calls.launch("b")

    assert (
        finding_of([waiting(seq, "b"), fault()], archive=calls.write(tmp_path))["kernel_name"]
        == kernel
    )


@pytest.mark.parametrize(
    ("code_objects", "log", "kernel"),
    [
        ([b"one", b"one"], fault(), "triton_"),
        ([b"one", b"two"], fault(), None),
        (
            [b"one"],
            "amdgpu: [gfxhub] page fault (src_id:0 ring:0 vmid:1 pasid:2, for process x)",
            None,
        ),
    ],
)
def test_the_sole_kernel_has_to_be_one_kernel_and_this_processs_fault(
    tmp_path, code_objects, log, kernel
):
    calls = Builder()
    for code in code_objects:
        calls.launch("triton_", code=calls.module(code))

    assert finding_of(original=[log], archive=calls.write(tmp_path))["kernel_name"] == kernel


@pytest.mark.parametrize(
    ("error", "kernel"), [("1 (invalid argument)", "k"), ("719 (unspecified launch failure)", None)]
)
def test_a_launch_is_not_named_for_an_error_that_other_work_left(error, kernel):
    assert finding_of([f"[HRR] Kernel 'k' launch error: {error}"])["kernel_name"] == kernel


@pytest.mark.parametrize("hides_a_name", [False, True])
def test_a_cut_name_is_recovered_only_if_every_kernel_is_known(tmp_path, hides_a_name):
    calls = Builder()
    calls.launch("other")
    calls.launch(LONG)
    if hides_a_name:
        calls.ext_launch()

    finding = finding_of(original=[bracket(CUT)], archive=calls.write(tmp_path))

    assert finding["kernel_name"] == (None if hides_a_name else LONG)


@pytest.mark.parametrize(("code", "kernel"), [(b"one", "triton_"), (b"two", None)])
def test_a_namesake_from_other_code_is_a_rival(tmp_path, code, kernel):
    calls = Builder()
    calls.launch("other")
    calls.sync()
    calls.launch("triton_", code=calls.module(b"one"))
    seq = calls.launch("triton_", code=calls.module(code))
    log = [STARTED.replace("--sync-after-launch ", ""), launched(seq, "triton_", 3), fault()]

    assert finding_of(log, archive=calls.write(tmp_path))["kernel_name"] == kernel


def test_a_log_that_only_the_program_can_have_printed_gets_no_caveat_about_replays():
    error = "RuntimeError: HIP error: an illegal memory access was encountered"

    assert Note.ATEN_KERNEL not in notes_of(
        finding_of([bracket("at::native::fill(float*)"), error])
    )
