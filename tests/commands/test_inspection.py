"""`info`, `events`, `explain`, `diff` and `timeline`."""

import json
import subprocess
import sys

import pytest

from tests.support.builder import MIB, Builder, holding, scalar
from tests.support.commands import COMMAND, refusal, report, triage, validated

LONG = "_Z" + "n" * 700


@pytest.fixture
def busy(tmp_path):
    calls = Builder()
    buffer = calls.malloc(MIB, at=0x7F00_0000_0000)
    calls.launch(LONG, buffer, stream=calls.stream(0x50))
    calls.thread = 99
    calls.launch("_ZN2ns6gatherEv")
    calls.free(buffer)
    calls.launch(LONG, buffer + 8)
    calls.malloc(2 * MIB, at=buffer)
    return calls.write(tmp_path / "busy.hrr")


def seqs(*arguments):
    lines = triage("events", *arguments, "--format", "json").stdout.splitlines()
    return [validated("events", json.loads(line))["seq"] for line in lines]


def test_info_gives_whole_names_and_counts(busy):
    (process,) = report("info", busy.parent)["processes"]

    assert process["kernels"][0] == {"name": LONG, "launches": 2}
    assert process["api_counts"]["hipModuleLaunchKernel"] == process["launches"] == 3
    assert LONG in triage("info", busy).stdout


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], [0, 1, 2, 3, 4, 5, 6]),
        (["--api", "hipFree", "--api", "hipMall*"], [0, 4, 6]),
        (["--kernel", "ns::gather"], [3]),
        (["--stream", "0x50"], [1, 2]),
        (["--stream", "0"], [3, 5]),
        (["--thread", 310], [0, 1, 2]),
        (["--seq", "2:4"], [2, 3, 4]),
        (["--seq", "5:"], [5, 6]),
        (["--seq", "3"], [3]),
        (["--tail", 2], [5, 6]),
        (["--kernel", "nnn", "--tail", 1], [5]),
    ],
)
def test_events_filters(busy, options, expected):
    assert seqs(busy, *options) == expected


def test_a_misspelt_api_gets_a_suggestion(busy):
    assert "hipMalloc" in refusal("events", busy, "--api", "hipMaloc")


def test_events_stops_quietly_when_its_reader_does(tmp_path):
    calls = Builder()
    for _ in range(50_000):
        calls.query()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*COMMAND, "events", calls.write(tmp_path), "--queries"], **pipes
    ) as process:
        assert b"hipGetDevice" in process.stdout.readline()

        process.stdout.close()

        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("command", ["info", "events"])
def test_reading_imports_nothing_that_only_posix_has(busy, command):
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['fcntl', 'resource', 'pwd', "
        "'grp', 'termios', 'pty'])); "
        "from triage.cli.main import main; main()"
    )

    result = subprocess.run(
        [sys.executable, "-c", code, command, busy], capture_output=True, text=True
    )

    assert (result.returncode, "hipMalloc" in result.stdout) == (0, True), result.stderr


@pytest.mark.parametrize(
    ("at", "relation", "alloc_seq"),
    [([], "inside", 6), (["--at", 3], "inside", 0), (["--at", 4], "freed", 0)],
)
def test_explain_looks_at_one_moment_and_tells_the_whole_history(busy, at, relation, alloc_seq):
    found = report("explain", busy, "0x7f0000000010", *at)

    assert (found["relation"], found["allocation"]["alloc_seq"]) == (relation, alloc_seq)
    assert [(entry["seq"], entry["action"]) for entry in found["history"]] == [
        (0, "allocate"),
        (2, "launch"),
        (4, "free"),
        (5, "launch"),
        (6, "allocate"),
    ]


def test_explain_refuses_what_is_no_address_or_no_event(busy):
    assert "hexadecimal" in triage("explain", busy, "nope", status=2).stderr
    assert "last event is 6" in refusal("explain", busy, "0x1000", "--at", 7)


