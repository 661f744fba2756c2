"""Every way that a replay can end gives a finding, and leaves nothing running."""

import json
import os
import pty
import resource
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from playback_wrapper.replay_log import ReplayLog
from tests.support.builder import MIB, Builder
from tests.support.commands import (
    COMMAND,
    is_gone,
    report,
    snapshot_of,
    started,
    triage,
    validated,
    wait_until,
    write_program,
)
from tests.support.logs import fault, notes_of, suspects_of, verdict_of
from triage.wording.notes import Note

OVERRUN = {"kernel": "gather", "argument": 1, "offset": 4 * MIB}
MAF = "illegal_memory_access"


def replay(archive, stand_in, *options, **others):
    finding = report("run", archive, *stand_in.options, *options, **others)
    again = report("analyze", "--log", finding["replay"]["log"])
    assert verdict_of(again) == verdict_of(finding)
    return finding


@pytest.mark.parametrize("generation", "ABCD")
@pytest.mark.parametrize(
    ("behaviour", "fault_class", "kernel", "attribution"),
    [
        ({}, "replay_pass", None, None),
        ({"action": "fault"}, MAF, "gather", "synchronized"),
        ({"action": "named_fault"}, MAF, "gather", "runtime"),
        ({"action": "quiet_fault"}, MAF, "gather", "synchronized"),
        ({"action": "fault_then_hang"}, MAF, "gather", "synchronized"),
        ({"action": "hang"}, "hang", "gather", "synchronized"),
        ({"action": "segv"}, "replay_crashed", None, None),
        ({"action": "exit"}, "unknown", None, None),
        ({"action": "mismatch", "kernel": "fill"}, "nan_inf_divergence", None, None),
        ({"memory": 2 * MIB}, "replay_oom", None, None),
    ],
    ids=lambda value: value.get("action", "") if isinstance(value, dict) else None,
)
def test_ending(archive, playback, generation, behaviour, fault_class, kernel, attribution):
    stand_in = playback(
        generation=generation, **(OVERRUN | behaviour if "action" in behaviour else behaviour)
    )

    finding = replay(archive, stand_in, "--stall-timeout", 1.5)

    assert (finding["fault_class"], finding["kernel_name"]) == (fault_class, kernel)
    assert finding["attribution"] == attribution
    if fault_class == MAF:
        location = finding["fault_location"]
        assert (location["relation"], location["recorded_address"]) == (
            "past_end",
            "0x7f2b00400000",
        )
        assert (finding["failing_event_seq"], location["arguments"][0]["index"]) == (6, 1)
    if fault_class == "nan_inf_divergence":
        assert (finding["mismatch"]["seq"], suspects_of(finding)) == (5, ["fill"])
    (only,) = stand_in.replays
    assert is_gone(only["pid"])


def test_playback_gets_only_flags_that_it_knows_and_the_archive_last(archive, playback):
    oldest, newest = playback("a", generation="A"), playback("d", generation="D")
    inherited = {"HIP_HRR_CAPTURE_OUTPUT": "/elsewhere"}

    replay(archive.parent, oldest, env=inherited)
    replay(archive, newest, "--no-sync", "--timeout", 0)

    assert oldest.replays[0]["argv"] == ["--verbose", "--sync-after-launch", str(archive)]
    assert newest.replays[0]["argv"][:3] == ["--verbose", "--trace-kernels", "--max-wall-seconds"]
    assert int(newest.replays[0]["argv"][3]) > 10**6
    assert "HIP_HRR_CAPTURE_OUTPUT" not in oldest.replays[0]["env"]


def test_core_files_are_off_and_the_runtime_still_gives_its_reason(archive, playback):
    stand_in = playback()
    hard = resource.getrlimit(resource.RLIMIT_CORE)[1]

    replay(
        archive, stand_in, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (hard, hard))
    )

    assert stand_in.replays[0]["core_limit"] == 0
    assert stand_in.replays[0]["env"]["HIP_SKIP_ABORT_ON_GPU_ERROR"] == "0"


