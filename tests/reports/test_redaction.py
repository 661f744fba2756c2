"""`--redact`: what it recognises, and that it reaches all that a command writes."""

import json
import sys
import time

import pytest
from msgspec.structs import replace

from tests.support import jobs, logs, waves
from tests.support.ci_logs import write_logs
from tests.support.commands import report, triage
from tests.support.logs import bracket, fault
from triage.model.execution import ExecutionResult, ExecutionRow
from triage.model.finding import FailureOrigin, Follower, RankReport
from triage.model.observations import Evidence, Frame
from triage.model.waves import Instruction
from triage.reports.json import render_json
from triage.reports.redaction import Redactor

BAR = "/data/patients/scan7.nii:  41%|████▏     | 12/29 [00:05<00:07,  2.25it/s, file=scan7]"
CANCELLED = "slurmstepd: error: *** STEP 81.0 ON mi300-a7 CANCELLED AT 9 DUE TO TIME LIMIT ***"


def redacted(value):
    return Redactor().redact(value)


@pytest.mark.parametrize(
    "home",
    [
        *("/users/{}", "/home/users/{}", "/home1/{}", "/home1/04213/{}", "/global/homes/l/{}"),
        *("/global/u2/l/{}", "/u/{}", "/Users/{}", "C:\\Users\\{}"),
    ],
)
@pytest.mark.parametrize("user", ["lena.k", "josé", "jose\u0301", "李雷", "jos\\xe9", "j\udce9r"])
def test_a_home_is_hidden_and_so_is_its_user_elsewhere(home, user):
    text = f"in {home.format(user)}/train.py, from /scratch/{user}/data and {home.format(user)}."

    assert redacted(text).replace("/global", "") == (
        "in <home>/train.py, from /scratch/<user>/data and <home>."
    )


def test_a_project_in_a_home_is_not_taken_for_its_user():
    assert (
        redacted("/home/user/pytorch/a.py, /home/j/pytorch")
        == "<home>/pytorch/a.py, <home>/pytorch"
    )


@pytest.mark.parametrize(
    "line",
    [
        "*** STEP 81.0 ON {} CANCELLED",
        "*** JOB 81_3 ON {} CANCELLED",
        "process rank 1 with PID 0 on node {} exited on signal 6",
        "[{}:31050] *** Process received signal ***",
        "[{}:31050] mca_base_component_repository_open",
        "[{}:31050:0:31050] Caught signal 11",
        "slurmstepd-{}: error: oom-kill",
        "[prterun-{}-4411@1,3]<stderr>: RuntimeError",
        "while trying to connect to ({}, 29500).",
        "{}:31:31 [0] NCCL WARN",
        "cannot reach the host: {}",
    ],
)
@pytest.mark.parametrize("host", ["mi300-a7", "n7.hpc.example", "knoten-ü7"])
def test_a_host_is_hidden_there_and_elsewhere(line, host):
    assert redacted([line.format(host), f"{host}.log"]) == [line.format("<host>"), "<host>.log"]


@pytest.mark.parametrize(
    "line",
    [
        *("[host: {}, GPU", "  host      : {}", "  Local host: {}", "a host={}"),
        *("on host: {}", "no route to host: {}", "cannot reach the host: {}", "lost from host: {}"),
    ],
)
def test_a_host_that_is_a_plain_word_is_hidden_where_a_field_gives_it(line):
    assert redacted(line.format("gandalf")) == line.format("<host>")


@pytest.mark.parametrize(
    "text",
    [
        "global_load_dword v1, v[10:11], s[14:15]",
        "[core.py:1100] [ProcessGroupNCCL.cpp:632] [pid:31050] [cuda:10] [12:30]",
        "8/8 bytes differ, first@16 (got 0xa5)",
        "fault on node 2, with HIP 6.3.42134.0",
        "/opt/rocm/homebrew/lib/libhsa.so in /usr/lib/gpu/u/x",
        "Give it a fresh local folder on each host: export MIOPEN_USER_DB_PATH=/tmp/a",
        "and a container's --ipc=host: export NCCL_P2P_DISABLE=1",
        "rocBLAS error: Could not initialize Tensile host: No devices found",
    ],
)
def test_what_only_looks_private_stays(text):
    assert redacted(text) == text


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        (BAR + fault(), f"...{fault()}"),
        (f"[rank3]: reading /data/patients/scan7 {fault()}", f"[rank3]: ...{fault()}"),
        (f"{BAR}Segmentation fault (core dumped)", "...Segmentation fault (core dumped)"),
        (f"{BAR * 3}ValueError: no such row", "...ValueError: no such row"),
        (f"9: (Worker pid=7) {fault()}",) * 2,
    ],
)
def test_evidence_is_cut_to_the_message(line, kept):
    finding = redacted(logs.report_of(line)).finding

    assert kept in [each.text for each in (*finding.evidence, finding.last_error) if each]
    assert "scan7" not in render_json(finding)


