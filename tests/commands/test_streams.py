"""Closed streams, readers that leave, and signals at awkward moments."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.commands import COMMAND, triage
from tests.support.logs import fault

AT_AN_IMPORT = """
class Finder:
    def find_spec(self, name, *_):
        if name == "typer":
            signal.raise_signal({})
sys.meta_path.insert(0, Finder())
"""
WHILE_WRITING = """
from triage.reports.perfetto import PerfettoWriter
close = PerfettoWriter.close
PerfettoWriter.close = lambda self: (signal.raise_signal({}), close(self))
"""
INTERRUPTED = (130, "hrr-triage: Interrupted.\n")


def redirected(redirection, *arguments):
    script = ["bash", "-o", "pipefail", "-c", f'"$@" {redirection}', "-", *COMMAND, *arguments]
    return subprocess.run(script, capture_output=True, text=True, timeout=120)


def signalled(moment, number, *arguments, handler=signal.SIG_DFL):
    code = f"import signal, sys\n{moment.format(number)}\nfrom triage.cli.main import main\nmain()"
    result = subprocess.run(
        [sys.executable, "-c", code, *arguments],
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(number, handler),
    )
    return result.returncode, result.stderr


@pytest.mark.parametrize("redirection", ["<&- >&- 2>&-", "2>/dev/full", "2>&1 | true"])
def test_the_file_and_the_status_do_not_depend_on_the_streams(tmp_path, redirection):
    log, out = tmp_path / "log", tmp_path / "out"
    log.write_text(fault())

    result = redirected(redirection, "analyze", log, "-o", out, "--exit-code")

    assert (result.returncode, out.read_text()[:3]) == (10, "MAF")


@pytest.mark.parametrize("words", ["--help", "run -h", "skill -h", "skill install -h", "--version"])
def test_help_that_no_one_reads_is_no_error(words):
    reader, writer = os.pipe()
    os.close(reader)

    with open(writer, "wb") as pipe:
        result = subprocess.run([*COMMAND, *words.split()], stdout=pipe, stderr=subprocess.PIPE)

    assert (result.returncode, result.stderr) == (0, b"")


def test_wrong_usage_keeps_its_status_when_it_cannot_be_said():
    assert redirected("2>/dev/full", "run", "--no-such-flag").returncode == 2


def test_a_traced_program_runs_to_its_end_when_the_reader_leaves():
    program = ("sh", "-c", f"seq 50000; echo '{fault()}'; exit 1")

    result = redirected("| head -1", "trace", "--exit-code", "--", *program)

    assert (result.returncode, result.stdout) == (10, "1\n")


def test_a_traced_program_can_read_a_standard_input_that_was_closed():
    assert redirected("<&-", "trace", "--", "sh", "-c", "cat && echo read").stdout[:5] == "read\n"


def test_an_output_that_is_a_pipe_with_no_reader_does_not_cost_the_status():
    reader, writer = os.pipe()
    os.close(reader)
    words = ("analyze", "-", "--exit-code", "-o", f"/dev/fd/{writer}")

    triage(*words, input=fault().encode(), pass_fds=[writer], status=10)
    os.close(writer)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_the_imports_is_one_message(number):
    assert signalled(AT_AN_IMPORT, number, "--version") == INTERRUPTED


def test_a_hang_up_leaves_no_part_of_a_timeline_and_is_ignored_under_nohup(archive, tmp_path):
    (tmp_path / "out").mkdir()
    given = (WHILE_WRITING, signal.SIGHUP, "timeline", archive, "-o", tmp_path / "out/trace.json")

    assert signalled(*given) == INTERRUPTED
    assert os.listdir(tmp_path / "out") == []
    assert signalled(*given, handler=signal.SIG_IGN) == (0, "")