def test_without_waits_the_launches_in_flight_are_only_suspects(archive, playback):
    finding = replay(archive, playback(action="fault", **OVERRUN), "--no-sync")

    assert (finding["kernel_name"], suspects_of(finding)) == (None, ["gather", "scale"])


def test_a_slow_replay_and_a_long_silent_load_are_no_hang(archive, playback):
    stand_in = playback(load_seconds=3, kernel_seconds=0.8)

    assert replay(archive, stand_in, "--stall-timeout", 2)["outcome"] == "PASS"


@pytest.mark.parametrize("behaviour", [{"kernel_seconds": 0.05}, {"load_seconds": 600}])
def test_running_out_of_time_while_busy_is_a_timeout(tmp_path, playback, behaviour):
    calls = Builder()
    for _ in range(2000):
        calls.launch("step")

    finding = replay(
        calls.write(tmp_path / "long"), playback(**behaviour), env={"HRR_REPLAY_TIMEOUT": 2}
    )

    assert verdict_of(finding) == ("UNKNOWN", "timeout", None, None)


def test_a_timeout_shorter_than_the_stall_timeout_still_sees_a_hang(archive, playback):
    finding = replay(archive, playback(action="hang", kernel="gather"), "--timeout", 3)

    assert verdict_of(finding)[:3] == ("HANG", "hang", "gather")


def test_output_that_shows_no_progress_does_not_hide_a_hang(archive, playback):
    finding = report(
        "run", archive, *playback(action="flood", kernel="gather").options, "--stall-timeout", 0.5
    )
    Path(finding["replay"]["log"]).unlink()

    assert verdict_of(finding)[:3] == ("HANG", "hang", "gather")


@pytest.mark.parametrize("action", ["stubborn", "orphan"])
def test_a_child_that_ignores_sigterm_and_holds_the_pipe_ends_too(archive, playback, action):
    stand_in = playback(action=action, kernel="gather")

    finding = replay(archive, stand_in, "--stall-timeout", 3)

    assert finding["outcome"] == ("HANG" if action == "stubborn" else "PASS")
    assert is_gone((stand_in.home / "child.pid").read_text())


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_whole_tree(archive, playback, stop):
    stand_in = playback(action="stubborn", kernel="gather")
    with started("run", archive, *stand_in.options, "--format", "json") as process:
        wait_until(lambda: stand_in.is_hanging)

        process.send_signal(stop)
        output, _ = process.communicate(timeout=60)

    pids = (stand_in.replays[0]["pid"], (stand_in.home / "child.pid").read_text())
    if stop == signal.SIGKILL:
        wait_until(lambda: all(map(is_gone, pids)))
    else:
        finding = validated("finding", json.loads(output))
        assert all(map(is_gone, pids))
        assert (finding["outcome"], finding["kernel_name"]) == ("UNKNOWN", None)
        assert notes_of(finding)[Note.INTERRUPTED] == [{"signal": stop.name}]


@pytest.mark.parametrize("generation", "AC")
def test_the_launch_after_a_graph_launch_is_not_blamed(tmp_path, playback, generation):
    calls = Builder()
    calls.begin_capture(calls.stream(0x50))
    calls.launch("in_graph", stream=0x50)
    calls.graph_launch(calls.end_capture(0x50), 0x50)
    calls.launch("innocent")

    finding = replay(
        calls.write(tmp_path / "c"),
        playback(generation=generation, action="fault", kernel="in_graph"),
    )

    assert (finding["outcome"], finding["kernel_name"]) == ("MAF", None)
    assert sorted(suspects_of(finding)) == ["in_graph", "innocent"]


def test_a_long_name_comes_back_whole_even_from_the_log_alone(tmp_path, playback):
    name, calls = "_Z" + "long" * 200, Builder()
    calls.launch("other")
    calls.launch(name)

    assert (
        replay(calls.write(tmp_path / "c"), playback(action="fault", kernel=name))["kernel_name"]
        == name
    )


