"""Ranks compared by PyTorch's watchdog lines, and the failure that came first."""

import pytest

from tests.support import traces
from tests.support.jobs import ALL_REDUCE, GEMM, all_wait, dumped, status, timed_out, write_job
from tests.support.logs import bracket, fault, finding_of, notes_of, report_of
from triage.reports.text.finding import render_screen
from triage.reports.text.page import Terminal
from triage.wording.notes import Note

ILLEGAL = "RuntimeError: HIP error: an illegal memory access was encountered"
NO_MEMORY = "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB."
PEER_GONE = "torch.distributed.DistBackendError: NCCL error: remote process exited or there was"
SEGFAULT = "srun: error: node7: task 5: Segmentation fault (core dumped)"


def others(*but, **work):
    return [timed_out(rank, **work) for rank in range(8) if rank not in but]


def queued(*but):
    """All are stuck in collective 232, and no two have queued the same behind it."""
    return [*others(*but), *(status(rank, 232 + rank) for rank in range(8) if rank not in but)]


def in_rccl(rank, pid, gpu, size=8, host="node7"):
    comm = f"comm 0x5500 rank {rank} nranks {size} cudaDev {gpu} busId 9b000 - Init COMPLETE"
    return f"{host}:{pid}:{pid + 50} [{gpu}] NCCL INFO {comm}"


def in_summary(rank, pid):
    ended = f"  exitcode  : 1 (pid: {pid})"
    return ["  host      : node7", f"  rank      : {rank} (local_rank: {rank})", ended]


def old_status(rank, enqueued):
    counts = f"last enqueued NCCL work: {enqueued}, last completed NCCL work: 230."
    return f"[rank{rank}]:[E x.cpp:1] [PG 0 Rank {rank}] Timeout at NCCL work: 231, {counts}"


@pytest.mark.parametrize(
    ("log", "did"),
    [
        ([*all_wait(3), dumped(3)], "7 ranks launched 232 collectives, rank 3 launched 231: rank"),
        ([*others(3), dumped(3)], "rank 3 never launched collective 232"),
        ([*others(3), timed_out(3, operation="BROADCAST")], "is BROADCAST of 4,096 in rank 3"),
        ([*others(3), timed_out(3, elements=8)], "of 8 in rank 3, and ALLREDUCE of 4,096 in"),
        (
            [*others(3, number=231), *(old_status(n, 232 - 2 * (n == 3)) for n in range(8))],
            "rank 3 launched 230",
        ),
        ([*queued(3), dumped(3)], "rank 3 never launched collective 232"),
        (
            [*all_wait(3), dumped(3).replace("ID 0 PG GUID 0(", "0 (")],
            "rank 3 never launched collective 232",
        ),
    ],
)
@pytest.mark.parametrize("is_split", [False, True], ids=["one file", "a file each"])
def test_the_rank_that_stands_apart_is_the_process(log, did, is_split):
    files = [[line for line in log if line.startswith(f"[rank{n}]")] for n in range(8)]

    finding = finding_of(*files) if is_split else finding_of(log)

    assert (finding["process"], finding["ranks"]["lagging"]) == ("rank-3", ["rank-3"])
    assert did in finding["summary"] and finding["cause"]["id"] == "collective_mismatch"
    assert finding["origin"]["rank"] == 3
    assert sorted(each["rank"] for each in finding["followers"]) == [0, 1, 2, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        (all_wait(), "none differs"),
        (all_wait(3), "rank 3 reported nothing"),
        (queued(), "each launched collective 232"),
        ([*others(), *(status(n, 240 if n else 233) for n in range(8))], "each launched"),
        (queued(3), "rank 3 reported nothing"),
        ([*others(3), timed_out(3, 231, "BROADCAST")], "can finish a BROADCAST"),
        ([*others(3, 4), timed_out(3, 231, "REDUCE"), dumped(4)], "can finish a REDUCE"),
        ([*others(3), timed_out(3, 7)], "not its peers"),
        ([in_rccl(7, 907, 7), *all_wait(7)], "rank 7 reported nothing"),
        ([*all_wait(1, size=2), dumped(1)], "no clear majority"),
        ([*others(3), timed_out(3, 233)], "may only have queued more"),
        ([*all_wait(3), timed_out(3, 9), status(3, 9, 8, group=2)], "several communicators"),
        ([*others(3), timed_out(3, 9, inner=0)], "several communicators"),
        ([*others(3, operation="RECV"), timed_out(3, 9, "SEND")], "send and receive"),
        ([*others(3, operation="ALLTOALL_BASE"), timed_out(3, 232, "ALLTOALL_BASE", 8)], "none"),
        # The whole job's counts say nothing of the group that timed out.
        ([*others(3), *(status(n, group=2) for n in (0, 1)), dumped(3, 4, 4)], "none differs"),
    ],
)
def test_no_rank_is_blamed(log, reason):
    finding = finding_of(log)

    assert (finding["process"], finding["ranks"]["lagging"], finding["cause"]) == (None, [], None)
    assert reason in finding["summary"] and finding["followers"] == []


