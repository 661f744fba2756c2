"""Capture roots with several processes."""

import pytest

from tests.support.builder import MIB, Builder
from tests.support.commands import refusal, report, write_program
from tests.support.logs import bracket, fault, notes_of, suspects_of


@pytest.fixture
def rank(tmp_path):
    def write(pid, ending, finished=False):
        calls = Builder(pid=pid)
        calls.launch("set_up")
        calls.sync()
        calls.launch(f"kernel_{pid}", calls.malloc(MIB, at=pid << 32))
        if finished:
            calls.sync()
        calls.write(tmp_path / "root", ending)
        return tmp_path / "root"

    return write


def chosen(finding):
    return [row["process"] for row in finding["processes"] if row["chosen"]]


def test_a_crash_manifest_beats_a_missing_trailer(rank):
    rank(9, "clean", finished=True)
    rank(10, "killed")
    finding = report("run", rank(11, "crash"))

    assert (finding["process"], len(finding["processes"])) == ("pid-11", 3)
    assert "crash handler" in notes_of(finding)


def test_unfinished_work_beats_a_missing_trailer_alone(rank):
    rank(1, "killed", finished=True)

    assert report("run", rank(2, "killed"))["process"] == "pid-2"


def test_equally_likely_processes_are_each_covered(rank, playback):
    rank(1, "crash")
    rank(2, "clean", finished=True)
    root, stand_in = rank(3, "crash"), playback(action="fault", kernel="kernel_3")

    offline, replayed = report("run", root), report("run", root, *stand_in.options)

    assert (chosen(offline), suspects_of(offline)) == (["pid-1", "pid-3"], ["kernel_1", "kernel_3"])
    assert (replayed["process"], replayed["kernel_name"], len(stand_in.replays)) == (
        "pid-3",
        "kernel_3",
        2,
    )
    again = report("analyze", "--log", replayed["replay"]["log"], "--archive", root)
    assert again["process"] == "pid-3"


def test_the_original_logs_address_picks_its_process(rank, tmp_path):
    rank(1, "crash")
    root = rank(2, "crash")
    (tmp_path / "app.log").write_text(fault((2 << 32) + MIB))

    assert chosen(report("run", root, "--original-log", tmp_path / "app.log")) == ["pid-2"]


def test_the_user_can_name_the_process(rank):
    rank(1, "clean")
    root = rank(2, "crash")
    (root / "pid-1").rename(root / "pid-3.prev-1")
    rank(1, "clean")

    assert report("run", root, "--process", 1)["process"] == "pid-1"
    assert "pid-1, pid-2." in refusal("run", root, "--process", 3)


def test_the_logs_kernel_and_an_explained_address_pick_their_process(rank, tmp_path):
    rank(1, "crash")
    root = rank(2, "crash")
    (tmp_path / "app.log").write_text(bracket("kernel_2"))

    assert report("run", root, "--original-log", tmp_path / "app.log")["process"] == "pid-2"
    assert report("explain", root, hex(2 << 32))["process"] == "pid-2"


def test_one_kernel_in_each_process_is_no_sole_kernel(tmp_path):
    for pid in (1, 2):
        calls = Builder(pid=pid)
        calls.launch(f"kernel_{pid}")
        calls.write(tmp_path / "root")
    (tmp_path / "root.log").write_text(fault())

    for path in ("root", "root/pid-1"):
        assert report("run", tmp_path / path)["kernel_name"] is None


def test_processes_that_fail_in_different_kernels_name_none(rank, playback, tmp_path):
    rank(1, "crash")
    root = rank(2, "crash")
    one, two = (playback(f"p{n}", action="fault", kernel=f"kernel_{n}").path for n in (1, 2))
    either = write_program(
        tmp_path / "either", f'case "$*" in *pid-1) exec {one} "$@";; esac; exec {two} "$@"'
    )

    finding = report("run", root, "--replay", "--playback", either)

    assert (finding["kernel_name"], finding["signature_is_weak"]) == (None, True)
    assert (
        [f["kernel_name"] for f in finding["failures"]]
        == suspects_of(finding)
        == ["kernel_1", "kernel_2"]
    )