def test_a_playback_that_cannot_load_is_a_library_mismatch(archive, tmp_path):
    error = "error while loading shared libraries: libamdhip64.so.7: cannot open shared object file"
    broken = write_program(tmp_path / "hrr-playback", f"echo 'hrr-playback: {error}' >&2; exit 127")

    assert (
        report("run", archive, "--replay", "--playback", broken)["fault_class"]
        == "library_mismatch"
    )


def test_a_flaky_fault_is_called_flaky(archive, playback):
    finding = report(
        "run", archive, *playback(action="fault", every=3, **OVERRUN).options, "--repeat", 4
    )

    shares = [(tally["fault_class"], tally["count"]) for tally in finding["repeat"]["results"]]
    assert shares == [("replay_pass", 3), (MAF, 1)]
    assert (finding["outcome"], finding["repeat"]["flaky"]) == ("MAF", True)
    assert "flaky: 1 of 4" in finding["summary"]


def test_the_log_beside_a_capture_is_its_original(archive, playback):
    Path(f"{archive.parent}.log").write_text(fault("0x7f2b00400000"))

    assert replay(archive, playback(action="fault", **OVERRUN))["reproduced"] is True


@pytest.mark.parametrize(
    ("behaviour", "status"), [({}, 0), ({"action": "fault", **OVERRUN}, 10), ({"memory": 1}, 125)]
)
def test_exit_code_suits_git_bisect(archive, playback, behaviour, status):
    options = playback(**behaviour).options

    assert triage("run", archive, *options, "--exit-code", status=status).stdout


@pytest.mark.parametrize("arguments", [["/no/archive"], ["--no-such-flag"]])
def test_with_exit_code_an_error_blames_no_commit(arguments):
    assert triage("run", "--exit-code", *arguments, status=125).stderr


def test_the_archive_is_untouched_and_the_results_are_private(
    archive, playback, tmp_path, monkeypatch
):
    monkeypatch.delenv("HRR_TRIAGE_WORKDIR")
    before = snapshot_of(archive.parent)

    replay(archive, playback(), env={"TMPDIR": tmp_path}, umask=0)

    workdir = tmp_path / f"hrr-triage-{os.getuid()}"
    assert snapshot_of(archive.parent) == before
    assert [stat.S_IMODE(path.stat().st_mode) for path in (workdir, *workdir.iterdir())] == [
        0o700,
        0o600,
        0o600,
    ]


def test_a_terminal_shows_live_progress(archive, playback):
    ours, theirs = pty.openpty()
    command = [*COMMAND, "run", archive, *playback(kernel_seconds=0.5).options]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ):
        shown = b""
        while b"finding=" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)

    assert b"Replaying pid-310" in shown


def test_a_flooded_log_keeps_its_start_and_its_end(tmp_path):
    log = ReplayLog(tmp_path / "log", max_size=MIB)
    log.mark("replay started: x")
    for _ in range(40):
        log.write(b"noise\n" * 100_000)
    log.mark("replay killed by signal 11")
    log.close()

    finding = report("analyze", "--log", log.path)

    assert log.path.stat().st_size < 10 * MIB
    assert finding["fault_class"] == "replay_crashed"
    assert Note.LOG_FLOODED in notes_of(finding)


def test_a_fault_in_a_graph_is_placed_long_after_its_capture(tmp_path, playback):
    calls = Builder()
    table, other = calls.malloc(4 * MIB), calls.malloc()
    calls.begin_capture(calls.stream(0x50))
    calls.launch("gather", other, table, stream=0x50)
    graph = calls.end_capture(0x50)
    for _ in range(8000):
        calls.launch("between", other)
    calls.graph_launch(graph, 0x50)

    finding = replay(calls.write(tmp_path / "c"), playback(action="fault", **OVERRUN))

    assert finding["fault_location"]["recorded_address"] == hex(table + 4 * MIB)
