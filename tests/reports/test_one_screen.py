"""What a reader, or an agent, gets first from a large job."""

import json

import pytest
from msgspec.structs import replace

from tests.support.builder import MIB, Builder, scalar
from tests.support.commands import ROOT, report, triage
from tests.support.jobs import GEMM, NORM, Rank, all_wait, skip, write_job
from tests.support.logs import bracket, fault, finding_of, report_of
from triage.reports import html, markdown
from triage.reports.brief import render_brief
from triage.reports.fact_rows import list_new_facts
from triage.reports.text.finding import render_finding, render_screen
from triage.reports.text.page import Terminal

SAMPLE = ROOT / "fixtures/gather.hrr", "--no-replay", "--original-log", ROOT / "fixtures/gather.log"
SEGMENT = Rank(0).segment
LOGS = {
    "a hang": all_wait(3),
    "a fault": [f"[rank5]: {fault(SEGMENT + 64 * MIB)}", *all_wait(5)],
    "a named fault": [bracket(GEMM * 9, SEGMENT + 64 * MIB)],
    "nothing": None,
}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return write_job(tmp_path_factory.mktemp("job"), {3: lambda rank: rank.run({220: skip})})


def values_in(document):
    inner = document.values() if isinstance(document, dict) else document
    return [
        each
        for value in inner
        for each in (value, *(values_in(value) if isinstance(value, dict | list) else ()))
    ]


@pytest.mark.parametrize("log", LOGS)
def test_eight_ranks_fit_a_screen_and_six_kilobytes(job, log):
    whole = report_of(archive=job, original=LOGS[log])

    screen, brief = render_screen(whole, Terminal()), render_brief(whole.finding)

    assert screen.count("\n") <= 45 < render_finding(whole, Terminal()).count("\n")
    assert whole.finding.summary in " ".join(screen.split()) and whole.steps[0].text[:40] in screen
    assert len(brief) <= 6000 and json.loads(brief)["summary"] == whole.finding.summary
    assert not any(value in (None, "", [], {}) for value in values_in(json.loads(brief)))


def test_a_screen_counts_what_it_leaves_out_and_says_the_place_once(job):
    screen = " ".join(
        render_screen(report_of(archive=job, original=LOGS["a fault"]), Terminal()).split()
    )

    assert (
        "Suspects (not a verdict), 3 of 88" in screen
        and screen.count("past the end of the 64") == 1
    )


def test_what_a_screen_leaves_out_does_not_depend_on_the_words_of_the_summary():
    whole = report_of(bracket("gather", SEGMENT), original=[bracket("scale", SEGMENT)])
    reworded = replace(whole.finding, summary="A fault in originally_sorted.")

    assert list_new_facts(replace(whole, finding=reworded)) == list_new_facts(whole)


def test_long_text_cannot_burst_a_brief_finding_or_cut_a_name():
    name = "_Z9" + "\u00e9" * 3000
    lines = [
        bracket(name, 0x7F00_0000_0000 + n * 4096, gpu=n) + " " + "\u4e16" * 300 for n in range(9)
    ]

    brief = render_brief(report_of(lines).finding)

    assert len(brief) <= 6000 and json.loads(brief).get("kernel_name", name) == name


def test_the_flags_choose_the_length_and_all_is_kept(tmp_path):
    short, whole = (triage("run", *SAMPLE, *flags) for flags in ((), ["--details"]))
    brief = json.loads(triage("run", *SAMPLE, "--format", "json", "--brief").stdout)

    assert "Kernel code" in whole.stdout and "Kernel code" not in short.stdout
    with open(short.stderr.rpartition("finding=")[2].strip()) as kept:
        assert kept.read() == whole.stdout
    assert brief["access"]["work_item"] == 3 and "kernel_code" not in brief
    assert "--format json" in triage("run", *SAMPLE, "--brief", status=2).stderr


def between_two_in_a_graph(folder):
    calls = Builder()
    below = calls.malloc(4 * MIB, at=1 << 44)
    above = calls.malloc(4 * MIB, at=below + 6 * MIB)
    calls.begin_capture(stream := calls.stream(0xA0))
    for name in (NORM, "attention"):
        calls.launch(name, below, above, stream=stream)
    seq = calls.graph_launch(calls.end_capture(stream), stream)
    return calls, seq, [fault(below + 4 * MIB + 1280 * 1024)]


