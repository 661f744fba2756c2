import re
import signal
import subprocess
import sys

import pytest

from tests.support.builder import Builder
from tests.support.commands import (
    lacking,
    program,
    refusal,
    report,
    started,
    triage,
    wait_until,
    write_program,
)
from tests.support.libraries import application, rocm
from tests.support.logs import fault, ids_of
from triage.wording.notes import Note


@pytest.fixture
def recording(archive, tmp_path):
    """A program that leaves an archive where a capturing runtime would."""
    return lambda body="": write_program(
        tmp_path / "app", f'cp -r {archive} "$HIP_HRR_CAPTURE_OUTPUT"\n{body}'
    )


def test_a_crash_is_recorded_and_run_finds_its_log(recording, tmp_path):
    app = recording(f"echo working; echo '{fault('0x7f2b00400000')}' >&2; kill -ABRT $$")

    result = triage("capture", "-o", tmp_path / "new.hrr", "--", app, status=134)

    assert result.stdout == "working\n"
    assert "Memory access fault" in result.stderr
    assert "in the clear" in " ".join(result.stderr.split())
    assert report("run", tmp_path / "new.hrr")["fault_location"]["relation"] == "past_end"


def test_json_has_stdout_to_itself_and_consent_is_never_given(recording, tmp_path):
    found = report("capture", "-o", tmp_path / "new.hrr", "--", recording("env"), "--format", "x")

    assert found["processes"] == [{"process": "pid-310", "events": 8, "complete": False}]
    assert "HIP_HRR_CAPTURE_OUTPUT=" in (tmp_path / "new.hrr.log").read_text()
    assert "CONSENT" not in (tmp_path / "new.hrr.log").read_text()


def test_nothing_recorded_is_a_failure_with_the_runtimes_reason(tmp_path):
    said = "[HRR capture] Capture disabled: read-only file system"

    found = report("capture", "-o", tmp_path / "new", "--", "echo", said, status=1)

    assert (found["recorded"], found["exit_status"]) == (False, 0)
    (said,) = ids_of(found["notes"][:1])[Note.CAPTURE_REPORTED]
    assert "read-only file system" in said["text"]


def test_a_runtime_that_cannot_capture_gets_a_warning_and_still_runs(tmp_path):
    folder = rocm(tmp_path / "rocm")
    app = application(tmp_path / "app", folder)

    result = triage(
        "capture", "-o", tmp_path / "new", "--", app, env={"LD_LIBRARY_PATH": folder}, status=1
    )

    assert "cannot capture" in result.stderr.splitlines()[0] + result.stderr.splitlines()[1]
    assert "[heap]" in result.stdout


def test_a_used_folder_is_refused_and_an_earlier_log_is_kept(recording, tmp_path):
    (tmp_path / "new.log").write_text("earlier")

    triage("capture", "-o", tmp_path / "new", "--", recording("echo later"))

    assert "in use" in refusal("capture", "-o", tmp_path / "new", "--", "true")
    assert [(tmp_path / name).read_text() for name in ("new.log.1", "new.log")] == [
        "earlier",
        "later\n",
    ]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_is_forwarded(recording, tmp_path, stop):
    app = recording(
        f"trap 'echo got it; exit 7' INT TERM HUP; touch {tmp_path}/ready; while :; do "
        "sleep 0.1; done"
    )
    with started("capture", "-o", tmp_path / "new", "--", app) as process:
        wait_until((tmp_path / "ready").exists)

        process.send_signal(stop)

        assert (process.communicate(timeout=60)[0], process.returncode) == ("got it\n", 7)


def test_under_nohup_a_hang_up_is_not_forwarded(tmp_path):
    # As torchrun does, it takes the signal although it was started with it ignored.
    code = (
        "import os, signal, time; signal.signal(signal.SIGHUP, signal.SIG_DFL); time.sleep(0.5); "
        "os.kill(os.getppid(), signal.SIGHUP); time.sleep(0.5); exit(7)"
    )
    words = ("capture", "-o", tmp_path / "new", "--", sys.executable, "-c", code)

    triage(*words, prefix=["nohup"], status=7)


