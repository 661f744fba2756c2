"""Which message wins, within a run, between runs and between files."""

import pytest

from tests.support.builder import Builder
from tests.support.logs import (
    ABORTED,
    ADDRESS,
    ILLEGAL,
    TIMED_OUT,
    bracket,
    fatal,
    fault,
    finding_of,
    heartbeat,
    notes_of,
    queue_abort,
    summary,
    verdict_of,
)
from triage.wording.notes import Note

MAF = ("MAF", "illegal_memory_access")
MISMATCH = "[HRR] Version mismatch: file=3 reader=4"
RAS = "amdgpu: uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!"
RESET = "HW Exception by GPU node-2 (Agent handle: 0x1) reason :GPU Hang"
COLLECTIVE = "[rank1]: [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1)"
OOM = "[rank0]: torch.OutOfMemoryError: HIP out of memory. Tried to allocate 1 GiB"
ASSERT = "k.hip:5: void k(): Device-side assertion `i < n' failed."
DIFFERS = "[HRR] kernarg D2H FAIL seq=4: 8 bytes, 1/8 bytes differ (12.5%)"
DRIVER_FAULT = "amdgpu:   in page starting at address 0x00007f3000200000 from client 10"


@pytest.mark.parametrize(
    ("log", "classes"),
    [
        ([RESET, RAS], ["hardware_error"]),
        ([RAS, fault()], ["hardware_error"]),
        ([RESET, fault()], ["illegal_memory_access"]),
        ([COLLECTIVE, fault()], ["illegal_memory_access"]),
        ([queue_abort("EXCEPTION"), ASSERT], ["device_assert"]),
        (["HIP error: unspecified launch failure", queue_abort("EXCEPTION")], ["replay_aborted"]),
        ([queue_abort("EXCEPTION"), f"HIP error: {ILLEGAL}"], ["replay_aborted"]),
        ([OOM, "Aborted (core dumped)", COLLECTIVE], ["replay_oom"]),
        ([OOM, "[rank0]: RuntimeError: HIP error: invalid argument"], ["replay_oom"]),
        ([DIFFERS, fault()], ["illegal_memory_access"]),
        ([DIFFERS, summary(1, 1, verdict="FAIL")], ["nan_inf_divergence"]),
        ([summary(1, 1, verdict="FAIL"), DIFFERS], ["nan_inf_divergence"]),
        ([fault(), "training finished", "exited with code 0"], ["illegal_memory_access"]),
        ([fault(), ABORTED, fault(), ABORTED], ["illegal_memory_access"] * 2),
    ],
)
def test_a_cause_absorbs_its_consequences(log, classes):
    finding = finding_of(log)

    assert [failure["fault_class"] for failure in finding["failures"]] == classes
    assert finding["fault_class"] == classes[0]


def test_the_earliest_workload_failure_leads_a_set_up_failure_before_it():
    finding = finding_of(["[HRR] No GPU devices found", fault(), ABORTED, queue_abort("EXCEPTION")])

    assert finding["fault_class"] == "illegal_memory_access"
    assert len(finding["failures"]) == 3


def test_with_no_workload_failure_the_last_run_leads():
    log = [summary(), fatal("2 (out of memory)", "hipMalloc")]

    assert finding_of(log)["fault_class"] == "replay_oom"
    assert finding_of(log[::-1])["fault_class"] == "replay_pass"


def test_stdout_that_arrives_after_the_error_belongs_to_the_same_run():
    aborted = "[HRR] Replay aborted due to fatal HIP error — exiting"
    banner = "[HRR] Archive : 77 events, 5 kernels, 1 blobs, 1 code objects"

    finding = finding_of([fatal("1 (invalid argument)"), aborted, banner])

    assert (finding["archive_events"], len(finding["failures"])) == (77, 1)


def test_a_crash_in_teardown_leaves_the_pass_with_a_caveat():
    finding = finding_of([summary(), "[triage] replay killed by signal 11"])

    assert finding["outcome"] == "PASS"
    assert Note.UNCLEAN_EXIT_AFTER_PASS in notes_of(finding)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("logs", "fault_class"),
    [
        (([RESET], [RAS]), "hardware_error"),
        (([RESET], [DRIVER_FAULT]), "illegal_memory_access"),
        (([COLLECTIVE], ["Out of memory: Killed process 7 (python)"]), "replay_oom"),
        ((["Segmentation fault"], [summary()]), "replay_pass"),
    ],
)
def test_a_cause_in_another_file_wins_in_either_order(logs, fault_class, order):
    assert finding_of(*logs[::order])["fault_class"] == fault_class


def test_one_fault_in_two_files_is_one_failure():
    finding = finding_of([DRIVER_FAULT], [fault(reason="Write access to a read-only page")])

    assert verdict_of(finding) == ("MAF", "read_only_page_fault", None, ADDRESS)
    assert len(finding["failures"]) == 1


def test_signatures_ignore_addresses_hosts_and_spelling_but_not_kernels():
    first = finding_of([bracket("_Z6gatherPf", "0x1000")])["signature"]
    second = finding_of([bracket("gather(float*)", "0x9000", gpu=3).replace("rack7", "n2")])[
        "signature"
    ]
    other = finding_of([bracket("gather(int*)")])["signature"]

    assert first == second != other
    assert finding_of([summary()])["signature"] is None


@pytest.mark.parametrize("order", [1, -1])
def test_the_runtimes_own_report_leads_the_drivers_of_another_fault(order):
    assert finding_of(*[[DRIVER_FAULT], [fault("0x7fff00000000")]][::order])["gpu_node"] == "2"


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("logs", "fault_class"),
    [
        (([COLLECTIVE], [summary()]), "hang"),
        (([heartbeat(1760, 8), heartbeat(1790, 9), TIMED_OUT], [ABORTED]), "replay_crashed"),
    ],
)
def test_a_time_limit_outranks_a_pass_only_as_a_hang_and_else_not_even_a_signal(
    logs, fault_class, order
):
    assert finding_of(*logs[::order])["fault_class"] == fault_class


@pytest.mark.parametrize(
    ("log", "classes"),
    [
        (["Segmentation fault", "Timeout (0:25:00)!"], ["replay_crashed", "hang"]),
        ([fault(), ABORTED, TIMED_OUT], ["illegal_memory_access", "hang"]),
        ([fault(), "Aborted (core dumped)", "Timeout (0:25:00)!"], ["illegal_memory_access"]),
    ],
)
def test_a_time_limit_after_an_ending_is_another_runs_unless_ranks_may_still_wait(log, classes):
    assert [failure["fault_class"] for failure in finding_of(log)["failures"]] == classes


def test_a_replay_that_spun_on_a_gap_in_the_archive_is_no_hang(tmp_path):
    calls = Builder()
    calls.launch("k")
    calls.seq += 5
    calls.sync()

    finding = finding_of([TIMED_OUT], archive=calls.write(tmp_path))

    assert verdict_of(finding) == ("ABORT", "archive_damaged", None, None)


@pytest.mark.parametrize("order", [1, -1])
def test_a_pass_in_the_same_log_does_not_hide_a_fault(order):
    finding = finding_of([summary(), fault()][::order])

    assert verdict_of(finding) == (*MAF, None, ADDRESS)
    assert finding["d2h_pass"] is None
    assert Note.ANOTHER_RUN_PASSED in notes_of(finding)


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
    assert Note.INFO_READER_FAILED in notes_of(finding)