def test_a_fault_between_two_buffers_gives_both_readings(tmp_path):
    calls, _, log = between_two_in_a_graph(tmp_path)

    finding = finding_of(archive=calls.write(tmp_path), original=log)
    place = finding["fault_location"]

    assert (place["relation"], place["neighbour"]["relation"]) == ("before_start", "past_end")
    assert (
        "1.2 MiB past the end" in place["description"]
        and "or past the end of" in finding["summary"]
    )


@pytest.mark.parametrize("is_alone", [True, False])
def test_a_fault_in_a_graph_says_so_and_how_to_see_inside(tmp_path, is_alone):
    calls, seq, log = between_two_in_a_graph(tmp_path)
    if not is_alone:
        calls.launch(GEMM, stream=0xA0)

    finding = finding_of(archive=calls.write(tmp_path), original=log)

    assert finding["graph"] == {"seq": seq, "kernels": 2, "is_certain": is_alone, "launches": 1}
    assert ("inside the graph" in finding["summary"]) == is_alone
    assert any(
        "inside the graph" in step and "AMD_SERIALIZE" in step for step in finding["next_steps"]
    )


def test_the_launch_after_a_graph_is_only_where_a_replay_noticed_it(tmp_path, playback):
    calls, _, _ = between_two_in_a_graph(tmp_path)
    calls.launch(GEMM, stream=0xA0)
    stand_in = playback(kernel="attention", action="fault", offset=4 * MIB)

    text = triage("run", calls.write(tmp_path / "c.hrr"), *stand_in.options, "--details").stdout

    assert "Noticed at" in text and "Failed at" not in text and "a graph of 2 kernels" in text


def test_a_far_overrun_is_of_the_tensor_in_use_and_not_the_nearest(tmp_path):
    calls = Builder()
    segment = calls.malloc(20 * MIB)
    calls.region(segment, 20 * MIB, segment=True)
    calls.region(used := segment + 17 * MIB, MIB - 100 * 1024)
    calls.region(segment + 19 * MIB, MIB)
    calls.launch("scale", used)

    place = finding_of(archive=calls.write(tmp_path), original=[fault(segment + 20 * MIB)])[
        "fault_location"
    ]

    assert (place["tensor"]["relation"], place["tensor"]["allocation"]["base"]) == (
        "past_end",
        hex(used),
    )


def test_explain_folds_repeats(job):
    folder = job / "pid-7005"

    text, history = (
        triage("explain", folder, hex(SEGMENT)).stdout,
        report("explain", folder, hex(SEGMENT)),
    )

    assert text.count("\n") <= 45 and "the last of " in text
    assert (
        sum(entry["count"] for entry in history["history"]) > 900
        and "history" not in history["omitted"]
    )


def test_events_hides_queries_in_text_unless_asked(tmp_path):
    calls = Builder()
    for device in (0, 0, 1):
        calls.set_device(device)
        calls.query()
        calls.chevron("scale")
    folder = calls.write(tmp_path)

    def apis(*options):
        return [line.split()[2] for line in triage("events", folder, *options).stdout.splitlines()]

    assert apis("--tail", 4) == [
        *["hipModuleLaunchKernel"] * 2,
        "hipSetDevice",
        "hipModuleLaunchKernel",
    ]
    assert len(apis("--queries")) == len(apis("--format", "json")) == 15
    assert apis("--api", "hipGet*") == ["hipGetDevice"] * 3


def test_a_bug_report_has_what_a_maintainer_asks_for(tmp_path):
    calls = Builder()
    table = calls.malloc(4 * MIB)
    calls.launch(NORM, table + 256, scalar(2**32 - 7), grid=9)

    text = markdown.render_finding(
        report_of(archive=calls.write(tmp_path), original=[bracket(NORM)])
    )

    wanted = (NORM, f"0: {table + 256:#x}, 256 bytes into the 4 MiB buffer", "1: -7 (", "grid 2304")
    assert [
        each for each in (*wanted, "7.15.26300", "hrr-triage analyze") if each not in text
    ] == []


