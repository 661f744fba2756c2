"""Logs as people save them."""

import bz2
import csv
import gzip
import html
import io
import json
import lzma
import textwrap

import pytest
import zstandard

from tests.support.commands import ROOT, report
from tests.support.logs import (
    ADDRESS,
    bracket,
    fault,
    finding_of,
    finished,
    heartbeat,
    info_text,
    notes_of,
    queue_abort,
    suspects_of,
    verdict_of,
    waiting,
)
from triage.logs.patterns import PATTERNS
from triage.logs.scanner import scan
from triage.logs.unpacking import BLOCK_SIZE
from triage.wording.notes import Note

KERNEL = "void ns::k<int>(int*)"
READ_ONLY = fault(reason="Write access to a read-only page")
TEXT = f"step 1\n{bracket(KERNEL)}\n{READ_ONLY}\nAborted (core dumped)\n"
VERDICT = ("MAF", "read_only_page_fault", KERNEL, ADDRESS)


def each_line(change):
    return "".join(change(line) + "\n" for line in TEXT.splitlines()).encode()


FORMS = {
    "plain": TEXT.encode(),
    "gzip": gzip.compress(TEXT.encode()),
    "gzip of utf-16": gzip.compress(TEXT.encode("utf-16")),
    "two gzip members": gzip.compress(b"start\n") + gzip.compress(TEXT.encode()),
    "gzip of xz": gzip.compress(lzma.compress(TEXT.encode())),
    "xz": lzma.compress(TEXT.encode()),
    "bzip2": bz2.compress(TEXT.encode()),
    "zstd": zstandard.compress(TEXT.encode()),
    "utf-8 with a mark": TEXT.encode("utf-8-sig"),
    "utf-16 big-endian": b"\xfe\xff" + TEXT.encode("utf-16-be"),
    "utf-16 with no mark": TEXT.encode("utf-16-le"),
    "utf-16 appended to utf-8": b"plain line\n" * 500 + TEXT.encode("utf-16-le"),
    "utf-16 with no-break spaces": TEXT.replace(" ", "\u00a0").encode("utf-16"),
    "utf-16 big-endian with no-break spaces": TEXT.replace(" ", "\u00a0").encode("utf-16-be"),
    "utf-16 json": json.dumps({"output": TEXT}).encode("utf-16"),
    "utf-16 in colour": TEXT.replace("GPU", "\x1b[1mGPU\x1b[0m").encode("utf-16"),
    "utf-16 that starts with the report": TEXT.partition("\n")[2].encode("utf-16"),
    "utf-32": TEXT.encode("utf-32"),
    "invalid bytes": b"\xff\xc3(\x80\n" + TEXT.encode().replace(b"step", b"\xe9tape"),
    "no-break spaces": TEXT.replace(" ", "\u00a0").encode(),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "one line": TEXT.replace("\n", " ").encode(),
    "colour": each_line(lambda line: f"\x1b[1;31m{line}\x1b[0m"),
    "pasted colour": each_line(lambda line: f"[36m(Worker pid=7)[0m {line}"),
    "progress bar": each_line(lambda line: f" 10%|#  |\r 20%|## | 2.25it/s]{line}"),
    "stacked prefixes": each_line(
        lambda line: f"> 2026-01-02T03:04:05Z stderr F (W pid=7) [rank3]: {line}"
    ),
    "json lines": each_line(lambda line: json.dumps({"log": line + "\n", "stream": "stderr"})),
    "html-safe json": each_line(lambda line: json.dumps({"msg": line}).replace("<", "\\u003c")),
    "nested json": each_line(lambda line: "12:00:01 " + json.dumps({"a": {"detail": line}})),
    "one json string": json.dumps({"output": TEXT}).encode(),
    "indented json": json.dumps({"job": 1, "output": TEXT}, indent=2).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_does_not_change_the_verdict(form):
    assert verdict_of(finding_of(FORMS[form])) == VERDICT


@pytest.mark.parametrize("width", range(45, 125, 4))
@pytest.mark.parametrize("quote", ["", "> "])
def test_a_wrapped_fault_line_is_rejoined(width, quote):
    hard = [READ_ONLY[start : start + width] for start in range(0, len(READ_ONLY), width)]

    for lines in (hard, textwrap.wrap(READ_ONLY, width)):
        assert verdict_of(finding_of([quote + line for line in lines])) == (
            *VERDICT[:2],
            None,
            ADDRESS,
        )


@pytest.mark.parametrize("cut", range(30, 125, 5))
def test_a_wrapped_queue_abort_keeps_its_class(cut):
    line = queue_abort("MEMORY_APERTURE_VIOLATION")

    assert finding_of([line[:cut], line[cut:]])["fault_class"] == "illegal_memory_access"


@pytest.mark.parametrize(
    "line", [bracket(KERNEL)[:-6], bracket("void ns::k<...>(int*)"), bracket("f<a[4]>(b")[:-5]]
)
def test_a_name_that_was_cut_is_only_a_suspect(line):
    finding = finding_of([line, "the next line]"])

    assert (finding["kernel_name"], len(suspects_of(finding))) == (None, 1)


def test_a_wrapped_packet_dump_name_is_rejoined():
    log = ["Kernel Name: _Z6gath", "erPf", "VGPU=0x1 SWq=0x2", queue_abort("EXCEPTION")]

    assert finding_of(log)["kernel_name"] == "_Z6gatherPf"


def test_two_reports_on_one_line_are_both_read():
    assert len(finding_of([fault("0x1000", 2) + fault("0x2000", 3)])["failures"]) == 2


def test_a_report_that_breaks_into_a_trace_line_is_read():
    log = [waiting(4, "k"), '[HRR progress] elapsed_s=1.0 seq=4 last="k' + fault()]

    assert finding_of(log)["outcome"] == "MAF"


def test_a_log_is_unpacked_at_most_twice():
    packed = gzip.compress(gzip.compress(gzip.compress(TEXT.encode())))

    assert finding_of(packed)["fault_class"] == "unknown"


def test_a_cut_off_gzip_gives_what_it_holds_and_says_so():
    noise = "".join(f"{number}\n" for number in range(50_000))

    finding = finding_of(gzip.compress((TEXT + noise).encode())[:-2000])

    assert verdict_of(finding) == VERDICT
    assert Note.LOG_READ_IN_PART in notes_of(finding)


@pytest.mark.parametrize("shift", range(0, 400, 37))
@pytest.mark.parametrize("edge", [BLOCK_SIZE, BLOCK_SIZE + 4096, BLOCK_SIZE - (60 << 10)])
def test_a_report_across_a_block_edge_keeps_its_text_and_line_number(edge, shift):
    lines = (edge - shift) // 10
    padding = "123456789\n"

    finding = finding_of(
        padding * lines + TEXT.replace(". Reason", ".\nReason") + padding * 200_000
    )

    assert verdict_of(finding) == VERDICT
    assert finding["evidence"][0]["line"] == lines + 3


def test_the_end_of_a_long_trace_and_an_old_heartbeat_are_both_kept():
    trace = [finished(seq, "earlier", seq) for seq in range(2, 20_000)]

    finding = finding_of(
        [heartbeat(0, 1, "first"), *trace, waiting(20_000, "last", 20_000), fault()]
    )

    assert (finding["kernel_name"], finding["last_progress_kernel"]) == ("last", "first")
    assert [item["line"] for item in finding["evidence"]] == [59_998, 59_997]


def test_a_graph_launch_long_before_the_end_of_a_trace_still_shields_the_launch():
    queries = [f"[HRR] Event {index}: hipGetDevice" for index in range(3, 90_000)]
    log = [
        finished(1, "a"),
        "[HRR] Event 2: hipGraphLaunch",
        *queries,
        waiting(90_000, "b"),
        fault(),
    ]

    assert finding_of(log)["kernel_name"] is None
    assert finding_of([log[0], *log[2:]])["kernel_name"] == "b"


def test_a_line_of_nothing_but_keywords_gives_bounded_output():
    keywords = " ".join(keyword for pattern in PATTERNS for keyword in pattern.all_keywords)

    log = scan(io.BytesIO(f"{keywords * 300}\n{fault()}".encode()), "app.log")

    observations = [seen for run in log.runs for seen in run.observations]
    assert all(len(seen.evidence.text) < 500 for seen in observations)
    assert observations[-1].address == int(ADDRESS, 16)


def test_a_flood_of_different_messages_is_cut_and_says_so():
    finding = finding_of([fault(number << 12) for number in range(1, 1200)])

    assert len(finding["failures"]) + finding["omitted"]["failures"] == 1000
    assert Note.MESSAGES_LEFT_OUT in notes_of(finding)


@pytest.mark.parametrize(
    "data", [fault().encode("utf-16"), gzip.compress(fault().encode(), mtime=0)]
)
def test_an_encoded_log_on_a_pipe_is_read(data):
    assert report("analyze", "--log", "-", input=data)["outcome"] == "MAF"


@pytest.mark.parametrize("prefix", ["[data] ", "2026-01-02T03:04:05.678Z "])
def test_a_prefix_hides_neither_the_failing_call_nor_the_totals(prefix):
    def prefixed(text):
        return [prefix + line for line in text.splitlines()]

    log = prefixed(f"{finished(2, 'a')}\n[HRR] Event 12: hipMemcpy\n{fault()}")
    finding = finding_of(log, info=prefixed(info_text("a", "b")))

    assert (finding["failing_call_index"], finding["failing_api"]) == (12, "hipMemcpy")
    assert (finding["archive_events"], finding["archive_kernel_names"]) == (40, ["a", "b"])


def test_bad_bytes_and_absurd_counts_still_give_a_finding():
    info = info_text("k").encode().replace(b"40", b"9" * 5000) + b"\xff\xfe"

    finding = finding_of([fault()], info=info)

    assert (finding["outcome"], finding["archive_events"]) == ("MAF", None)


def as_csv(lines, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(("2026-01-02", line, "pod 1") for line in lines)
    return text.getvalue()


def as_notebook(lines, **options):
    output = {"output_type": "stream", "name": "stderr", "text": [f"{line}\n" for line in lines]}
    cell = {"cell_type": "code", "source": ["train()"], "outputs": [output]}
    return json.dumps({"cells": [cell]}, **options)


def as_journal(lines, **options):
    entries = ({"_PID": "7", "MESSAGE": list(f"\x1b[0m{line}".encode())} for line in lines)
    return [json.dumps(entry, **options) for entry in entries]


STAMP = "2026-01-02T03:04:05.6789012Z"
RECORDS = {
    "indented json": lambda lines: json.dumps(
        [{"log": line, "stream": "stderr", "pid": 7} for line in lines], indent=2
    ).replace("<", "\\u003c"),
    "indented json string": lambda lines: json.dumps({"stderr": "\n".join(lines)}, indent=2),
    "logfmt": lambda lines: [f"level=error msg={json.dumps(line)} pod=a-1" for line in lines],
    "one logfmt string": lambda lines: [
        "level=error msg={} n=1".format(json.dumps("\n".join(lines)))
    ],
    "csv": as_csv,
    "quoted csv": lambda lines: as_csv(lines, quoting=csv.QUOTE_ALL),
    "tsv": lambda lines: as_csv(lines, delimiter="\t"),
    "html escapes": lambda lines: [html.escape(line) for line in lines],
    "html spans": lambda lines: [f'<span class="l">{html.escape(x)}</span><br>' for x in lines],
    "one html line": lambda lines: ["<br/>".join(map(html.escape, lines))],
    "junit": lambda lines: ["<system-err><![CDATA[{}]]></system-err>".format("\n".join(lines))],
    "gh": lambda lines: [f"test (gfx942)\tRun pytest\t{STAMP} {line}" for line in lines],
    "kubectl": lambda lines: [f"[pod/vllm-0/server] {STAMP} {line}" for line in lines],
    "journal bytes": as_journal,
    "indented journal bytes": lambda lines: as_journal(lines, indent="\t"),
    "one-line notebook": as_notebook,
    "notebook": lambda lines: as_notebook(lines, indent=1),
}
NAMES = ["_Z6gatherPKfPfi", "gather", "void k<div, f(int), 3>(float const*, int&) [clone .kd]"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("form", RECORDS)
def test_a_record_never_becomes_part_of_a_name(form, name):
    dump = [f"Kernel Name: {name}", "VGPU=0x1 SWq=0x2", queue_abort("EXCEPTION"), "Aborted"]

    at_the_end = finding_of(RECORDS[form]([queue_abort("EXCEPTION"), dump[0]]))

    assert finding_of(RECORDS[form](dump))["kernel_name"] == name
    assert finding_of(RECORDS[form]([bracket(name)]))["kernel_name"] == name
    assert [at_the_end["kernel_name"] or suspects_of(at_the_end)[0]] == [name]


@pytest.mark.parametrize("form", RECORDS)
def test_a_runtime_trace_in_records_gives_the_same_kernel_and_buffer(form):
    lines = (ROOT / "fixtures/train-serialized.log").read_text().splitlines()
    plain, wrapped = finding_of(lines), finding_of(RECORDS[form](lines))

    assert plain["kernel_name"]
    assert verdict_of(wrapped) == verdict_of(plain)
    assert wrapped["fault_location"]["distance"] == plain["fault_location"]["distance"]


def test_a_notebooks_own_code_is_no_message():
    cell = {"cell_type": "code", "source": [f"# {fault()}"], "outputs": []}

    assert finding_of(json.dumps({"cells": [cell]}))["fault_class"] == "unknown"


@pytest.mark.parametrize("shift", [3, 8, 15])
def test_a_keyword_across_the_edge_of_a_line_without_end_is_found(shift):
    line = "x" * (BLOCK_SIZE + 4096 - shift - 1) + " " + fault()

    assert finding_of(line + "\n" + "123456789\n" * 300_000)["outcome"] == "MAF"
