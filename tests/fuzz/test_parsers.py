"""Any input gives a result or one clear error. `make fuzz` runs these for far longer."""

import contextlib
import gzip
import io
import json
import struct
import tempfile
import zlib
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

import triage
from playback_wrapper.gpus import inventory
from playback_wrapper.gpus.smi_output import parse_amd_smi, parse_rocm_smi
from tests.support import logs, waves
from tests.support.builder import DEFAULT_TABLES, MIB, Builder, holding, scalar
from tests.support.commands import ROOT, validated
from triage.archive import tables
from triage.archive.bundles import BadImage
from triage.archive.code_objects import parse_code
from triage.archive.functions import iter_functions
from triage.archive.process import ProcessArchive
from triage.logs.patterns import PATTERNS
from triage.reports import html, markdown
from triage.reports.json import render_event, render_json
from triage.reports.redaction import Redactor
from triage.reports.text import archive as archive_text
from triage.reports.text.finding import render_finding
from triage.reports.text.page import Terminal
from triage.workflows.diff import diff
from triage.workflows.explain import explain
from triage.workflows.known_file import read_rules

BASE = 0x7F00_0000_0000
ELF = (ROOT / "fixtures/kernels-gfx942.hsaco").read_bytes()
BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<4Q", 1, 62, len(ELF), 6) + b"gfx942" + ELF
REPLAY = [
    "[triage] replay started: hrr-playback --sync-after-launch /c/pid-310",
    logs.heartbeat(1, 2),
    f"[HRR] Event 4: hipModuleLaunchKernel\n[HRR]   arg[1]: ptr {BASE:#x} -> 0x7e0000000000",
    logs.waiting(4, "_Z4fillPfi"),
    "[HRR] kernarg D2H FAIL seq=5: 8 bytes, 1/8 bytes differ",
    "Kernel Name: _Z4fillPfi\nVGPU=0x1\n\tgrid=[1, 1, 1], workgroup=[1, 1, 1], "
    "kernarg_address=0x0x10",
    logs.bracket("fill(float*, int)", 0x7E00_0010_0000),
    logs.fault(0x7E00_0010_0000),
    logs.queue_abort("EXCEPTION", "k"),
    logs.fatal(logs.ILLEGAL),
    logs.summary(),
    logs.info_text("k"),
    waves.PRECISE,
    waves.after_a_load("_Z4fillPfi"),
    waves.wave("_Z4fillPfi", 64, (64, "s_sleep 1"), reason=None),
    'Thread 6 "a" received signal SIGSEGV\n[Switching to thread 6, lane 0 (AMDGPU Lane 1)]\n'
    "0x16a8 in fill (n=1) at k.hip:3\n#1  outer () at k.hip:9\n=> 0x16a8 <fill+8>:\ts_endpgm",
    "[HRR] guard-segments active: first VMM-backed allocation want=1 mapped=4096 guard=4096",
    logs.TIMED_OUT,
    logs.ABORTED,
]
KEYWORDS = [keyword for pattern in PATTERNS for keyword in pattern.all_keywords]

words = st.sampled_from(
    [0, 1, 2, 0x50, 0xE0, 0xE1, MIB, BASE, BASE + MIB, BASE + 4096, (1 << 64) - 1]
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                [
                    *("metadata", "devices", "properties", "gcn_arch_name", "runtime", "complete"),
                    *("event_count", "unreplayable_apis", "card0", "Node ID", "PCI Bus", "gpu"),
                    *("gpu_data", "mem_usage", "total_vram", "value", "issues", "id", "log"),
                ]
            ),
            inner,
        )
    ),
    max_leaves=12,
)


@st.composite
def mangled(draw, data):
    data = bytearray(data)
    extremes = st.sampled_from([b"\0" * 8, b"\xff" * 8, b"\xff\xff", b"\n", b"9" * 30])
    for _ in range(draw(st.integers(0, 4))):
        start, patch = draw(st.integers(0, len(data))), draw(st.binary(max_size=4) | extremes)
        data[start : start + draw(st.sampled_from([len(patch), len(patch), 0, 40]))] = patch
    return bytes(data[: draw(st.none() | st.integers(0, len(data)))])


