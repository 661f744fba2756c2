"""Who failed, among srun's labels, torchrun's restarts and summary, subgroups and hosts."""

import io

import pytest

from tests.ranks.test_watchdog import ILLEGAL, NO_MEMORY, in_rccl, others
from tests.support.jobs import all_wait, dumped, status, timed_out, write_job
from tests.support.logs import fault, finding_of, notes_of
from triage.logs.scanner import scan
from triage.logs.wrappers import origin_of
from triage.wording.notes import Note

RESTART = "[default] Worker group FAILED. 3/3 attempts left; will restart worker group"


def root_cause(rank, signal):
    pid = 7000 + rank
    return [
        f"E0410 api.py:870] failed (exitcode: -{signal}) local_rank: {rank % 8} (pid: {pid}) of",
        "Root Cause (first observed failure):",
        "[0]:",
        "  time      : 2025-05-01_11:12:35",
        "  host      : node7",
        f"  rank      : {rank} (local_rank: {rank % 8})",
        f"  exitcode  : -{signal} (pid: {pid})",
    ]


def labelled(task, lines):
    return [f"{task}: {line}" for line in lines]


def unprefixed(lines):
    return [line.partition(":")[2] for line in lines]


def who(finding):
    return tuple(finding["origin"][key] for key in ("rank", "pid", "host"))


def one_step(rank):
    rank.run(steps=1)


def test_a_task_of_srun_can_hold_several_ranks():
    log = [*labelled(0, all_wait(3, size=4)), *labelled(1, all_wait(0, 1, 2, 3))]

    assert finding_of([*log, *labelled(0, [dumped(3)])])["process"] == "rank-3"


@pytest.mark.parametrize("sign", [labelled(0, all_wait()), labelled(1, root_cause(11, 6))])
def test_the_label_of_such_a_task_is_no_rank(sign):
    assert who(finding_of([*labelled(1, [fault()]), *sign]))[0] is None


def test_an_error_still_follows_the_fault_under_its_label():
    bare = origin_of(f"1: {fault()}")

    assert bare.may_be(origin_of(f"1: [rank11]: {ILLEGAL}"))
    assert not bare.may_be(origin_of(f"0: [rank1]: {ILLEGAL}"))


def test_a_pid_in_one_of_two_equal_communicators_gives_no_rank():
    log = [in_rccl(1, 7001, 1), in_rccl(1, 8001, 1, host="node8"), f"(Actor pid=8001) {ILLEGAL}"]

    assert who(finding_of(log)) == (None, 8001, None)


def test_a_traced_command_goes_on_after_a_restart():
    log = ["[triage] trace started: torchrun", RESTART, "[triage] command killed by signal 11"]

    assert scan(io.BytesIO("\n".join(log).encode()), "job.log").runs[-1].is_traced_command


def test_labels_that_hold_several_watchdogs_are_not_compared():
    lines = unprefixed([*others(7), timed_out(7, operation="BROADCAST")])

    log = [f"{rank % 3}: {line}" for rank, line in enumerate(lines[::-1])]

    assert finding_of(log)["process"] is None


def test_an_error_before_a_restart_is_not_the_next_attempts():
    assert finding_of(["[rank3]: ValueError: x", RESTART, *all_wait(3)])["process"] is None


def test_attempts_are_not_compared_with_one_another():
    finding = finding_of([*all_wait(3), RESTART, timed_out(3, 231), *root_cause(0, 6)])

    assert (finding["process"], who(finding)) == (None, (0, None, None))


@pytest.mark.parametrize(("group", "rank"), [("0 PG GUID 0(default_pg)", 1), ("2 PG GUID 4", None)])
def test_only_the_default_groups_rank_is_the_jobs(group, rank):
    line = f"  what():  [PG ID {group} Rank 1] Process group watchdog thread terminated: {ILLEGAL}"

    assert who(finding_of([line]))[0] == rank


