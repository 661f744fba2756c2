"""`trace` on C and Python programs, with the real runtime."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import ROOT, is_gone, report, triage, validated
from tests.support.logs import notes_of, suspects_of
from tests.support.null_host import RUNTIME
from triage.wording.notes import Note

CODE, PROGRAMS = ROOT / "fixtures/kernels-gfx942.hsaco", Path(__file__).with_name("programs")
GATHER, TRAIN = "_Z6gatherPfPKiPKfi", PROGRAMS / "train.py"
PYTHON = sys.executable, TRAIN, CODE
_OF_THE_COMMAND_ALONE = ("next_steps", "trials")


@pytest.fixture
def trace(host):
    """Gives the finding and the program's output, once `analyze` has given the same on the log."""
    host.variables["LD_LIBRARY_PATH"] = RUNTIME / "lib"

    def run(*words, options=(), status=0):
        result = host.triage("trace", "--format", "json", *options, "--", *words, status=status)
        finding = validated("finding", json.loads(result.stdout))
        again = report(*shlex.split(finding["reproduce_command"])[1:])
        same = [key for key in finding if key not in _OF_THE_COMMAND_ALONE]
        assert [key for key in same if finding[key] != again[key]] == []
        assert " us: " not in result.stderr.replace(":0:rocdevice", "\0").partition("\0")[0]
        return finding, result.stderr

    return run


def overrun(host, **others):
    host.inject("fault", "gather", address="arg2+0x400010", **others)


def assert_past_the_table(finding, output, pid=r"\S*"):
    location = finding["fault_location"]
    table = re.findall(rf"{pid} ?table at (\w+)", output)[-1]
    assert (location["relation"], location["allocation"]["base"]) == ("past_end", table)
    assert [(each["kernel_name"], each["index"]) for each in location["arguments"]] == [(GATHER, 2)]


def line_of(comment):
    lines = TRAIN.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))


@pytest.mark.parametrize("mode", ["plain", "graph"])
def test_a_fault_gives_the_buffer_and_the_argument_and_no_name(host, trace, lookup, mode):
    overrun(host, nth=2)

    finding, output = trace(*lookup, mode, 3, options=["--exit-code"], status=10)

    assert (finding["kernel_name"], suspects_of(finding)[0]) == (None, GATHER)
    assert_past_the_table(finding, output)
    assert f"--serialize -- {lookup[0]} {CODE} {mode} 3" in finding["next_steps"][1]
    assert len(host.logged("inject")) == 1 and finding["trials"] == []


@pytest.mark.parametrize("mode", ["plain", "graph"])
def test_serializing_names_the_kernel(host, trace, lookup, mode):
    overrun(host, nth=2)

    finding, output = trace(*lookup, mode, 3, options=["--serialize"])

    assert (finding["kernel_name"], finding["attribution"]) == (GATHER, "synchronized")
    assert_past_the_table(finding, output)


def test_a_healthy_run_ended_normally_and_lists_its_problems(trace, lookup):
    finding, output = trace(*lookup, "freed", 2, options=["--exit-code"])

    assert (
        finding["summary"] == "The command ended normally, but its calls show 1 possible problem."
    )
    assert [problem["kind"] for problem in finding["problems"]] == ["use_after_free"]
    assert "done\n" in output


def test_an_idle_program_with_work_in_flight_is_no_hang(trace, lookup):
    finding, _ = trace(*lookup, "idle", 1, options=["--stall-timeout", 1])

    assert finding["outcome"] == "PASS"


@pytest.mark.parametrize(
    ("options", "kernel", "api", "place"),
    [
        (["--stall-timeout", 1], None, "hipDeviceSynchronize", "the wait"),
        (["--stall-timeout", 1, "--serialize"], GATHER, "hipModuleLaunchKernel", "the launch"),
    ],
)
def test_a_wait_that_stays_open_is_a_hang(host, trace, options, kernel, api, place):
    host.inject("hang", "gather")

    finding, _ = trace(*PYTHON, options=options)

    assert (finding["outcome"], finding["kernel_name"], finding["failing_api"]) == (
        "HANG",
        kernel,
        api,
    )
    assert finding["origin"]["frame"]["line"] == line_of(place)
    assert len(finding["failures"]) == 1 and is_gone(finding["origin"]["pid"])


