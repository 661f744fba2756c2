"""No output replaces an input, named or found, and no two runs share a folder."""

import os
import shutil

import pytest

from tests.support.builder import Builder
from tests.support.commands import (
    path_with,
    refusal,
    snapshot_of,
    started,
    triage,
    wait_until,
    write_program,
)
from tests.support.logs import fault


@pytest.fixture
def refuses(archive, tmp_path):
    """Give the error of a command, after checking that it changed no file."""
    (tmp_path / "capture.hrr.log").write_text(fault())
    (tmp_path / "a.log").write_text(fault())

    def run(command, **options):
        before = snapshot_of(tmp_path)
        message = refusal(*command.split(), cwd=tmp_path, **options)
        assert snapshot_of(tmp_path) == before
        return message

    return run


@pytest.mark.parametrize(
    "command",
    [
        "run capture.hrr",
        "run capture.hrr/pid-310/events.bin --original-log a.log",
        "analyze --archive capture.hrr",
        "info capture.hrr/pid-310",
        "events capture.hrr",
        "explain capture.hrr 0x10",
        "diff capture.hrr capture.hrr",
        "timeline capture.hrr",
        "doctor --archive capture.hrr",
    ],
)
def test_the_log_beside_a_capture_is_kept(refuses, command):
    assert "keeps its log" in refuses(f"{command} -o capture.hrr.log")


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_the_log_beside_a_capture_is_kept_under_another_name(refuses, tmp_path, link):
    link(tmp_path / "capture.hrr.log", tmp_path / "other")

    assert "another path" in refuses("run capture.hrr -o other")


def test_the_file_on_standard_input_is_kept(refuses, tmp_path):
    with open(tmp_path / "a.log") as log:
        assert "one of the inputs" in refuses("analyze - -o a.log", stdin=log)


@pytest.mark.parametrize("command", ["run capture.hrr", "doctor"])
def test_a_playback_is_kept_whether_named_or_found(refuses, playback, command):
    path = playback().path

    assert "one of the inputs" in refuses(f"{command} --playback playback -o {path}")
    assert "one of the inputs" in refuses(f"{command} -o {path}", env={"HRR_PLAYBACK": path})


def test_a_traced_program_is_kept_when_it_is_found_on_the_path(refuses, tmp_path):
    write_program(tmp_path / "bin/app", "true")
    env = {"PATH": path_with(tmp_path / "bin")}

    assert "one of the inputs" in refuses("trace -o bin/app -- app", env=env)


def test_a_traced_program_may_take_a_pack_that_we_cannot_read(tmp_path):
    (tmp_path / "data.7z").write_bytes(b"7z\xbc\xaf\x27\x1c")

    triage("trace", "-o", "report.txt", "--", "true", "data.7z", cwd=tmp_path)

    assert (tmp_path / "report.txt").exists()


def test_what_doctor_finds_is_kept(refuses, tmp_path):
    write_program(tmp_path / "bin/app", "true")
    shutil.copy(shutil.which("true"), tmp_path / "libamdhip64.so")
    found = {"env": {"PATH": path_with(tmp_path / "bin")}}

    assert "one of the inputs" in refuses("doctor --program app -o bin/app", **found)
    assert "a library" in refuses("doctor -o libamdhip64.so")


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize(
    "command",
    [
        "analyze a.log -o {}/events.bin",
        "info capture.hrr -o {}/blobs/new",
        "run capture.hrr --workdir {}/work",
        "batch a.log -o {}",
        "batch a.log -o out --workdir {}/work",
        "skill install {}",
    ],
)
def test_nothing_is_written_in_another_captures_process(refuses, tmp_path, command, flat):
    other = Builder().write(tmp_path / "other", flat=flat).relative_to(tmp_path)

    assert "inside the archive" in refuses(command.format(other))


@pytest.mark.parametrize(
    "place", ["other/new", "other/pid-310/new", "other/a/b", "x.hrr/notes/new"]
)
@pytest.mark.parametrize("command", ["capture -o {} -- true", "minimize capture.hrr -o {}"])
def test_no_archive_is_made_inside_another(refuses, tmp_path, command, place):
    Builder().write(tmp_path / "other")
    Builder().write(tmp_path / "x.hrr")
    (tmp_path / "x.hrr/notes").mkdir()

    assert "inside the archive" in refuses(command.format(place))


def test_what_only_resembles_an_archive_may_be_written_in(tmp_path):
    Builder().write(tmp_path)
    (tmp_path / "work").mkdir()
    (tmp_path / "work/events.bin").write_text("another program's")

    triage("analyze", "-", "-o", "-", input=b"", cwd=tmp_path / "pid-310")
    triage("analyze", "-", "-o", tmp_path / "work/report", input=b"")
    triage("capture", "-o", tmp_path / "work/new", "--", "sh", "-c", "exit 3", status=3)


@pytest.mark.parametrize("command", ["batch out/junit.xml", "batch a.log --known out/junit.xml"])
def test_a_batch_keeps_an_input_that_has_a_reports_name(refuses, tmp_path, command):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/junit.xml").write_text("issues:\n")

    assert "one of the inputs" in refuses(f"{command} -o out")


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("index.html", "a.log"),
        ("batch.json", "capture.hrr.log"),
        ("junit.xml", "capture.hrr/pid-310/events.bin"),
        ("findings", "capture.hrr"),
    ],
)
def test_a_batch_follows_no_link_to_an_input(refuses, tmp_path, name, target):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).symlink_to(tmp_path / target)

    assert "Give -o" in refuses("batch . -o out")


def test_a_folder_is_one_minimizes_until_that_is_killed(archive, playback, tmp_path):
    command = ("minimize", archive, "-o", tmp_path / "small")
    hanging = playback("hanging", action="hang", kernel="gather")
    options = playback(action="fault", kernel="gather").options

    with started(*command, *hanging.options):
        wait_until(lambda: hanging.is_hanging)
        assert "another run" in refusal(*command, *options)
        assert "another run" in refusal("capture", "-o", tmp_path / "small", "--", "true")

    triage(*command, *options)
    assert list(tmp_path.glob(".*.lock")) == []


def test_a_folder_is_one_captures_before_anything_is_recorded(tmp_path):
    ready, done = tmp_path / "ready", tmp_path / "done"
    app = write_program(tmp_path / "app", f"touch {ready}; until [ -e {done} ]; do sleep 0.1; done")

    with started("capture", "-o", tmp_path / "new", "--", app) as first:
        try:
            wait_until(ready.exists)
            assert "another run" in refusal("capture", "-o", tmp_path / "new", "--", "true")
        finally:
            done.touch()
        first.wait()

    assert not (tmp_path / "new.log.1").exists()
