"""When executing names a kernel, what it adds to one that is named, and what it says otherwise."""

import shlex
import shutil
import struct
import subprocess
import sys

import pytest

from tests.support.builder import D2D, MIB, scalar
from tests.support.commands import ROOT, report
from tests.support.kernels import TARGETS, Capture, by_value, compiled, warnings_of
from tests.support.logs import bracket, fault, finding_of, launched, notes_of, queue_abort
from triage.wording.notes import Note

SOURCE = """
KERNEL gather(float *out, const int *rows, const float *table) {
  out[ITEM] = table[rows[GROUP * 4 + ITEM]];
}
KERNEL poke(char *out, i64 at) { out[at] = 1; }
KERNEL peek(char *out, const char *in, i64 at) { *out = in[at + ITEM]; }
KERNEL checked(int *out, const int *rows) {
  if (rows[ITEM] > 99) __builtin_trap();
  out[ITEM] = 1;
}
struct Box { i64 count; int *data; };
KERNEL boxed(Box box) { box.data[ITEM] = 0; }
KERNEL chase(int **table) { table[0][ITEM] = 0; }
KERNEL between(char *a, char *b, i64 at) { a[(i64)b + at] = 1; }
KERNEL spin(int *out, int step) { for (int i = 0; i != 1; i += step) ((volatile int *)out)[0] = i; }
__attribute__((device, noinline)) void callee(volatile int *out) { *out = 1; }
KERNEL calls(int *out) { callee(out); }
KERNEL odd(int *out) { asm volatile("s_setvskip s0, s1"); out[1 << 20] = 1; }
__attribute__((constant)) int far[2] = {1 << 20, 1 << 20};
KERNEL pair(char *out, const int *at) { out[(i64)at[0] * 64 + at[1]] = 1; }
KERNEL wide(int *out, const i64 *at) { out[*at] = 1; }
KERNEL plain(int *out, const unsigned *at) { out[*at] = 1; }
KERNEL wraps(int *out, int stride) { out[(int)(GROUP * stride + ITEM)] = 1; }
KERNEL by_constant(int *out) { out[far[ITEM & 1]] = 1; }
"""
SAMPLE = ROOT / "fixtures/gather.hrr", "--no-replay", "--original-log", ROOT / "fixtures/gather.log"


class Program(Capture):
    def __init__(self, target="gfx942", **others):
        source = SOURCE if target.startswith("gfx9") else SOURCE.replace("s_setvskip s0, s1", "")
        super().__init__(compiled(source, target), target, **others)
        self.out, self.table = self.malloc(MIB), self.malloc(4 * MIB)
        self.past = self.table + 4 * MIB

    def one(self, kernel, *arguments):
        return self.run(kernel, *arguments, grid=1, block=4)

    def gather(self, last=MIB):
        return self.one("gather", self.out, self.holding("i", 3, 17, 5, last), self.table)

    def poke(self, at=4 * MIB):
        return self.one("poke", self.table, scalar(at, 8))


@pytest.fixture
def calls():
    return Program()


def test_the_sample_gives_the_kernel_the_work_item_and_the_index():
    finding = report("run", *SAMPLE)
    access, (value,) = finding["access"], finding["access"]["values"]

    assert (finding["kernel_short"], finding["attribution"]) == ("gather", "executed")
    assert (access["work_item"], access["address"], access["argument"]) == (3, "0x7f2a4c400000", 2)
    assert (value["value"], value["byte"], value["seq"]) == (1048576, 12, 20)
    assert (
        finding["failures"][0]["kernel_name"]
        == finding["original"]["kernel_name"]
        == finding["kernel_name"]
    )


@pytest.mark.parametrize(("steps", "said"), [(0, []), (5, ["the steps ran out"] * 3)])
def test_a_flag_bounds_it_or_turns_it_off(steps, said):
    finding = report("run", *SAMPLE, "--execute-steps", steps)
    again = report(*shlex.split(finding["reproduce_command"])[1:])

    assert finding["kernel_name"] is again["kernel_name"] is None
    assert [row["description"][14:31] for row in finding["executed"]] == said