def test_a_rank_stuck_in_an_earlier_all_reduce_is_behind_and_no_mismatch():
    finding = finding_of([*others(3), timed_out(3, 231)])

    assert (finding["process"], finding["cause"]) == ("rank-3", None)
    assert "rank 3 is stuck in an earlier one" in finding["summary"]


@pytest.mark.parametrize("line", [dumped(1, 22, 21), old_status(1, 231)])
def test_counts_that_tell_of_a_timeout_are_a_hang(line):
    assert finding_of([line])["fault_class"] == "hang"


def test_counts_after_any_error_are_no_hang():
    assert finding_of([status(1)])["fault_class"] == "unknown"


def test_one_ranks_line_compares_nothing():
    assert finding_of([timed_out(0)])["ranks"] is None


@pytest.mark.parametrize("last_words", [[], [dumped(3)]])
def test_an_uncaught_error_before_the_timeouts_came_first(last_words):
    finding = finding_of(["[rank3]: ValueError: empty batch", *all_wait(3), *last_words])

    assert (finding["process"], finding["cause"]) == ("rank-3", None)
    assert "rank 3 had raised an error before that (ValueError: empty batch" in finding["summary"]


@pytest.mark.parametrize(
    "log",
    [
        [*all_wait(3), "[rank3]: ValueError: empty batch"],
        ["[rank3]: RuntimeError: Connection closed by peer", *all_wait(3)],
        ["[rank3]: RuntimeError: Socket Timeout", *all_wait(3)],
        ["[rank3]: RuntimeError: Timed out waiting 1800000ms for recv operation", *all_wait(3)],
        ["[rank3]: RuntimeError: Rank 3 successfully reached monitoredBarrier, but", *all_wait(3)],
        ["[rank3]: RuntimeError: worker (pid 7) is killed by signal: Terminated.", *all_wait(3)],
        ["[rank3]: api.SignalException: Process 7003 got signal: 15", *all_wait(3)],
        ["[rank3]: KeyError: 1", "[rank4]: KeyError: 1", *all_wait(3, 4)],
    ],
)
def test_an_error_that_may_have_followed_is_not_blamed(log):
    assert finding_of(log)["process"] is None


@pytest.mark.parametrize("is_split", [False, True], ids=["one file", "a file each"])
@pytest.mark.parametrize("later", [timed_out, lambda rank: f"[rank{rank}]: {PEER_GONE}"])
@pytest.mark.parametrize(
    ("first", "fault_class"),
    [
        (f"[rank5]: {ILLEGAL}", "illegal_memory_access"),
        (f"[rank5]: {NO_MEMORY}", "replay_oom"),
        (SEGFAULT, "replay_crashed"),
    ],
)
def test_the_first_failure_is_told_from_those_that_followed(first, fault_class, later, is_split):
    lines = [first, later(0), later(1)]

    finding = finding_of(*([line] for line in lines[::-1])) if is_split else finding_of(lines)

    assert finding["fault_class"] == fault_class
    assert sorted(each["rank"] for each in finding["followers"]) == [0, 1]
    assert not any("only waited" in step for step in finding["next_steps"])


def test_the_abort_that_ends_a_hung_job_did_not_come_first():
    aborted = ["srun: error: node7: task 0: Aborted (core dumped)"]

    assert finding_of(all_wait(), aborted)["fault_class"] == "hang"
    assert finding_of([*all_wait(), SEGFAULT])["fault_class"] == "hang"


@pytest.mark.parametrize(
    ("log", "origin"),
    [
        ([f"(Worker_TP5 pid=7005) {ILLEGAL}"], (5, 7005, None)),
        ([fault(0x1000), f"(Worker_TP5 pid=7005) {ILLEGAL}"], (None, None, None)),
        ([f"[rank2]: {ILLEGAL}", *in_summary(2, 7005)], (2, 7005, "node7")),
        (
            [in_rccl(13, 7005, 5, 16), in_rccl(13, 7001, 1, 14), f"[rank13]: {ILLEGAL}"],
            (13, 7005, "node7"),
        ),
        ([f"[rank5]: {ILLEGAL}"], (5, None, None)),
        ([bracket("<not identified>", 0x1000, gpu=5)], (None, None, "rack7")),
    ],
)
def test_the_logs_rank_pid_or_gpu_chooses_the_process(tmp_path, log, origin):
    root = write_job(tmp_path / "job.hrr", ending="killed", usual=lambda rank: rank.run(steps=1))

    finding = finding_of(archive=root, original=log)

    assert [row["process"] for row in finding["processes"] if row["chosen"]] == ["pid-7005"]
    assert tuple(finding["origin"][key] for key in ("rank", "pid", "host")) == origin