def test_a_subgroups_watchdogs_name_no_rank_of_the_job():
    log = unprefixed([*others(3), timed_out(3, operation="BROADCAST"), status(0, group=2)])

    finding = finding_of(log)

    assert (finding["process"], who(finding)[0]) == (None, None)
    assert "within a subgroup" in finding["summary"]


@pytest.mark.parametrize(
    "log",
    [
        [in_rccl(rank, 7004 + rank, 4 + rank, size=4) for rank in range(4)],
        [in_rccl(1, 7005, 1, size=4), timed_out(7)],
        ["(EngineCore_DP1 pid=7000) (Worker_TP1 pid=7005) loaded"],
    ],
)
def test_a_member_of_a_subgroup_is_not_joined(log):
    assert who(finding_of([f"[rank1]: {ILLEGAL}", *log])) == (1, None, None)


def test_a_worker_of_a_later_replica_has_only_its_pid():
    line = f"(EngineCore_DP1 pid=7000) (Worker_TP1 pid=7005) {ILLEGAL}"

    assert who(finding_of([line])) == (None, 7005, None)


def test_groups_are_told_apart_by_their_guid():
    log = [line for rank in range(3) for line in (timed_out(rank), status(rank, group=2))]
    other = status(7, 231, 230, group=2, inner=3).replace("GUID 2", "GUID 4")

    finding = finding_of([*log, timed_out(7, 231, inner=3), other])

    assert "several communicators" in finding["summary"]


@pytest.mark.parametrize(
    ("log", "rank"),
    [
        ([*all_wait(3), *root_cause(3, 11)], 3),
        ([*root_cause(11, 11), *all_wait(), *root_cause(0, 6)], 11),
        ([*root_cause(11, 6), *root_cause(0, 6)], 11),
    ],
)
def test_torchruns_root_cause_says_who_crashed_first(log, rank):
    finding = finding_of(log)

    assert finding["fault_class"] == "replay_crashed"
    assert who(finding) == (rank, 7000 + rank, "node7")


@pytest.mark.parametrize("log", [[*all_wait(3), *root_cause(3, 6)], all_wait() + root_cause(3, 11)])
def test_a_root_cause_that_ends_a_hang_did_not_come_first(log):
    assert finding_of(log)["fault_class"] == "hang"


@pytest.mark.parametrize(("later", "process"), [(all_wait(5), "pid-7005"), ([], "pid-7000")])
def test_the_logs_rank_outweighs_the_manifests_of_its_followers(tmp_path, later, process):
    root = write_job(tmp_path / "job.hrr", {5: one_step}, odd_ending="killed", usual=one_step)

    finding = finding_of(archive=root, original=[f"[rank5]: {ILLEGAL}", *later])

    assert finding["process"] == process


TWO_HOSTS = [in_rccl(n, 7000 + n % 8, n % 8, 16, f"node{n // 8}") for n in range(16)]


@pytest.mark.parametrize(
    ("log", "rank"),
    [
        ([f"[rank11]: {NO_MEMORY} GPU 3 has a total capacity of 191.98 GiB", *all_wait()], 11),
        ([*TWO_HOSTS, *all_wait(11, size=16), dumped(11)], 11),
        ([*TWO_HOSTS, f"[rank3]: {ILLEGAL}"], 3),
    ],
)
def test_a_rank_that_may_be_on_another_host_is_no_local_process(tmp_path, log, rank):
    root = write_job(tmp_path / "job.hrr", ending="killed", usual=one_step)

    finding = finding_of(archive=root, original=log)

    assert finding["process"] == f"rank-{rank}"
    assert notes_of(finding)[Note.RANK_NOT_CAPTURED] == [{"rank": str(rank)}]


def test_a_label_that_is_no_rank_picks_no_process(tmp_path):
    root = write_job(tmp_path / "job.hrr", ending="killed", usual=one_step)
    log = ["    Start 5: gather_test", fault(0x1000), *labelled(5, [ILLEGAL])]

    assert finding_of(archive=root, original=log)["process"] != "pid-7005"