def test_every_part_of_a_finding_is_covered():
    path, line = "/users/lena/k.hip", Evidence("mi300-a7.log", 1, "lena was here")
    finding = replace(
        logs.report_of([waves.PRECISE, fault(), *jobs.all_wait()]).finding,
        origin=FailureOrigin(1, 2, "mi300-a7", 0, Frame(path, 3, "main")),
        followers=[Follower(0, 1, line)],
        ranks=RankReport({}, [], "rank 1 on mi300-a7 lags"),
        executed=[ExecutionRow("k", "k", 1, ExecutionResult.UNDECIDED, 1, 0, f"{path} is closed")],
        instruction=Instruction(0, "s_endpgm", path, 3, True, "k"),
    )

    text = render_json(redacted((finding,)))

    assert ("lena" in text, "mi300" in text) == (False, False)
    assert json.loads(text)[0]["instruction"]["file"] == "<home>/k.hip"


@pytest.mark.parametrize("piece", ["a", "/home", "/home/1", "[a", "1.", "a@", "host ", "00:", "é"])
def test_a_long_line_takes_little_time(piece):
    started = time.process_time()

    redacted(piece * 20_000)

    assert time.process_time() - started < 2


@pytest.fixture
def home(tmp_path):
    (tmp_path / "users/lena").mkdir(parents=True)
    return tmp_path / "users/lena"


def test_messages_and_the_kept_finding_are_redacted(home, archive):
    (home / "app.log").write_text(bracket("gather"))
    options = ("--no-replay", "--original-log", home / "app.log", "--workdir", home / "rack7")

    result = triage("run", archive, *options, "--redact")

    (kept,) = (home / "rack7").iterdir()
    assert "<home>/<host>/pid-" in result.stderr
    assert "lena" not in result.stdout + result.stderr + kept.read_text()


@pytest.mark.parametrize(
    ("words", "status"), [(["info"], 1), (["doctor", "--archive"], 1), (["run", "--symbols"], 2)]
)
def test_an_error_is_redacted(home, words, status):
    assert "<home>/absent" in triage(*words, home / "absent", "--redact", status=status).stderr


def test_what_a_traced_program_prints_is_redacted_even_in_pieces(home):
    code = (
        "import os, time\nfor piece in b'in /users/le', b'na/x\\n', b'lena':\n"
        "    os.write(1, piece); os.write(2, piece); time.sleep(0.1)"
    )
    (home / "app.py").write_text(code)

    result = triage("trace", "--redact", "--workdir", home, "--", sys.executable, home / "app.py")

    assert result.stdout.startswith("in <home>/x\n<user>\n")
    assert "lena" not in result.stdout + result.stderr


def test_no_file_of_a_batch_has_a_name_and_inputs_that_look_alike_stay_apart(home, tmp_path):
    no_gpu = "RuntimeError: No HIP GPUs are available on node mi300-a6"
    saved = write_logs(home / "in", **{"mi300-a6": no_gpu, "mi300-a7": CANCELLED})
    out = tmp_path / "out"
    report("batch", write_logs(home / "earlier", a=fault()), "-o", out)

    runs = [report("batch", saved, "-o", out, "--redact") for _ in range(2)]

    assert [found["reused"] for found in runs] == [0, 2]
    assert [each["has_new_workload_failure"] for each in runs[1]["results"]] == [False, True]
    written = "".join(f"{path.name}{path.read_text()}" for path in out.rglob("*.*"))
    assert [name for name in ("lena", "mi300") if name in written + json.dumps(runs)] == []
