"""The quick way through a trace gives what reading it line by line gives."""

import io
from random import Random

import pytest

from tests.support import traces as t
from tests.support.commands import shared
from tests.support.logs import fault, finding_of
from triage.analysis.traced_processes import list_all
from triage.logs import scanner
from triage.logs.runtime_trace import reader
from triage.logs.unpacking import BLOCK_SIZE

PACKET = (
    "SWq=0x1, HWq=0x2, id=1, Dispatch Header = 0xb02, grid=[1, 1, 1], workgroup=[9, 1, 1], wptr=3"
)


def read(text):
    found = []
    for process in list_all(scanner.scan(io.BytesIO(text), "log").runs):
        trace, recording = process.trace, process.trace.recording
        facts = (trace.serialized_by, trace.open_waits, trace.blind_spots, trace.knows_devices)
        found.append((facts, list(recording.iter_operations()), list(recording.iter_events())))
    return found


def read_both_ways(text, monkeypatch):
    """Also gives the share of the text that went the quick way."""
    taken, quickly = [], reader.read_whole_calls

    def counting(forms, text, position, *rest):
        stop = quickly(forms, text, position, *rest)
        taken.append(stop[0] - position)
        return stop

    monkeypatch.setattr(reader, "read_whole_calls", counting)
    quick = read(text)
    monkeypatch.setattr(reader, "read_whole_calls", lambda _f, _t, at, line, _: (at, line, 0))
    return quick, read(text), sum(taken) / len(text)


def long_trace(seed, steps=6000, prefix=""):
    random, lines = Random(seed), t.traced(t.START, thread=1, prefix=prefix)
    waits = t.WAIT if seed % 2 else []
    for _ in range(steps):
        address = t.ELSEWHERE + (random.randrange(8) << 20)
        arguments = random.sample([t.pointer(0, address, 4096), t.value(1, random.random())], 2)
        first, *inside, last = t.launch(random.choice("abc"), *sorted(arguments)[seed % 3 == 0 :])
        calls = (
            *[[first, *inside, PACKET, *waits, last]] * 6,
            *(t.call("hipGetDevice", "0x7ff0"), t.call("hipSetDevice", "0"), t.sync("0xa0")),
            *(t.malloc(address, 4096), t.free(address), t.fill(address, *waits), t.graph("g", "h")),
            [t.entry("hipEventQuery", "event:0xe0"), t.back("hipEventQuery", "hipErrorNotReady")],
        )
        step = t.traced(random.choice(calls), thread=random.choice((1, 2)), prefix=prefix)
        at = len(lines) - (random.random() < 0.02)
        lines[at:at] = step if random.random() < 0.995 else ["step 7: loss 0.3", t.name("quoted")]
    return [line.replace(":3:", ":4:") if PACKET in line else line for line in lines]


@pytest.mark.parametrize(
    ("seed", "prefix", "line_end"),
    [(0, "", "\n"), (1, "", "\n"), (2, "3: ", "\n"), (3, "[rank1]: ", "\r\n")],
)
def test_both_ways_agree_on_a_long_trace(monkeypatch, seed, prefix, line_end):
    text = line_end.join([*long_trace(seed, prefix=prefix), ""]).encode()

    quick, line_by_line, share = read_both_ways(text, monkeypatch)

    assert quick == line_by_line
    assert len(text) > 2 * BLOCK_SIZE and share > 0.8


def test_both_ways_agree_on_every_real_trace(monkeypatch):
    text = b"Aborted\n".join(log.read_bytes() for log in sorted(shared("traces").rglob("*.log")))

    quick, line_by_line, share = read_both_ways(text, monkeypatch)

    assert quick == line_by_line
    assert share > 0.2


@pytest.mark.parametrize(
    "wrap",
    [
        lambda line: line.replace("\x1b", ""),
        lambda line: line.replace("\x1b", "^["),
        lambda line: line.replace(" (", "\xa0("),
        lambda line: f"\x1b[36mapp-1  |\x1b[0m {line}",
        lambda line: '{{"log":"{}"}}'.format(line.replace("\x1b", "")),
    ],
    ids=["no escape", "a shown escape", "no-break spaces", "a coloured prefix", "JSON"],
)
def test_a_long_wrapped_trace_is_unwrapped_first(wrap):
    lines = long_trace(0, steps=3000)

    plain, wrapped = (read("\n".join(each).encode()) for each in (lines, map(wrap, lines)))

    assert [operations for _, operations, _ in wrapped] == [ops for _, ops, _ in plain]


@pytest.mark.parametrize("is_glued", [False, True])
def test_a_fault_in_the_middle_of_a_long_trace_is_found_at_its_line(is_glued):
    lines = t.traced(t.START, t.call("hipGetDevice", "0x7ff0") * 10_000)
    lines[5000] = lines[5000] * is_glued + fault()

    assert [each["line"] for each in finding_of(lines)["evidence"]] == [5001]


def test_a_packet_in_the_trace_is_no_dump():
    traced_packet = f":4:{'':25}:0   : 1835712696d us:  {PACKET}"

    assert finding_of([traced_packet, fault()])["grid"] is None
