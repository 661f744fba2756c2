"""Inputs on which the scripts that this tool replaces go wrong."""

import gzip

import pytest

from tests.support.commands import refusal, report, triage
from tests.support.logs import (
    ABORTED,
    ADDRESS,
    ILLEGAL,
    TIMED_OUT,
    bracket,
    fatal,
    fault,
    finding_of,
    finished,
    heartbeat,
    info_text,
    launched,
    notes_of,
    queue_abort,
    summary,
    suspects_of,
    verdict_of,
    waiting,
)

MAF = ("MAF", "illegal_memory_access")
GEMM = "Cijk_Ailk_Bljk_MT128x128x32_SK3"
MISMATCH = "[HRR] Version mismatch: file=3 reader=4"
WATCHDOG = (
    '[HRR][WATCHDOG] GPU sync did not complete within 900 ms at: kernel #4 "spin" '
    "(seq=31, grid=[1,1,1] block=[64,1,1])"
)


@pytest.mark.parametrize(
    ("log", "verdict"),
    [
        ([heartbeat(0, 1, GEMM), fault()], (*MAF, None, ADDRESS)),
        ([fault(), "Kernel Name: _Z1xv"], (*MAF, "_Z1xv", ADDRESS)),
        ([fault("(nil)"), ABORTED], (*MAF, None, "0x0")),
        ([queue_abort("MEMORY_APERTURE_VIOLATION", "k()"), ABORTED], (*MAF, "k()", None)),
        (
            [queue_abort("ILLEGAL_INSTRUCTION", "k()"), ABORTED],
            ("ABORT", "replay_aborted", "k()", None),
        ),
        (
            ["HW Exception by GPU node-2 (Agent handle: 0x1) reason :GPU Hang", ABORTED],
            ("HANG", "hang", None, None),
        ),
        (
            [f"[HRR] GPU error after 'k': {ILLEGAL} last={ILLEGAL}", fatal(ILLEGAL)],
            (*MAF, "k", None),
        ),
        (
            [f"[HRR] Fatal: GPU error after T1 Event 3 (hipMemset): {ILLEGAL} — aborting"],
            (*MAF, None, None),
        ),
        ([f"[HRR] Fatal: hipDeviceSynchronize after pass failed: {ILLEGAL}"], (*MAF, None, None)),
        (
            ["[HRR] Fatal: failed to pre-load code object ab — aborting"],
            ("ABORT", "replay_fatal_api", None, None),
        ),
        (["Tip: if you run out of memory, lower the batch size", fault()], (*MAF, None, ADDRESS)),
        ([fault(), TIMED_OUT], (*MAF, None, ADDRESS)),
        ([heartbeat(1760, 8), heartbeat(1790, 9), TIMED_OUT], ("UNKNOWN", "timeout", None, None)),
        ([heartbeat(0, 8), heartbeat(30, 9), TIMED_OUT], ("HANG", "hang", None, None)),
        ([WATCHDOG], ("HANG", "hang", "spin", None)),
        ([WATCHDOG, TIMED_OUT], ("HANG", "hang", "spin", None)),
        (
            [
                "[HRR] Kernel 'k' launch error: 9 (invalid configuration argument) func=0x1",
                fatal("9"),
            ],
            ("ABORT", "replay_fatal_api", "k", None),
        ),
        ([fault(reason="DRAM ECC failure")], ("ABORT", "hardware_error", None, ADDRESS)),
        ([fault().replace("GPU", "\x1b[1mGPU\x1b[0m"), ABORTED], (*MAF, None, ADDRESS)),
        ([fault().replace("on address ", "on\naddress "), ABORTED], (*MAF, None, ADDRESS)),
        (["[HRR] \x1b[32mPASS\x1b[0m"], ("PASS", "replay_pass", None, None)),
    ],
)
def test_verdict(log, verdict):
    assert verdict_of(finding_of(log)) == verdict


@pytest.mark.parametrize("logs", [[[fault()]], [[TIMED_OUT]], []])
def test_a_name_that_info_cut_off_is_never_the_kernel(logs):
    finding = finding_of(*logs, info=info_text("Cijk_Ailk_Bljk_MT128x128x12..."))

    assert (finding["kernel_name"], finding["archive_kernel_names"]) == (None, [])