def program(
    folder, base=0x7F00_0000_0000, version=8, size=MIB, factor=3, result=b"right", extra=()
):
    calls = Builder(version, pid=base >> 32)
    calls.time += base
    calls.fat_binary(str(base).encode())
    stream = calls.stream(base >> 20)
    calls.set_device(version % 2)
    buffer, other = calls.malloc(size, at=base), calls.malloc(at=base + 64 * MIB)
    for _ in range(version):
        calls.query()
    calls.launch("producer", buffer, scalar(factor), scalar(base, 8), holding(other), stream=stream)
    calls.launch("bystander", other)
    calls.read_back(buffer, result)
    for name in extra:
        calls.launch(name)
    return calls.write(folder, "clean")


def test_addresses_handles_pids_times_and_queries_are_no_difference(tmp_path):
    found = report(
        "diff", program(tmp_path / "a"), program(tmp_path / "b", 0x7E00_0000_0000, version=11)
    )

    assert (found["identical"], found["first_difference"]) == (True, None)


@pytest.mark.parametrize(
    ("change", "kind", "seq_a", "seq_b"),
    [
        ({"size": 2 * MIB}, "call", 3, 3),
        ({"factor": 4, "version": 9}, "call", 13, 14),
        ({"result": b"wrong"}, "data", 15, 15),
        ({"extra": ["more"]}, "length", None, 16),
    ],
)
def test_diff_finds_the_first_difference(tmp_path, change, kind, seq_a, seq_b):
    a, b = program(tmp_path / "a"), program(tmp_path / "b", **change)

    difference = report("diff", a, b)["first_difference"]

    assert (difference["kind"], difference["seq_a"], difference["seq_b"]) == (kind, seq_a, seq_b)
    assert [row["kernel_name"] for row in difference["launches_b"]] == ["producer"] * (
        kind == "data"
    )
    assert f"({kind})" in triage("diff", a, b).stdout


def test_the_same_bytes_under_another_hash_are_no_difference(tmp_path):
    b = program(tmp_path / "b", result=b"other")
    next(path for path in b.glob("blobs/*/*") if path.read_bytes() == b"other").write_bytes(
        b"right"
    )

    assert report("diff", program(tmp_path / "a"), b)["identical"]


def test_the_timeline_has_threads_streams_memory_and_problems_and_no_invented_spans(busy, tmp_path):
    summary = report("timeline", busy, "-o", tmp_path / "trace.json")

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert tracks == {
        "thread 310",
        "thread 99",
        "stream 0x50, GPU 0",
        "stream null, GPU 0",
        "error",
    }
    assert {event["ph"] for event in events} == {"M", "I", "C"}
    assert [event["args"]["bytes"] for event in events if event["ph"] == "C"] == [MIB, 0, 2 * MIB]
    assert [event["ts"] for event in events if event["name"] == "use_after_free"] == [10**9 + 6]
    assert (summary["calls"], summary["launches"], summary["problems"]) == (7, 3, 1)


def test_a_timeline_range_starts_from_the_memory_that_was_live(busy, tmp_path):
    triage("timeline", busy, "-o", tmp_path / "trace.json", "--seq", "2:3")

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {event["args"]["seq"] for event in events if event["ph"] == "I"} == {2, 3}
    assert [event["args"]["bytes"] for event in events if event["ph"] == "C"] == [MIB]


@pytest.mark.parametrize(("size", "identical"), [(16, False), (200, True)])
def test_small_structs_are_compared_and_big_ones_with_their_unused_slots_are_not(
    tmp_path, size, identical
):
    for value in (1, 2):
        calls = Builder()
        calls.launch("k", scalar(value << 100, size))
        calls.write(tmp_path / str(value))

    assert report("diff", tmp_path / "1", tmp_path / "2")["identical"] is identical


@pytest.mark.parametrize("command", ["run", "analyze", "trace"])
def test_each_command_that_gives_a_finding_names_its_schema(command):
    assert triage("schema", command).stdout == triage("schema", "finding").stdout
