"""Capture roots with several processes."""

import pytest

from tests.support.builder import MIB, Builder
from tests.support.commands import refusal, report
from tests.support.logs import fault, notes_of, suspects_of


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