def test_the_last_traced_launch_is_an_inferred_suspect():
    finding = finding_of([launched(3, GEMM), launched(9, "last", 2), fault()])

    assert (finding["kernel_name"], suspects_of(finding)) == (None, ["last"])
    assert "inferred" in finding["suspects"][0]["reason"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_pass_in_the_same_log_does_not_hide_a_fault(order):
    finding = finding_of([summary(), fault()][::order])

    assert verdict_of(finding) == (*MAF, None, ADDRESS)
    assert finding["d2h_pass"] is None
    assert "Another run in the input passed" in notes_of(finding)


@pytest.mark.parametrize("order", [1, -1])
def test_a_clean_replay_beside_a_faulting_capture_is_not_reproduced(order):
    finding = finding_of(*[[fault()], [summary()]][::order])

    assert (finding["outcome"], finding["reproduced"]) == ("MAF", False)
    assert "not reproduced" in finding["summary"]


def test_two_faulting_runs_keep_their_own_address_and_kernel():
    finding = finding_of(
        [fault("0x1000"), ABORTED, bracket("second", "0x9000"), fault("0x9000"), ABORTED]
    )

    assert verdict_of(finding) == (*MAF, None, "0x1000")
    assert [verdict_of(f)[2:] for f in finding["failures"]] == [
        (None, "0x1000"),
        ("second", "0x9000"),
    ]


def test_three_ranks_are_three_failures_even_at_one_address():
    finding = finding_of([fault("(nil)", node) for node in (2, 3, 4)])

    assert [failure["gpu_node"] for failure in finding["failures"]] == ["2", "3", "4"]


def test_a_clean_rerun_outranks_an_earlier_version_mismatch():
    finding = finding_of([MISMATCH, summary()])

    assert verdict_of(finding)[:2] == ("PASS", "replay_pass")
    assert [failure["fault_class"] for failure in finding["failures"]] == ["version_mismatch"]


def test_a_mismatched_info_reader_is_only_a_note_beside_a_fault():
    finding = finding_of([fault()], info=MISMATCH)

    assert finding["outcome"] == "MAF"
    assert "--info reader" in notes_of(finding)


def test_the_divergence_abort_is_a_fail_at_its_event():
    line = (
        "[HRR] replay DIVERGED at recorded event seq 9001: 20/64 D2H validations failed "
        "(31% >= 25%)"
    )

    finding = finding_of([line])

    assert (finding["outcome"], finding["failing_event_seq"], finding["d2h_fail"]) == (
        "FAIL",
        9001,
        20,
    )


def test_fail_with_failed_events_is_an_api_error():
    log = summary(3, 0, 0, "Events failed  : 2 (continued past each)", verdict="FAIL")

    assert finding_of(log)["fault_class"] == "replay_fatal_api"


@pytest.mark.parametrize(
    "log",
    [
        [summary(0, 0, 5, verdict="FAIL")],
        [
            "[HRR] D2H validate FAIL: expected blob not found in archive",
            summary(0, 1, verdict="FAIL"),
        ],
    ],
)
def test_fail_with_nothing_compared_is_no_divergence(log):
    finding = finding_of(log)

    assert finding["fault_class"] == "unknown"
    assert "nothing was validated" in notes_of(finding)


def test_a_pass_of_a_crashed_capture_with_no_checks_says_both():
    crashed = (
        "[HRR] Archive has no clean-shutdown trailer (capture likely crashed); recovered 40 events"
    )

    notes = notes_of(finding_of([crashed, summary(0)]))

    assert "nothing was compared" in notes
    assert "not reproduced" in notes


def test_a_pass_reports_its_bad_pointers_and_skipped_events():
    skipped = "[HRR] T1 Event 4 (hipMalloc): payload too small (44 < 52 bytes) — skipping"
    untranslated = "Untranslated   : 17 kernel-arg pointer(s) resolved in no allocation"
    stale = "Region check   : 90 pointer(s) checked, 23 intra-segment out-of-bounds/stale"

    finding = finding_of([skipped, summary(3, 0, 0, untranslated, stale)])

    assert finding["outcome"] == "PASS"
    assert all(
        text in notes_of(finding) for text in ("17 kernel-arg", "23 out-of", "skipped events")
    )


@pytest.mark.parametrize(("traced", "seq"), [([waiting(2726, "k", 5)], 2726), ([], None)])
def test_a_heartbeat_is_not_the_failing_event(traced, seq):
    log = [heartbeat(0, 1301), *traced, queue_abort("EXCEPTION")]

    assert finding_of(log)["failing_event_seq"] == seq


def test_the_doubled_prefix_of_a_kernarg_address_is_read():
    log = ["\tkernel_obj=0x1, kernarg_address=0x0x7f60fea00100", queue_abort("EXCEPTION")]

    assert finding_of(log)["kernarg_address"] == "0x7f60fea00100"


@pytest.mark.parametrize(
    "name", ["f[abi:cxx11](int)", "void f<float [4]>(int)", "f(int) [clone .kd]"]
)
def test_a_name_keeps_its_brackets(name):
    assert finding_of([bracket(name) + ":54:01, 26.24s/it]"])["kernel_name"] == name


def test_a_long_name_stays_whole_in_markdown():
    name = f"void at::native::kernel<{'at::native::Functor, ' * 30}int>(int)"

    assert (
        name in triage("analyze", "-", "--format", "markdown", input=bracket(name).encode()).stdout
    )


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("_ZN4vllm15rms_norm_kernelIfEEvPT_", "vllm"),
        ("_ZN2at6native4fillEv", "pytorch_kernel"),
        ("void at::native::fill<int>(int)", "pytorch_kernel"),
        (GEMM, "hipblaslt_gemm/MT128x128x32/streamk"),
        ("_ZN5aiter3addEv", "aiter"),
        ("_ZN7ck_tile6kentryEv", "composable_kernel"),
        ("_Z21ncclDevKernel_Genericv", "rccl"),
        ("__amd_rocclr_copyBuffer", "runtime_copy"),
        ("_Z6gatherv", "other"),
    ],
)
def test_family(name, family):
    assert finding_of([bracket(name)])["kernel_family"] == family


