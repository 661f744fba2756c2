"""A hostile host: full disks, closed pipes, tight memory, files that change."""

import gzip
import json
import os
import resource
import signal
import struct
import threading

import pytest

from tests.support.builder import MIB, Builder
from tests.support.commands import (
    program,
    refusal,
    report,
    started,
    triage,
    wait_until,
    write_program,
)
from tests.support.logs import (
    fault,
    notes_of,
)
from triage.wording.notes import Note
from triage.wording.problems import BlindSpot

MEMORY_CAP = 400 * MIB


def limit(kind, amount):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (amount, amount))}


def test_the_verdict_is_printed_when_its_file_cannot_be_written(archive, playback):
    options = playback(action="fault", kernel="gather").options

    result = triage("run", archive, *options, "--format", "json", "-o", "/dev/full", status=1)

    assert json.loads(result.stdout)["kernel_name"] == "gather"
    assert "No space left" in result.stderr


def test_a_disk_that_fills_during_the_replay_costs_the_files_and_not_the_verdict(
    archive, playback, tmp_path
):
    stand_in = playback(action="fault", kernel="gather")
    # The limit is for our files. The stand-in keeps notes in files of its own.
    lifted = write_program(
        tmp_path / "lifted", f'ulimit -S -f unlimited; exec {stand_in.path} "$@"'
    )
    full = {
        "preexec_fn": lambda: resource.setrlimit(
            resource.RLIMIT_FSIZE, (300, resource.RLIM_INFINITY)
        )
    }

    finding = report(
        "run", archive, "--replay", "--playback", lifted, "--workdir", tmp_path / "w", **full
    )

    assert finding["kernel_name"] == "gather"
    assert Note.SAVED_LOG_INCOMPLETE in notes_of(finding)
    assert [path.suffix for path in (tmp_path / "w").iterdir()] == [".log"]