def test_a_known_issue_with_the_signature_that_names_no_kernel_still_matches(tmp_path):
    (known := tmp_path / "known.yaml").write_text(
        "version: 1\nissues:\n  - id: OLD-1\n    signature: v1:illegal_memory_access\n"
    )

    finding = report("run", *SAMPLE, "--known", known)
    shutil.copytree(SAMPLE[0], tmp_path / "in/gather.hrr")
    shutil.copy(SAMPLE[-1], tmp_path / "in/gather.hrr.log")
    batch = report(
        "batch", tmp_path / "in", "-o", tmp_path / "out", "--no-replay", "--known", known
    )

    assert finding["known_issue"]["id"] == batch["groups"][0]["known_issue"]["id"] == "OLD-1"


def test_a_log_alone_does_not_import_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "triage", "analyze", SAMPLE[-1]]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert "triage.analysis" in imported and "numpy" not in imported


@pytest.mark.parametrize("log", [None, [fault(0x7E00_0000_0000)]], ids=["no log", "another page"])
def test_without_the_page_it_is_only_a_warning(tmp_path, calls, log):
    seq = calls.gather()
    calls.poke(0)

    finding = calls.finding(tmp_path, log=log)

    assert (finding["kernel_name"], finding["access"], finding["instruction"]) == (None, None, None)
    assert [(each["seq"], each["severity"]) for each in warnings_of(finding)] == [(seq, "warning")]


def test_a_log_that_is_not_shown_to_be_the_captured_runs_proves_nothing(tmp_path, calls):
    calls.gather()
    calls.poke(0)

    assert finding_of([fault(calls.past)], archive=calls.write(tmp_path))["kernel_name"] is None


def test_a_silent_overrun_of_a_finished_launch_is_a_warning(tmp_path, calls):
    calls.poke()
    calls.sync()

    assert warnings_of(finding_of(archive=calls.write(tmp_path, "clean")))


def test_an_overrun_of_a_tensor_inside_its_segment_is_a_warning(tmp_path, calls):
    calls.region(calls.table, 4 * MIB, segment=True)
    calls.region(calls.table, 512)
    calls.poke(512)

    assert (
        "past argument 0's 512 bytes tensor" in warnings_of(calls.finding(tmp_path))[0]["message"]
    )


@pytest.mark.parametrize("rival", ["kernel", "copy"])
def test_two_that_reach_the_page_prove_neither(tmp_path, calls, rival):
    calls.gather()
    calls.poke() if rival == "kernel" else calls.copy(calls.past - 8, calls.out, 64, D2D, stream=0)

    finding = calls.finding(tmp_path, calls.past)

    assert (finding["attribution"], finding["access"]) == (None, None)
    assert Note.SEVERAL_WOULD_FAIL in notes_of(finding)


def test_of_one_kernels_launches_the_first_is_given(tmp_path, calls):
    first, _ = calls.poke(), calls.poke(4 * MIB + 8)

    assert calls.finding(tmp_path, calls.past)["failing_event_seq"] == first


def test_a_suspect_that_cannot_be_decided_is_said_to_be_there(tmp_path, calls):
    calls.poke()
    calls.launch("no_code", calls.out)

    finding = calls.finding(tmp_path, calls.past)

    assert finding["kernel_name"] == "poke" and Note.OTHERS_UNDECIDED in notes_of(finding)


def test_a_rightful_access_to_the_page_proves_nothing(tmp_path, calls):
    calls.poke(0)
    calls.one("chase", calls.holding("Q", calls.table))

    assert calls.finding(tmp_path, calls.table)["attribution"] is None


def test_a_read_does_not_explain_a_write_to_a_read_only_page(tmp_path, calls):
    calls.gather()
    calls.poke(0)
    log = [fault(calls.past, reason="Write access to a read-only page")]

    assert calls.finding(tmp_path, log=log)["attribution"] is None


def test_the_runtimes_own_name_is_not_overruled(tmp_path, calls):
    calls.gather()
    calls.poke(0)

    finding = calls.finding(tmp_path, log=[bracket("poke", calls.past)])
    cut = calls.finding(tmp_path, log=[bracket("other...", calls.past)])

    assert (finding["kernel_name"], finding["access"], cut["kernel_name"]) == ("poke", None, None)