def program(version=8):
    calls = Builder(version)
    code, stream = calls.module(ELF), calls.stream(0x50)
    buffer = calls.malloc(MIB, at=BASE)
    calls.region(buffer, MIB, segment=True)
    calls.region(buffer, 512)
    calls.upload(buffer, b"abc")
    calls.launch("_Z4fillPfi", scalar(1), buffer, holding(buffer), code=code, snapshots=[b"s"])
    calls.read_back(buffer, b"out")
    calls.begin_capture(stream)
    calls.launch("in_graph", buffer, stream=stream)
    calls.graph_launch(calls.end_capture(stream), stream)
    calls.region(buffer)
    calls.free(buffer, stream)
    return calls


@contextlib.contextmanager
def written(calls, **replacements):
    with tempfile.TemporaryDirectory() as root:
        folder = calls.write(root)
        for name, data in replacements.items():
            next(folder.rglob(f"{name}.*")).write_bytes(data)
        yield folder


def check_report(report):
    validated("finding", json.loads(render_json(report.finding)))
    for text in (
        render_finding(report, Terminal()),
        markdown.render_finding(report),
        html.render_finding(Redactor().redact(report)),
    ):
        assert "\x1b" not in text.encode().decode()


def check_archive(folder):
    check_report(logs.report_of(original=[logs.fault(BASE + MIB)], archive=folder))
    check_report(logs.report_of(REPLAY[:4], [REPLAY[7]], archive=folder))
    (process,) = triage.open_archive(folder)
    events = list(process.iter_events())
    assert len(events) == process.get_info().events
    for event in events:
        validated("events", json.loads(render_event(event)))
        assert archive_text.render_event(event).count("\n") == 1
    opened = ProcessArchive(folder)
    validated("explain", json.loads(render_json(explain(opened, BASE, None))))
    assert diff(opened, opened).identical


@given(
    st.sampled_from([3, 4, 8, 16]).flatmap(
        lambda version: mangled(program(version).event_file(True))
    )
)
def test_mangled_events(data):
    with written(program(), events=data) as folder:
        check_archive(folder)


@given(st.data())
def test_any_sequence_of_well_formed_calls(data):
    calls = program()
    apis = [api for api in calls.ids if tables.layouts(api) or "Graph" in api or "Memcpy" in api]
    common = [
        api
        for api in apis
        if any(
            word in api
            for word in (
                "Mallo",
                "Free",
                "emMap",
                "Unmap",
                "Capture",
                "Event",
                "GraphLaunch",
                "Reset",
            )
        )
    ]
    for api in data.draw(st.lists(st.sampled_from(apis) | st.sampled_from(common), max_size=25)):
        size = max((layout.record_size - 32 for layout in tables.layouts(api)), default=28)
        values = data.draw(st.lists(words, min_size=4, max_size=4))
        calls.raw(api, struct.pack("<i4Q", 0, *values).ljust(size, b"\0")[:size])
        calls.launch("k", values[0], stream=values[1])
    with written(calls) as folder:
        check_archive(folder)


@given(
    st.sampled_from(list(DEFAULT_TABLES)),
    st.lists(
        st.tuples(st.text(min_size=1).filter(lambda name: "\0" not in name), st.lists(words)),
        max_size=6,
    ),
    st.data(),
)
def test_round_trip_and_a_cut_at_any_byte_keeps_exactly_the_whole_records(version, launches, data):
    calls = Builder(version)
    calls.malloc()
    for name, pointers in launches:
        calls.launch(name, *pointers)
    cut = data.draw(st.integers(8 + 52, len(calls.event_file())))
    ends = [8 + sum(map(len, calls.records[: count + 1])) for count in range(len(calls.records))]

    with written(calls, events=calls.event_file()[:cut]) as folder:
        (process,) = triage.open_archive(folder)
        read = [e.fields for e in process.iter_events()][1:]
        is_torn = process.get_info().torn

    found = [(f["kernel_name"], [int(a["value"], 16) for a in f["arguments"]]) for f in read]
    assert found == launches[: sum(end <= cut for end in ends) - 1]
    assert is_torn == (cut not in ends)


