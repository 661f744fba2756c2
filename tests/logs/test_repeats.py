"""Counting the lines that come again gives what reading each of them gives."""

import io
from random import Random

import pytest

from tests.support import logs
from tests.support.commands import shared
from triage.logs import excerpt
from triage.logs.repeats import Repeats
from triage.logs.scanner import scan
from triage.model.runtime_trace import RuntimeTraces

ERROR = "RuntimeError: HIP error: an illegal memory access was encountered"
WRAPPED = "Memory access fault by GPU node-2 (Agent handle: 0x5a20) on address"
USUAL = [
    *(logs.fault(), f"[rank1]: {logs.fault()}", logs.bracket("gather"), ERROR, "step 7"),
    *(f"{WRAPPED}\n0x7f300020{page}000. Reason: Unknown." for page in range(2)),
    *(logs.fault() + logs.fault(node=3), "Kernel Name: gather", "VGPU=0x1"),
]
RARE = [logs.ABORTED, logs.STARTED, logs.finished(1, "a"), logs.finished(9, "b"), "+ ./app"]


def read_both_ways(text, monkeypatch):
    """Also gives the share of the text that was only counted."""
    counted, find = [], Repeats.find_stretch

    def counting(self, text, start, limit):
        stretch = find(self, text, start, limit)
        counted.append(stretch.end - start if stretch else 0)
        return stretch

    def read():
        runs = scan(io.BytesIO(text), "log").runs
        return [
            [each for each in run.observations if not isinstance(each, RuntimeTraces)]
            for run in runs
        ]

    monkeypatch.setattr(Repeats, "find_stretch", counting)
    quick = read()
    monkeypatch.setattr(Repeats, "find_stretch", lambda *_: None)
    return quick, read(), sum(counted) / len(text)


@pytest.mark.parametrize(
    ("stamp", "line_end"),
    [
        ("", "\n"),
        ("", "\r\n"),
        ("2026-08-31T17:43:36.{:07}Z ", "\n"),
        ("[  12.{:06}] ", "\n"),
    ],
)
def test_both_ways_agree_on_a_flood(monkeypatch, stamp, line_end):
    monkeypatch.setattr(excerpt, "HEAD", 0)
    monkeypatch.setattr(excerpt, "AROUND", 1024)
    random = Random(1)
    said = (random.choice(RARE if random.random() < 0.004 else USUAL) for _ in range(3000))
    lines = enumerate("\n".join(said).split("\n"))
    text = "".join(stamp.format(number) + line + line_end for number, line in lines).encode()

    quick, line_by_line, share = read_both_ways(text, monkeypatch)

    assert quick == line_by_line
    assert share > 0.15


def test_both_ways_agree_on_real_logs_that_repeat(monkeypatch):
    flood = f"{logs.fault()}\n".encode() * 5000
    real = (log.read_bytes()[-3000:] + b"\n" for log in sorted(shared("faults").rglob("*.log")))

    quick, line_by_line, _ = read_both_ways(flood + b"".join(3 * log for log in real), monkeypatch)

    assert quick == line_by_line


@pytest.mark.parametrize(
    ("line", "usual", "other"),
    [
        (logs.fault("0x7f3{:06x}000"), "Unknown", "DRAM ECC failure"),
        ("(Worker pid=1{:05}) HIP error: 101", ": 101", ": 700"),
    ],
)
def test_past_the_limit_only_a_line_of_another_kind_is_read(monkeypatch, line, usual, other):
    monkeypatch.setattr(excerpt, "HEAD", 0)
    flood = [line.format(number).ljust(300) for number in range(2500)]
    flood[2000] = flood[2000].replace(usual, other)

    quick, line_by_line, share = read_both_ways(logs.as_bytes(flood), monkeypatch)

    assert quick == line_by_line and quick[0][-1].line == 2001
    assert share > 0.5