@pytest.mark.parametrize("name", ["poke", "po...", "gat"])
def test_a_replay_that_names_none_does_not_overrule_the_original_report(tmp_path, calls, name):
    calls.gather()
    calls.launch("gat", calls.out)
    seq = calls.poke(0)
    replay, original = [launched(seq, "poke", 3), fault()], [bracket(name, calls.past)]

    finding = finding_of(replay, original=original, archive=calls.write(tmp_path))

    assert finding["kernel_name"] is None and finding["original"]["kernel_name"] != "gather"
    assert Note.REPORT_NAMES_ANOTHER in notes_of(finding)


def placed(location):
    """The buffer that it leads with, and the one on the other side."""
    sides = filter(None, (location, location["neighbour"]))
    return [(each["relation"], int(each["allocation"]["base"], 16)) for each in sides]


@pytest.mark.parametrize("beyond", [MIB, 3 * MIB], ids=["near", "far"])
@pytest.mark.parametrize("given_to", ["another", "itself", "itself, named"])
def test_the_location_leads_with_the_buffer_that_the_access_left(tmp_path, calls, given_to, beyond):
    address = calls.past + beyond
    other = calls.malloc(MIB, at=address + 8192)
    calls.one("poke", other, scalar(0, 8))
    out = calls.out if given_to == "another" else other
    calls.one("peek", out, calls.table, scalar(address - calls.table, 8))
    log = [bracket("peek", address) if given_to == "itself, named" else fault(address)]

    location = calls.finding(tmp_path, log=log)["fault_location"]

    assert placed(location) == [("past_end", calls.table), ("before_start", other)]
    assert location["distance"] == beyond and "poke" not in location["description"]
    assert [(each["kernel_name"], each["index"]) for each in location["arguments"]] == [("peek", 1)]


def test_beside_a_replay_the_originals_location_does_too(tmp_path, calls):
    address = calls.past + MIB
    other = calls.malloc(MIB, at=address + 8192)
    calls.poke(5 * MIB)
    seq = calls.one("peek", other, other, scalar(0, 8))
    replay = [launched(seq, "peek", 2), fault()]

    finding = finding_of(replay, original=[fault(address)], archive=calls.write(tmp_path))

    assert placed(finding["original_location"])[0] == ("past_end", calls.table)


def test_a_loaded_pointer_is_not_placed_by_another_kernels_argument(tmp_path, calls):
    calls.one("chase", calls.holding("Q", calls.past))
    calls.one("poke", calls.malloc(MIB, at=calls.past + MIB), scalar(0, 8))

    assert placed(calls.finding(tmp_path, calls.past)["fault_location"])[0][1] == calls.table


def test_the_tensor_is_the_one_that_the_access_left(tmp_path, calls):
    calls.region(calls.table, 4 * MIB, segment=True)
    calls.region(calls.table, 512)
    calls.region(last := calls.past - 512, 512)
    calls.one("peek", last, calls.table, scalar(4 * MIB, 8))

    tensor = calls.finding(tmp_path, calls.past)["fault_location"]["tensor"]

    assert (tensor["allocation"]["base"], tensor["distance"]) == (hex(calls.table), 4 * MIB - 512)


def test_a_kernel_that_the_runtime_names_gets_its_access(tmp_path, calls):
    calls.gather()
    calls.poke()

    finding = calls.finding(tmp_path, log=[bracket("gather", calls.past)])

    assert (finding["attribution"], finding["access"]["work_item"]) == ("runtime", 3)


def test_a_kernel_that_a_replay_names_gets_its_access_and_its_line(tmp_path, calls, playback):
    calls.gather()
    stand_in = playback(kernel="gather", action="fault", argument=2, offset=4 * MIB)

    finding = report("run", calls.write(tmp_path / "c.hrr"), *stand_in.options)

    assert (finding["attribution"], finding["access"]["address"]) == (
        "synchronized",
        hex(calls.past),
    )
    assert (finding["instruction"]["line"], finding["cause"]["certainty"]) == (3, "proven")


def test_a_replay_that_faults_elsewhere_gets_no_access(tmp_path, calls, playback):
    calls.gather()
    stand_in = playback(kernel="gather", action="fault", argument=0, offset=MIB)

    finding = report("run", calls.write(tmp_path / "c.hrr"), *stand_in.options)

    assert finding["access"] is None and warnings_of(finding)