def test_a_rank_that_was_restarted_has_no_one_pid():
    log = [in_rccl(2, 11, 2), in_rccl(2, 12, 2), f"[rank2]: {ILLEGAL}"]

    assert finding_of(log)["origin"]["pid"] is None


def test_a_rank_that_only_waited_does_not_choose_the_process(tmp_path):
    root = write_job(tmp_path / "job.hrr", size=3, usual=lambda rank: rank.kernel("k"))

    finding = finding_of(archive=root, original=[timed_out(2)])

    assert all(row["chosen"] for row in finding["processes"])


def test_a_pid_that_the_capture_lacks_is_noted(tmp_path):
    root = write_job(tmp_path / "job.hrr", size=2, usual=lambda rank: rank.run(steps=1))

    finding = finding_of(archive=root, original=[f"(Worker_TP9 pid=31) {ILLEGAL}"])

    assert notes_of(finding)[Note.PID_NOT_CAPTURED] == [{"pid": "31"}]


def test_an_error_in_another_file_is_not_said_to_be_earlier():
    finding = finding_of(["[rank3]: ValueError: empty batch"], all_wait(3))

    assert finding["process"] == "rank-3"
    assert "rank 3 raised an error and did not time out" in finding["summary"]


def test_an_error_in_another_file_may_have_followed_a_silent_rank():
    assert finding_of(["[rank3]: ValueError: empty batch"], all_wait(3, 5))["process"] is None


def test_ranks_that_are_equally_far_still_need_a_majority_for_one_operation():
    operations = ("ALLREDUCE", "ALLREDUCE", "ALLREDUCE", "BROADCAST", "BROADCAST")
    log = [timed_out(rank, operation=each) for rank, each in enumerate(operations)]

    finding = finding_of([*log, *map(dumped, (5, 6, 7))])

    assert finding["ranks"]["lagging"] == [] and "no clear majority" in finding["summary"]


@pytest.mark.parametrize(("kernel", "named"), [(ALL_REDUCE, None), (GEMM, GEMM)])
def test_a_program_that_hangs_in_a_collective_is_not_its_fault(kernel, named):
    trace = traces.traced(traces.START, traces.WAIT, traces.stuck(kernel))
    stalled = "[triage] command stalled: hipLaunchKernel waited for 9.0s"

    finding = finding_of(["+ AMD_SERIALIZE_KERNEL=3 ./app", *trace, stalled])

    assert (finding["outcome"], finding["kernel_name"]) == ("HANG", named)


@pytest.mark.parametrize(
    "error",
    ["RuntimeError: HIP error: invalid argument", NO_MEMORY, "NCCL error: unhandled cuda error"],
)
@pytest.mark.parametrize("is_split", [False, True], ids=["one file", "a file each"])
def test_an_error_after_a_ranks_own_timeout_is_part_of_its_way_down(error, is_split):
    log = [*all_wait(3), dumped(3), f"[rank5]: {error}"]
    files = [[line for line in log if line.startswith(f"[rank{n}]")] for n in range(8)]

    finding = finding_of(*files) if is_split else finding_of(log)

    assert (finding["fault_class"], finding["process"]) == ("hang", "rank-3")


@pytest.mark.parametrize(
    ("last", "fault_class"),
    [(f"[rank5]: {ILLEGAL}", "illegal_memory_access"), (f"[rank3]: {NO_MEMORY}", "replay_oom")],
)
def test_a_gpu_fault_or_a_silent_ranks_error_leads_even_when_it_is_printed_last(last, fault_class):
    assert finding_of([*all_wait(3), last])["fault_class"] == fault_class


@pytest.mark.parametrize(
    "log",
    [
        [*all_wait(), "(Worker_TP3 pid=303) RuntimeError: HIP error: invalid argument"],
        [*all_wait(), "RuntimeError: HIP error: invalid argument"],
        [timed_out(0), dumped(5), f"[rank5]: {NO_MEMORY}"],
        [timed_out(0), "[rank5]: RuntimeError: NCCL error: unhandled cuda error"],
    ],
)
def test_an_error_after_the_timeouts_leads_only_if_it_is_shown_to_be_a_silent_ranks(log):
    assert finding_of(log)["fault_class"] == "hang"


def test_an_error_leads_in_files_that_were_joined_with_no_prefixes():
    assert finding_of([timed_out(0).partition(":")[2], NO_MEMORY])["fault_class"] == "replay_oom"


def test_the_odd_one_is_found_among_over_a_thousand_ranks():
    log = [timed_out(n, operation="BROADCAST" if n == 1020 else "ALLREDUCE") for n in range(1024)]

    assert finding_of(log)["process"] == "rank-1020"


def test_the_text_names_no_origin_of_an_undecided_hang():
    assert "Origin" not in render_screen(report_of(all_wait()), Terminal())


def test_an_error_follows_a_timeout_on_the_same_line_number():
    assert finding_of("\r".join([*all_wait(), f"[rank5]: {NO_MEMORY}"]))["fault_class"] == "hang"