@given(mangled(program().region_file()))
def test_mangled_regions(data):
    with written(program(), pytorch=data) as folder:
        check_archive(folder)


@given(
    json_values.map(lambda value: json.dumps(value).encode())
    | mangled(json.dumps(program().manifest(False)).encode())
)
def test_mangled_manifests(data):
    with written(program(), manifest=data) as folder:
        check_archive(folder)


@given(
    mangled(ELF[:3000]).map(lambda head: head + ELF[len(head) :])
    | mangled(BUNDLE)
    | mangled(b"CCOB\2\0\0\0" + struct.pack("<II8x", 0, len(BUNDLE)) + zlib.compress(BUNDLE))
)
def test_mangled_bundles(data):
    code = parse_code(data, {"_Z4fillPfi"})

    assert all(kernel.kernel_name == "_Z4fillPfi" for kernel in code.kernels)
    json.loads(render_json(code))
    with contextlib.suppress(BadImage):
        for function in iter_functions(io.BytesIO(data), "_Z4fillPfi"):
            assert function.find_lines([0]).keys() <= {0}


@given(
    st.lists(st.sampled_from(REPLAY), max_size=10).flatmap(
        lambda lines: mangled("\n".join(lines).encode())
    )
)
def test_mangled_logs_beside_an_archive(data):
    with written(program()) as folder:
        check_report(logs.report_of(data, archive=folder))
    check_report(logs.report_of(data, info=data, original=data))


@given(
    st.lists(
        st.sampled_from(KEYWORDS)
        | st.text(max_size=5)
        | st.sampled_from(["[HRR] ", "\n", "7", "0x", " "])
        | json_values.map(json.dumps)
    )
)
def test_keyword_soup(pieces):
    check_report(logs.report_of("".join(pieces)))


@given(mangled(gzip.compress("\n".join(REPLAY).encode("utf-16"), mtime=0)) | st.binary())
def test_mangled_packing(data):
    check_report(logs.report_of(data))


@given(
    json_values.map(json.dumps)
    | mangled(
        b"GPU[0]\t: VRAM Total Memory (B): 9\nGPU[1]\t: Node ID: 2\nGPU: 0\n  USED_VRAM: 3 MB\n"
    ).map(lambda data: data.decode("latin-1")),
    st.text("0123,GPU-ab "),
)
def test_mangled_smi_output_and_masks(text, mask):
    for readings in (parse_rocm_smi(text), parse_amd_smi(text)):
        host = inventory.join(
            readings, [], {"ROCR_VISIBLE_DEVICES": mask, "HIP_VISIBLE_DEVICES": mask}, []
        )

        assert all(host.numbered[gpu.ordinal].describe() == gpu.describe() for gpu in host.allowed)


@given(
    json_values.map(lambda value: json.dumps(value).encode())
    | mangled(
        b"version: 1\nissues:\n  - &a {id: 1, fault_class: hang, kernel: 'k*'}\n  - <<: "
        b"*a\n    ? [x]\n    : !!set {y}\n"
    )
)
def test_mangled_known_issue_files(data):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "known.yaml").write_bytes(data)
        try:
            assert all(
                isinstance(rule.issue.id, str) for rule in read_rules(Path(folder, "known.yaml"))
            )
        except triage.TriageError as error:
            assert ", line " in str(error)


def test_an_index_that_no_host_has_is_no_gpu():
    readings = parse_amd_smi("GPU: 0\n  USED_VRAM: 3 MB\nGPU: 999999999999\n  USED_VRAM: 9 MB\n")

    assert [(gpu.smi_index, gpu.vram_used) for gpu in readings] == [(0, 3 * MIB)]