def test_the_page_shows_the_access_and_the_ranks(job):
    sample = report_of(archive=SAMPLE[0], original=SAMPLE[-1].read_text())

    assert "work-item 3 of workgroup 0" in html.render_finding(sample)
    assert "231 (behind or different)" in html.render_finding(report_of(archive=job))


def test_events_keeps_the_queries_that_are_waits_or_errors(tmp_path):
    calls = Builder()
    for result in (600, 0):
        calls.call("hipStreamQuery", "Q", 0, ret=result)
    for result in (0, 700):
        calls.call("hipGetLastError", ret=result)

    lines = triage("events", calls.write(tmp_path), "--tail", 2).stdout.splitlines()

    assert [line.split()[2] for line in lines] == ["hipStreamQuery", "hipGetLastError"]
    assert "600" not in triage("events", tmp_path).stdout


@pytest.mark.parametrize(
    ("named", "cause", "takers"),
    [("low", "overrun", ["low"]), ("high", "underrun", ["high"]), (None, None, ["low"])],
)
def test_between_two_buffers_only_the_named_kernel_gives_a_cause(tmp_path, named, cause, takers):
    calls = Builder()
    below = calls.malloc(MIB)
    above = calls.malloc(MIB, at=below + MIB + 4096)
    calls.launch("low", below)
    calls.launch("high", above)
    log = [bracket(named, below + MIB) if named else fault(below + MIB)]

    finding = finding_of(archive=calls.write(tmp_path), original=log)
    place = finding["fault_location"]

    assert (finding["cause"] and finding["cause"]["id"]) == cause
    assert [each["kernel_name"] for each in place["arguments"]] == takers
    assert ("other buffer is argument 0 of high" in place["description"]) == (named is None)


def test_one_of_several_launches_of_a_graph_is_not_singled_out(tmp_path):
    calls, _, log = between_two_in_a_graph(tmp_path)
    calls.graph_launch(0xE0, 0xA0)

    whole = report_of(archive=calls.write(tmp_path), original=log)

    assert whole.finding.graph.launches == 2 and "or an earlier one" in whole.finding.summary
    assert " ".join(render_screen(whole, Terminal()).split()).count("past the end of") == 1


def test_a_freed_argument_says_so(tmp_path):
    calls = Builder()
    calls.free(gone := calls.malloc())
    calls.launch("scale", gone)

    whole = report_of(archive=calls.write(tmp_path), original=[bracket("scale", gone)])

    assert ", freed at event " in whole.arguments[0]


def test_explain_does_not_fold_a_use_after_free_into_the_healthy_ones(tmp_path):
    calls = Builder()
    buffer = calls.malloc()
    for _ in range(20):
        calls.launch("scale", buffer)
    calls.free(buffer)
    calls.launch("scale", buffer)

    history = report("explain", calls.write(tmp_path), hex(buffer))["history"]

    assert [(each["action"], each["count"]) for each in history] == [
        ("allocate", 1), ("launch", 20), ("free", 1), ("launch", 1)
    ]  # fmt: skip


def test_the_gravest_caveat_comes_first(tmp_path):
    calls, _, log = between_two_in_a_graph(tmp_path)

    notes = finding_of(archive=calls.write(tmp_path, "killed"), original=log)["notes"]

    assert len(notes) > 1 and "last events may be missing" in notes[0]


def test_a_brief_finding_holds_what_its_notes_point_to():
    one, two = (
        json.loads(render_brief(report_of(lines).finding))
        for lines in ([bracket("a", 4096)], [bracket("a", 4096), "Aborted", bracket("b", 8192)])
    )

    assert "failures" not in one and [each["kernel_name"] for each in two["failures"]] == ["a", "b"]


@pytest.mark.parametrize(("above", "rank"), [("      Start 41: solver", None), ("starting", 41)])
def test_a_ctest_number_is_no_rank(above, rank):
    assert finding_of([above, f"41: {fault(4096)}"])["origin"]["rank"] == rank