@pytest.mark.parametrize("fail", ["fault", "trap"])
@pytest.mark.parametrize(("options", "place"), [([], "the wait"), (["--serialize"], "the launch")])
def test_the_frame_is_the_users_own_line(host, trace, fail, options, place):
    host.inject(fail, "gather")

    finding, _ = trace(*PYTHON, options=options)

    frame = {"file": str(TRAIN), "line": line_of(place), "function": "step"}
    assert (finding["origin"]["frame"], finding["origin"]["gpu"]) == (frame, 0)


def test_the_worker_that_failed_is_found_among_busy_ones_and_none_is_left(host, trace):
    overrun(host, delay_ms=1500)

    finding, output = trace(*PYTHON, 3, options=["--serialize"])

    assert finding["kernel_name"] == GATHER
    assert_past_the_table(finding, output, pid=f"{finding['origin']['pid']}:")
    assert finding["origin"]["frame"]["line"] == line_of("the launch")
    workers = re.findall(r"(\d+): table", output)
    assert len(workers) == 3 and all(map(is_gone, workers))


@pytest.mark.parametrize(("mode", "steps"), [("plain", 3000), ("graph", 5000)])
def test_a_long_job_keeps_a_bounded_log_and_its_live_allocations(host, trace, lookup, mode, steps):
    overrun(host, nth=steps)

    finding, output = trace(*lookup, mode, steps, options=["--max-log", 1])

    assert Path(finding["sources"][0]).stat().st_size < 1 << 20
    assert Note.TRACE_SHORTENED in notes_of(finding)
    assert_past_the_table(finding, output)
    assert finding["fault_location"]["allocation"]["api"] == "hipMalloc"
    assert len(finding["suspects"]) <= 3


def test_the_advised_commands_work_on_the_kept_log(host, trace, lookup):
    overrun(host)
    finding, _ = trace(*lookup, "plain", 1)

    explain, events = (
        shlex.split(s.partition("hrr-triage ")[2]) for s in finding["next_steps"][2:4]
    )

    history = report(*explain)["history"]
    assert [entry["api"] for entry in history] == ["hipMalloc", "hipModuleLaunchKernel"]
    assert f"hipModuleLaunchKernel  {GATHER}" in triage(*events).stdout


def test_the_runtimes_own_log_files_are_read_with_stderr(host, lookup, tmp_path):
    overrun(host)
    host.variables |= {"LD_LIBRARY_PATH": RUNTIME / "lib", "AMD_LOG_LEVEL": 3}
    host.variables |= {"AMD_LOG_LEVEL_FILE": tmp_path / "trace"}
    words = [*host.prefix, *lookup, "plain", "1"]
    ended = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path)
    (tmp_path / "stderr").write_text(ended.stderr)

    finding = report("analyze", tmp_path / "stderr", *tmp_path.glob("trace_*"))

    assert_past_the_table(finding, ended.stdout)


@pytest.mark.parametrize("serialize", [(), ("--serialize",)])
def test_the_rank_that_left_out_a_collective_is_found_in_the_trace(trace, tmp_path, serialize):
    # No RCCL runs here, so a kernel is given a name of RCCL's that is as long as its own.
    code, kernel = tmp_path / "renamed.hsaco", "ncclKernel_"
    code.write_bytes(CODE.read_bytes().replace(b"_Z5scalePff", kernel.encode()))

    program = sys.executable, PROGRAMS / "ranks.py", code, kernel
    finding, output = trace(*program, options=["--stall-timeout", 3, *serialize])

    odd = f"pid-{re.search(r'odd one: ([0-9]+)', output)[1]}"
    assert (finding["outcome"], finding["process"], finding["kernel_name"]) == ("HANG", odd, None)
    assert f"3 ranks launched 6 collectives, {odd} launched 5: {odd} skipped" in finding["summary"]
    assert "skipped collective 5, and in its place ran gather" in finding["summary"]