def test_your_own_build_gives_the_line_of_code_that_has_none(tmp_path):
    (tmp_path / "own.hsaco").write_bytes(
        compiled(ROOT / "fixtures/kernels.hip", "gfx942", compiler="clang-19")
    )

    instruction = report("run", *SAMPLE, "--symbols", tmp_path / "own.hsaco")["instruction"]

    assert (instruction["file"], instruction["line"]) == ("kernels.hip", 23)


def test_the_process_whose_kernel_reaches_the_page_is_chosen(tmp_path):
    for pid, last in ((1, 0), (2, MIB), (3, 0)):
        calls = Program(pid=pid)
        calls.gather(last)
        calls.write(tmp_path / "job")

    finding = finding_of(archive=tmp_path / "job", original=[fault(calls.past)])

    assert (finding["process"], finding["attribution"]) == ("pid-2", "executed")


def test_a_freed_buffer(tmp_path, calls):
    seq = calls.free(calls.table)
    calls.poke(0)

    finding = calls.finding(tmp_path, calls.table)

    assert (
        finding["cause"]["id"] == "use_after_free" and f"freed at event {seq}" in finding["summary"]
    )


def test_a_free_after_the_fault_is_only_cleaning_up(tmp_path, calls):
    calls.poke()
    calls.free(calls.table)

    assert calls.finding(tmp_path, calls.past)["cause"]["id"] == "overrun"


def test_mappings_that_adjoin_are_one_buffer(tmp_path, calls):
    for base in (1 << 44, (1 << 44) + 2 * MIB):
        calls.map(base, 2 * MIB)
    calls.one("poke", 1 << 44, scalar(3 * MIB, 8))

    assert calls.finding(tmp_path)["executed"][0]["result"] == "nothing_found"


def test_a_null_pointer_in_a_struct(tmp_path, calls):
    calls.one("boxed", by_value(struct.pack("<2Q", 7, 0)))

    finding = calls.finding(tmp_path, 0)

    assert (finding["cause"]["id"], finding["access"]["argument"]) == ("null_pointer", 0)


@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
@pytest.mark.parametrize(
    ("kernel", "form", "values", "offset"),
    [
        ("pair", "i", [0, -1], -1),
        ("wide", "q", [2**32 + 5], 2**34 + 20),
        ("plain", "I", [2**32 - 1], 2**34 - 4),
    ],
)
def test_values_are_given_as_the_kernel_used_them(tmp_path, target, kernel, form, values, offset):
    calls = Program(target)
    calls.one(kernel, calls.table, calls.holding(form, *values))

    access = calls.finding(tmp_path, calls.table + offset)["access"]

    assert [each["value"] for each in access["values"]] == values


@pytest.mark.parametrize("target", TARGETS)
def test_a_multiply_add_that_wraps_is_an_overflow(tmp_path, target):
    calls = Program(target)
    calls.run("wraps", big := calls.malloc(12 << 30, at=1 << 44), scalar(MIB), grid=2049, block=4)

    assert calls.finding(tmp_path, big - (8 << 30))["cause"]["id"] == "integer_overflow"


@pytest.mark.parametrize("cause", ["null_pointer", "use_after_free"])
def test_a_loaded_pointer_has_a_cause_too(tmp_path, calls, cause):
    pointer = calls.table * (cause == "use_after_free")
    calls.free(calls.table)
    calls.one("chase", calls.holding("Q", pointer))
    calls.one("poke", calls.out, scalar(0, 8))

    assert calls.finding(tmp_path, pointer)["cause"]["certainty"] == "proven"


def test_a_pointer_to_the_end_of_a_tensor_is_not_its_neighbours(tmp_path, calls):
    calls.region(calls.table, 4 * MIB, segment=True)
    calls.region(calls.table, 512)
    calls.region(calls.table + 512, 512)
    calls.one("poke", calls.table + 512, scalar(2**64 - 1, 8))

    assert not warnings_of(calls.finding(tmp_path))


