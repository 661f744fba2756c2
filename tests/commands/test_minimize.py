import json
import signal

import pytest

import triage as api
from tests.support.builder import D2D, Builder
from tests.support.commands import refusal, report, snapshot_of, started, wait_until


def names_in(folder):
    (process,) = api.open_archive(folder)
    return [event.fields["kernel_name"] for event in process.iter_events(kernel="")]


def haystack(folder, count=600, shared_buffer=False):
    calls = Builder()
    calls.fat_binary()
    calls.set_device(0)
    everything = calls.malloc()
    calls.region(everything, 512)
    for number in range(count):
        buffer = everything if shared_buffer else calls.malloc()
        calls.query()
        calls.set_device(0)
        calls.upload(buffer, f"input {number}".encode())
        calls.chevron(f"k{number}", buffer)
        if number % 50 == 0:
            calls.read_back(buffer, f"output {number}".encode())
    return calls.write(folder)


@pytest.mark.parametrize(("needs", "shared_buffer"), [(["k137"], False), (["k3", "k421"], True)])
def test_the_needed_launches_among_600_are_found_in_45_replays(
    tmp_path, playback, needs, shared_buffer
):
    source = haystack(tmp_path / "big", shared_buffer=shared_buffer)
    stand_in, before = playback(action="fault", kernel="k580", needs=needs), snapshot_of(source)

    found = report("minimize", source, "-o", tmp_path / "small", *stand_in.options)

    assert names_in(tmp_path / "small") == [*needs, "k580"]
    assert (found["launches_before"], found["launches_after"], found["verified"]) == (
        600,
        len(needs) + 1,
        True,
    )
    assert found["replays"] == len(stand_in.replays) <= 45
    assert snapshot_of(source) == before
    assert report("run", tmp_path / "small", *stand_in.options)["signature"] == found["signature"]


def test_the_result_keeps_what_is_needed_and_nothing_else(tmp_path, playback):
    source, small = haystack(tmp_path / "big", 60), tmp_path / "small"

    report("minimize", source, "-o", small, *playback(action="fault", kernel="k40").options)

    (process,) = api.open_archive(small)
    assert [(event.seq, event.api.removeprefix("__")) for event in process.iter_events()] == list(
        enumerate(
            [
                *("hipRegisterFatBinary", "hipSetDevice", "hipMalloc", "hipMemcpy"),
                *("hipPushCallConfiguration", "hipPopCallConfiguration", "hipModuleLaunchKernel"),
            ]
        )
    )
    assert {path.read_bytes() for path in small.glob("blobs/*/*")} == {b"placeholder", b"input 40"}
    assert all(path.stat().st_nlink == 1 for path in small.glob("blobs/*/*"))
    assert (process.format_version, process.get_info().gcn_arch) == (8, "gfx942:sramecc+:xnack-")
    assert (small / "regions/pytorch.hrrr").read_bytes() == (
        source / "regions/pytorch.hrrr"
    ).read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["big", "playback", "small"]


def test_a_graph_is_shrunk_and_its_capture_stays_whole(tmp_path, playback):
    calls = Builder()
    stream, source, staged = calls.stream(0x50), calls.malloc(), calls.malloc()
    calls.upload(staged, b"feeds the graph")
    calls.copy(source, staged, 8, D2D)
    calls.begin_capture(stream)
    for name in ("a", "culprit", "b"):
        calls.launch(name, source, stream=stream)
    graph = calls.end_capture(stream)
    for _ in range(3):
        calls.graph_launch(graph, stream)
    calls.launch("innocent")

    found = report(
        "minimize",
        calls.write(tmp_path / "big"),
        "-o",
        tmp_path / "small",
        *playback(action="named_fault", kernel="culprit").options,
    )

    counts = api.open_archive(tmp_path / "small")[0].get_info().api_counts
    assert (names_in(tmp_path / "small"), found["verified"]) == (["culprit"], True)
    assert [
        counts[f"hip{name}"]
        for name in ("GraphLaunch", "StreamBeginCapture", "StreamEndCapture", "Memcpy")
    ] == [1, 1, 1, 2]


def test_a_mismatch_keeps_every_launch_that_feeds_its_buffer(tmp_path, playback):
    calls = Builder()
    first, result = calls.malloc(), calls.malloc()
    calls.launch("feeds", first)
    calls.launch("unrelated", calls.malloc())
    calls.launch("writes", first, result)
    calls.read_back(result, b"x")

    report(
        "minimize",
        calls.write(tmp_path / "big"),
        "-o",
        tmp_path / "small",
        *playback(action="mismatch", kernel="writes").options,
    )

    assert names_in(tmp_path / "small") == ["feeds", "writes"]


def test_a_flaky_failure_is_minimized_with_repeats(tmp_path, playback):
    options = playback(action="fault", kernel="k15", needs=["k2"], every=2).options

    found = report(
        "minimize",
        haystack(tmp_path / "big", 20),
        "-o",
        tmp_path / "small",
        *options,
        "--repeat",
        2,
    )

    assert (names_in(tmp_path / "small"), found["verified"]) == (["k2", "k15"], True)


@pytest.mark.parametrize(
    ("behaviour", "reason"), [({}, "replay_pass"), ({"memory": 1}, "replay_oom")]
)
def test_an_archive_that_does_not_fail_is_refused(archive, tmp_path, playback, behaviour, reason):
    assert reason in refusal(
        "minimize", archive, "-o", tmp_path / "small", *playback(**behaviour).options
    )
    assert not (tmp_path / "small").exists()


def test_a_used_output_and_one_inside_the_source_are_refused(archive, tmp_path):
    assert "in use" in refusal("minimize", archive, "-o", tmp_path)
    assert "inside the archive" in refusal("minimize", archive, "-o", archive / "small")


def test_the_budget_stops_the_search_with_the_best_so_far(tmp_path, playback):
    """The whole search takes over 15 replays, and the first fits even on a busy host."""
    options = playback(action="fault", kernel="k50", needs=["k7", "k31"], load_seconds=1.5).options
    source = haystack(tmp_path / "big", 60, shared_buffer=True)

    found = report("minimize", source, "-o", tmp_path / "small", *options, "--budget", 16)

    assert found["stopped_early"] == "the budget ran out"
    assert {"k7", "k31", "k50"} < set(names_in(tmp_path / "small"))


def test_an_interrupt_keeps_the_best_archive_so_far(tmp_path, playback):
    stand_in = playback(action="fault", kernel="k500", needs=["k7"], load_seconds=0.5)
    arguments = (
        "minimize",
        haystack(tmp_path / "big"),
        "-o",
        tmp_path / "small",
        *stand_in.options,
    )
    with started(*arguments, "--format", "json") as process:
        wait_until(lambda: len(stand_in.replays) >= 3)

        process.send_signal(signal.SIGINT)
        found = json.loads(process.communicate(timeout=60)[0])

    assert (found["verified"], found["stopped_early"]) == (False, "it was interrupted")
    assert found["launches_after"] < 600
    assert report("run", tmp_path / "small", *stand_in.options)["signature"] == found["signature"]


def test_the_working_directory_can_be_the_output(archive, tmp_path, playback):
    (tmp_path / "here").mkdir()
    before = (tmp_path / "here").stat().st_ino

    report(
        "minimize",
        archive,
        "-o",
        ".",
        *playback(action="fault", kernel="gather").options,
        cwd=tmp_path / "here",
    )

    assert (names_in(tmp_path / "here"), (tmp_path / "here").stat().st_ino) == (["gather"], before)