def test_a_failed_write_leaves_the_earlier_file_whole(archive, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/trace.json").write_text("earlier")

    message = refusal(
        "timeline", archive, "-o", tmp_path / "out/trace.json", **limit(resource.RLIMIT_FSIZE, 300)
    )

    assert "Cannot write" in message
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["earlier"]


def test_a_closed_pipe_still_gets_the_file_written(archive, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)

    triage("run", archive, "-o", tmp_path / "finding.txt", stdout=writer)
    os.close(writer)

    assert (tmp_path / "finding.txt").read_text().startswith("UNKNOWN")


def test_a_full_stdout_is_one_clear_error(archive):
    with open("/dev/full", "w") as full:
        assert "standard output" in refusal("info", archive, stdout=full)


def test_dev_stdout_as_output_prints_once(archive):
    assert report("run", archive, "-o", "/dev/stdout")["archive_events"] == 8


def test_an_input_is_never_overwritten(tmp_path):
    (tmp_path / "a.log").write_text(fault())

    assert "one of the inputs" in refusal("analyze", tmp_path / "a.log", "-o", tmp_path / "a.log")


def test_a_playback_for_another_machine_is_one_clear_error(archive, tmp_path):
    (tmp_path / "playback").write_bytes(b"\x7fELF junk")
    (tmp_path / "playback").chmod(0o755)

    assert "Exec format error" in refusal(
        "run", archive, "--replay", "--playback", tmp_path / "playback"
    )
    assert report("run", archive, "--no-replay", "--playback", tmp_path / "playback")["suspects"]


def test_a_work_directory_that_someone_planted_is_not_used(archive, tmp_path, monkeypatch):
    monkeypatch.delenv("HRR_TRIAGE_WORKDIR")
    (tmp_path / "theirs").mkdir()
    (tmp_path / f"hrr-triage-{os.getuid()}").symlink_to(tmp_path / "theirs")

    result = triage("run", archive, env={"TMPDIR": tmp_path})

    assert f"finding={tmp_path}/hrr-triage-" in result.stderr
    assert os.listdir(tmp_path / "theirs") == []


def test_an_archive_that_is_still_growing_is_read_as_far_as_it_goes(tmp_path):
    calls, stop = Builder(), threading.Event()
    folder = calls.write(tmp_path / "c", "killed")
    (folder / "active").touch()

    def grow():
        with (folder / "events.bin").open("ab", buffering=0) as file:
            while not stop.wait(0.001):
                calls.launch("k")
                file.write(calls.records[-1][:50])
                file.write(calls.records[-1][50:])

    writer = threading.Thread(target=grow)
    writer.start()
    try:
        finding = report("run", folder)
    finally:
        stop.set()
        writer.join()

    assert (finding["fault_class"], finding["archive_events"] > 0) == ("unknown", True)
    assert Note.STILL_ACTIVE in notes_of(finding)


def test_sigterm_while_reading_is_one_message(tmp_path):
    os.mkfifo(tmp_path / "log")
    with started("analyze", tmp_path / "log") as process, open(tmp_path / "log", "w"):
        process.send_signal(signal.SIGTERM)

        wait_until(lambda: process.poll() is not None)
        assert (process.returncode, process.stderr.read()) == (130, "hrr-triage: Interrupted.\n")


@pytest.mark.parametrize("byte", [b"x", b"\0", b"{", b"\r"])
def test_a_line_larger_than_memory_is_read(tmp_path, byte):
    line = gzip.compress(byte * 10 * MIB, 1) * 21
    (tmp_path / "log.gz").write_bytes(line + gzip.compress(fault().encode()))

    finding = report("analyze", tmp_path / "log.gz", **limit(resource.RLIMIT_AS, 200 * MIB))

    assert finding["outcome"] == "MAF"


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("events.bin", Note.TORN),
        ("manifest.json", Note.MANIFEST_UNREADABLE),
        ("regions/big.hrrr", Note.REGIONS_UNREADABLE),
        ("code_objects", BlindSpot.CODE_UNREADABLE),
    ],
)
def test_a_part_that_claims_gigabytes_is_refused_under_a_memory_cap(tmp_path, name, note):
    calls = Builder()
    calls.launch("k", code=calls.module(b"code"))
    folder = calls.write(tmp_path / "c")
    path = next(folder.glob("code_objects/*")) if name == "code_objects" else folder / name
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as file:
        file.write(struct.pack("<HQQQI2x", 1, 2, 0, 0, 3 << 30))
        file.truncate(4 << 30)

    finding = report("run", folder, **limit(resource.RLIMIT_AS, MEMORY_CAP))

    assert finding["suspects"][0]["kernel_name"] == "k"
    (said,) = notes_of(finding)[note]
    assert note is Note.TORN or "larger than the limit" in said["reason"]


def test_too_many_processes_are_refused(tmp_path):
    for pid in range(4097):
        (tmp_path / f"pid-{pid}").mkdir()

    assert "over 4,096 processes" in refusal("info", tmp_path)


def test_a_log_that_does_not_exist_is_an_error(tmp_path):
    assert "No such file" in refusal("analyze", "--log", tmp_path / "absent.log")


def test_a_playback_that_is_not_executable_is_an_error(archive, tmp_path):
    (tmp_path / "playback").touch()

    assert "not executable" in refusal(
        "run", archive, "--replay", "--playback", tmp_path / "playback"
    )


def test_an_output_in_a_missing_folder_is_an_error_after_the_verdict(tmp_path):
    result = triage("analyze", "-", "-o", tmp_path / "no/out", input=fault().encode(), status=1)

    assert result.stdout.startswith("MAF")
    assert "Cannot write" in result.stderr


def test_a_long_log_is_read_on_a_host_that_starts_no_thread(tmp_path):
    (tmp_path / "log").write_text("step 7\n" * 1000 + fault() + "\nstep 8" * 500_000)
    no_room_for_a_stack = (program("prlimit"), f"--as={MEMORY_CAP}", f"--stack={MEMORY_CAP}")

    finding = report("analyze", tmp_path / "log", prefix=no_room_for_a_stack)

    assert finding["evidence"][0]["line"] == 1001