def test_a_graphs_kernel_is_not_held_to_the_tensor_that_came_after_it(tmp_path, calls):
    calls.region(calls.table, 4 * MIB, segment=True)
    calls.begin_capture(calls.stream(0xA0))
    calls.run("poke", calls.table, scalar(4000, 8), stream=0xA0)
    calls.region(calls.table, 1024)
    calls.graph_launch(calls.end_capture(0xA0), 0xA0)

    assert not warnings_of(calls.finding(tmp_path))


def test_a_wave_of_gfx12_knows_its_number(tmp_path):
    source = """KERNEL by_wave(char *out) {
      unsigned wave;
      asm("s_bfe_u32 %0, ttmp8, 0x50019" : "=s"(wave));
      out[wave << 20] = 1;
    }"""
    calls = Capture(compiled(source, "gfx1201"), "gfx1201")
    calls.run("by_wave", out := calls.malloc(MIB), grid=1, block=128)

    assert calls.finding(tmp_path, out + 3 * MIB)["access"]["work_item"] == 96


def test_a_negative_index_into_a_huge_buffer_is_no_overflow(tmp_path, calls):
    calls.table = calls.malloc(20 << 30)
    calls.gather(-1)

    assert calls.finding(tmp_path, calls.table - 4)["cause"]["id"] == "overrun"


@pytest.mark.parametrize("kernel", ["chase", "between"])
def test_without_one_pointer_only_the_address_is_given(tmp_path, calls, kernel):
    loaded = [calls.holding("Q", calls.past)]
    calls.one(
        kernel,
        *(
            loaded
            if kernel == "chase"
            else [calls.table, calls.out, scalar((4 * MIB - calls.out) % 2**64, 8)]
        ),
    )

    access = calls.finding(tmp_path, calls.past)["access"]

    assert (access["address"], access["argument"]) == (hex(calls.past), None)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("last", "attribution"), [(100, "executed"), (99, None)])
def test_a_trap_explains_a_queue_exception(tmp_path, target, last, attribution):
    calls = Program(target)
    calls.one("checked", calls.out, calls.holding("i", 0, 1, 2, last))
    calls.poke(0)

    finding = calls.finding(tmp_path, log=[queue_abort("EXCEPTION")])

    assert finding["attribution"] == attribution
    assert not attribution or "work-item 3 of checked reaches s_trap" in finding["summary"]


def test_a_trap_explains_no_other_abort(tmp_path, calls):
    calls.one("checked", calls.out, calls.holding("i", 0, 1, 2, 100))
    calls.poke(0)

    assert calls.finding(tmp_path, log=[queue_abort("ILLEGAL_INSTRUCTION")])["attribution"] is None


@pytest.mark.parametrize(
    ("kernel", "arguments", "reason"),
    [
        ("odd", (), "s_setvskip at offset"),
        ("calls", (), "it calls a function"),
        ("spin", (scalar(2),), "the steps ran out"),
        ("by_constant", (), "depend on unrecorded data"),
        ("poke", (scalar(2),), "arguments do not fit"),
    ],
)
def test_what_ends_the_analysis_is_said(tmp_path, calls, kernel, arguments, reason):
    calls.one(kernel, calls.table, *arguments)

    finding = calls.finding(tmp_path, calls.past)

    assert finding["access"] is None and reason in finding["executed"][0]["description"]


def test_another_target_is_said(tmp_path):
    calls = Program("gfx1030")
    calls.poke()

    assert "gfx1030 is not supported" in calls.finding(tmp_path)["executed"][0]["description"]


def test_of_two_builds_with_one_name_neither_is_run(tmp_path, calls):
    calls.module(compiled(SOURCE.replace("out[at] = 1", "out[0] = at"), "gfx942"))
    calls.launch("poke", calls.table, scalar(4 * MIB, 8))

    assert "several builds" in calls.finding(tmp_path)["executed"][0]["description"]


def test_the_buffer_that_the_access_left_is_given_at_any_distance(tmp_path, calls):
    address = calls.past + 900 * MIB
    calls.one("peek", calls.out, calls.table, scalar(address - calls.table, 8))

    location = calls.finding(tmp_path, address)["fault_location"]

    assert (location["relation"], location["distance"]) == ("past_end", 900 * MIB)
    assert location["allocation"]["base"] == hex(calls.table)
