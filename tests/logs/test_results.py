"""What the lines of one run add up to."""

import pytest

from tests.support.logs import (
    ABORTED,
    ADDRESS,
    ILLEGAL,
    TIMED_OUT,
    fatal,
    fault,
    finding_of,
    heartbeat,
    notes_of,
    queue_abort,
    summary,
    verdict_of,
    waiting,
)
from triage.wording.notes import Note

MAF = ("MAF", "illegal_memory_access")
GEMM = "Cijk_Ailk_Bljk_MT128x128x32_SK3"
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
    assert Note.FAIL_WITHOUT_DIFFERENCE in notes_of(finding)


def test_a_pass_of_a_crashed_capture_with_no_checks_says_both():
    crashed = (
        "[HRR] Archive has no clean-shutdown trailer (capture likely crashed); recovered 40 events"
    )

    notes = notes_of(finding_of([crashed, summary(0)]))

    assert list(notes) == [Note.HOLLOW_PASS, Note.CRASH_NOT_REPRODUCED]


def test_a_pass_reports_its_bad_pointers_and_skipped_events():
    skipped = "[HRR] T1 Event 4 (hipMalloc): payload too small (44 < 52 bytes) — skipping"
    untranslated = "Untranslated   : 17 kernel-arg pointer(s) resolved in no allocation"
    stale = "Region check   : 90 pointer(s) checked, 23 intra-segment out-of-bounds/stale"

    finding = finding_of([skipped, summary(3, 0, 0, untranslated, stale)])

    assert finding["outcome"] == "PASS"
    assert notes_of(finding) == {
        Note.PAYLOADS_SKIPPED: [{}],
        Note.UNTRANSLATED_POINTERS: [{"count": "17"}],
        Note.STRAY_POINTERS_COUNTED: [{"count": "23"}],
    }


@pytest.mark.parametrize(("traced", "seq"), [([waiting(2726, "k", 5)], 2726), ([], None)])
def test_a_heartbeat_is_not_the_failing_event(traced, seq):
    log = [heartbeat(0, 1301), *traced, queue_abort("EXCEPTION")]

    assert finding_of(log)["failing_event_seq"] == seq


def test_the_doubled_prefix_of_a_kernarg_address_is_read():
    log = ["\tkernel_obj=0x1, kernarg_address=0x0x7f60fea00100", queue_abort("EXCEPTION")]

    assert finding_of(log)["kernarg_address"] == "0x7f60fea00100"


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