@pytest.mark.parametrize(
    ("line", "fault_class", "cause"),
    [
        (
            "pb: error while loading shared libraries: libhip.so.7: cannot open shared object file",
            "library_mismatch",
            "libhip.so.7",
        ),
        ("[HRR] No GPU devices found", "no_device", "No GPU devices found"),
    ],
)
def test_an_environment_failure_names_its_cause(line, fault_class, cause):
    finding = finding_of([line])

    assert finding["fault_class"] == fault_class
    assert cause in finding["summary"]


@pytest.mark.parametrize(
    "data", [fault().encode("utf-16"), gzip.compress(fault().encode(), mtime=0)]
)
def test_an_encoded_log_on_a_pipe_is_read(data):
    assert report("analyze", "--log", "-", input=data)["outcome"] == "MAF"


def test_a_log_that_does_not_exist_is_an_error(tmp_path):
    assert "No such file" in refusal("analyze", "--log", tmp_path / "absent.log")


@pytest.mark.parametrize("prefix", ["[data] ", "2026-01-02T03:04:05.678Z "])
def test_a_prefix_hides_neither_the_failing_call_nor_the_totals(prefix):
    def prefixed(text):
        return [prefix + line for line in text.splitlines()]

    log = prefixed(f"{finished(2, 'a')}\n[HRR] Event 12: hipMemcpy\n{fault()}")
    finding = finding_of(log, info=prefixed(info_text("a", "b")))

    assert (finding["failing_call_index"], finding["failing_api"]) == (12, "hipMemcpy")
    assert (finding["archive_events"], finding["archive_kernel_names"]) == (40, ["a", "b"])


def test_bad_bytes_and_absurd_counts_still_give_a_finding():
    info = info_text("k").encode().replace(b"40", b"9" * 5000) + b"\xff\xfe"

    finding = finding_of([fault()], info=info)

    assert (finding["outcome"], finding["archive_events"]) == ("MAF", None)


def test_a_playback_that_is_not_executable_is_an_error(archive, tmp_path):
    (tmp_path / "playback").touch()

    assert "not executable" in refusal(
        "run", archive, "--replay", "--playback", tmp_path / "playback"
    )


def test_an_output_in_a_missing_folder_is_an_error_after_the_verdict(tmp_path):
    result = triage("analyze", "-", "-o", tmp_path / "no/out", input=fault().encode(), status=1)

    assert result.stdout.startswith("MAF")
    assert "Cannot write" in result.stderr
