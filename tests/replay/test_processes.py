"""Capture roots with several processes."""

import pytest

from tests.support.builder import MIB, Builder
from tests.support.commands import refusal, report, write_program
from tests.support.logs import (
    ABORTED,
    bracket,
    fault,
    finding_of,
    notes_of,
    summary,
    suspects_of,
    waiting,
)
from triage.wording.notes import Note
from triage.wording.reasons import WhyChosen

STOPPED_IN_A_LAUNCH = [
    "[HRR] Event 0: hipModuleLaunchKernel\n[HRR] Kernel 'set_up' OK",
    "[HRR] Event 3: hipModuleLaunchKernel",
    fault(),
]


def started(pid):
    return f"[triage] replay started: hrr-playback --sync-after-launch /c/pid-{pid}"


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


def either(folder, one, other):
    """The options for a playback that is `one` for pid-1, and `other` for every other process."""
    script = f'case "$*" in *pid-1) exec {one.path} "$@";; esac; exec {other.path} "$@"'
    return "--replay", "--playback", write_program(folder / "either", script)


def chosen(finding):
    return [row["process"] for row in finding["processes"] if row["chosen"]]


def test_a_crash_manifest_beats_a_missing_trailer(rank):
    rank(9, "clean", finished=True)
    rank(10, "killed")
    finding = report("run", rank(11, "crash"))

    assert (finding["process"], len(finding["processes"])) == ("pid-11", 3)
    (chosen_note,) = notes_of(finding)[Note.PROCESS_CHOSEN]
    assert chosen_note["reason"].startswith(str(WhyChosen.CRASHED()))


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
    one, two = (playback(f"p{n}", action="fault", kernel=f"kernel_{n}") for n in (1, 2))

    finding = report("run", root, *either(tmp_path, one, two))

    assert (finding["kernel_name"], finding["signature_is_weak"]) == (None, True)
    assert (
        [f["kernel_name"] for f in finding["failures"]]
        == suspects_of(finding)
        == ["kernel_1", "kernel_2"]
    )


def test_a_programs_log_has_each_tied_process_triaged(rank):
    rank(1, "crash")

    finding = finding_of([fault()], archive=rank(2, "crash"))

    assert notes_of(finding)[Note.EACH_PROCESS_TRIAGED] == [{"tied": "pid-1 and pid-2"}]
    assert [row["fault_class"] for row in finding["processes"]] == [None, None]
    assert suspects_of(finding) == ["kernel_1", "kernel_2"]


def test_a_replays_log_rules_out_the_tied_process_that_it_does_not_fit(rank):
    rank(1, "crash")

    finding = finding_of([waiting(3, "kernel_2"), fault(), ABORTED], archive=rank(2, "crash"))

    assert (finding["process"], finding["kernel_name"]) == ("pid-2", "kernel_2")
    assert notes_of(finding)[Note.SOME_PROCESSES_TRIAGED][0]["triaged"] == "pid-2"


def test_a_replays_log_that_fits_both_tied_processes_names_no_kernel(rank):
    rank(1, "crash")

    finding = finding_of(STOPPED_IN_A_LAUNCH, archive=rank(2, "crash"))

    assert (finding["kernel_name"], suspects_of(finding)) == (None, ["kernel_1", "kernel_2"])


def test_of_several_replay_logs_the_failing_one_picks_the_process(rank):
    rank(1, "crash")
    passed, failed = [started(1), summary()], [started(2), *STOPPED_IN_A_LAUNCH]

    finding = finding_of(passed, failed, archive=rank(2, "crash"))

    assert (finding["process"], finding["kernel_name"]) == ("pid-2", "kernel_2")
    assert Note.ANOTHER_RUN_PASSED not in notes_of(finding)


def test_another_processs_archive_names_no_kernel_for_a_replay(tmp_path):
    calls = Builder(pid=1)
    for _ in range(4):
        calls.launch("only")

    finding = finding_of([started(2), *STOPPED_IN_A_LAUNCH], archive=calls.write(tmp_path))

    assert finding["kernel_name"] is None
    assert Note.OTHER_PROCESS in notes_of(finding)


def test_the_original_is_reproduced_if_any_tied_process_fails_as_it_did(playback, tmp_path):
    for pid in (1, 2):
        calls = Builder(pid=pid)
        for kernel in ("a", "b"):
            calls.launch(kernel, calls.malloc())
        calls.write(tmp_path / "root")
    (tmp_path / "root.log").write_text(bracket("b"))
    options = either(tmp_path, *(playback(k, action="fault", kernel=k) for k in "ab"))

    finding = report("run", tmp_path / "root", *options)

    assert (finding["kernel_name"], finding["reproduced"]) == (None, True)


def test_a_withdrawn_kernel_takes_its_notes_along_and_leaves_the_repeats(playback, tmp_path):
    aten = "_ZN2at6native4fillEPf"
    for pid, kernel in ((1, aten), (2, "other")):
        calls = Builder(pid=pid)
        calls.launch(kernel, calls.malloc())
        calls.write(tmp_path / "root")
    one = playback("one", action="fault", kernel=aten, every=2)
    options = either(tmp_path, one, playback("two", action="fault", kernel="other"))

    finding = report("run", tmp_path / "root", *options, "--repeat", 2)

    assert (finding["kernel_name"], finding["repeat"]["flaky"]) == (None, True)
    assert "flaky: 1 of 2 replays" in finding["summary"]
    assert Note.PROCESSES_DISAGREE in notes_of(finding)
    assert Note.ATEN_KERNEL not in notes_of(finding)


def test_one_processs_pass_does_not_speak_for_another_that_could_not_finish(
    rank, playback, tmp_path
):
    rank(1, "crash")
    options = either(tmp_path, playback("one"), playback("two", action="exit", kernel="kernel_2"))

    assert report("run", rank(2, "crash"), *options)["fault_class"] == "unknown"


def test_a_named_process_is_listed_first_and_the_likeliest_next(rank):
    rank(1, "clean", finished=True)
    rank(2, "clean", finished=True)

    finding = report("run", rank(3, "crash"), "--process", 2)

    assert [row["process"] for row in finding["processes"]] == ["pid-2", "pid-3", "pid-1"]