def test_workers_that_outlive_their_launcher_are_waited_for(archive, tmp_path):
    worker = f'(sleep 1; cp -r {archive} "$HIP_HRR_CAPTURE_OUTPUT") >/dev/null 2>&1 &'

    assert report("capture", "-o", tmp_path / "new", "--", "sh", "-c", worker)["recorded"]


def test_a_program_that_does_not_exist_leaves_nothing(tmp_path):
    assert "not an executable" in refusal(
        "capture", "-o", tmp_path / "new", "--", "no-such-program"
    )
    assert list(tmp_path.iterdir()) == []


PRODUCER = "import os\ndef start():\n    os.write(1, b'started %d\\n' % os.getpid())\n"
FORKING = "import os; os.fork() and os.wait()"


def started_in(tmp_path, **env):
    """How many of a launcher and its forked worker start the producer, and all that they print."""
    command = sys.executable, "-c", FORKING
    output = triage("capture", "-o", tmp_path / "new", "--", *command, env=env, status=1).stdout
    return len(set(re.findall(r"started \d+", output))), output


@pytest.fixture
def producer(tmp_path):
    folder = tmp_path / "hrr/producers/pytorch"
    folder.mkdir(parents=True)
    (folder / "hrr_torch_regions.py").write_text(PRODUCER)
    return folder


def test_the_region_producer_starts_in_every_process_beside_the_users_own_hook(producer, tmp_path):
    (producer / "sitecustomize.py").write_text("import sys; sys.argv == ['-c'] and print('own')")

    count, output = started_in(tmp_path, PYTHONPATH=producer)

    assert (count, "own" in output) == (2, True)


def test_the_producer_is_found_in_the_source_of_playbacks_build(producer, tmp_path):
    (tmp_path / "CMakeCache.txt").write_text(f"CMAKE_HOME_DIRECTORY:INTERNAL={tmp_path}/hrr\n")

    assert started_in(tmp_path, HRR_BUILD=tmp_path)[0] == 2


def test_the_producer_can_be_turned_off(producer, tmp_path):
    assert started_in(tmp_path, PYTHONPATH=producer, HRR_REGIONS_AUTOSTART=0)[0] == 0


def test_python_with_no_producer_runs_as_ever(tmp_path):
    assert started_in(tmp_path) == (0, "")
    assert (tmp_path / "new.log").read_text() == ""


@pytest.mark.parametrize("has_regions", [False, True])
def test_pytorch_with_no_region_stream_is_told_how_to_get_one(tmp_path, has_regions):
    calls = Builder()
    calls.launch("_ZN2at6native18elementwise_kernelEi", calls.malloc())
    calls.regions = [bytes(32)] * has_regions
    copy = f'cp -r {calls.write(tmp_path / "made")} "$HIP_HRR_CAPTURE_OUTPUT"'

    notes = report("capture", "-o", tmp_path / "new", "--", "sh", "-c", copy)["notes"]

    assert any("hrr_torch_regions.py" in note for note in notes) is not has_regions


@pytest.mark.parametrize(
    ("mount", "words"),
    [
        ("overlay -o lowerdir=low,upperdir=up,workdir=work", "writable layer"),
        ("tmpfs", "in memory"),
        ("overlay -o lowerdir=low,upperdir=up,workdir=work none m && mount -t ramfs", None),
    ],
)
def test_output_that_will_not_last_gets_a_warning_first(tmp_path, mount, words):
    script = f"mount -t tmpfs none . && cd $PWD && mkdir low up work m && mount -t {mount} none m"
    prefix = "unshare", "-Urm", "sh", "-c", f'{script} && exec "$@"', "sh"
    if subprocess.run([program("env"), *prefix, "true"], cwd=tmp_path).returncode:
        lacking("an overlay in a mount namespace")
    command = "sh", "-c", "echo running >&2"

    result = triage("capture", "-o", "m/new", "--", *command, prefix=prefix, cwd=tmp_path, status=1)

    before = result.stderr.partition("running")[0]
    assert (words in before) if words else "The output is" not in before
