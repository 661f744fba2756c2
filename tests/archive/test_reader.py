import json
import os

import pytest

import triage
from tests.support.builder import DEFAULT_TABLES, MIB, Builder, holding, scalar
from tests.support.commands import report, shared
from tests.support.logs import finding_of, ids_of, notes_of, suspects_of
from triage.wording.notes import Note

TABLES = [
    *DEFAULT_TABLES.items(),
    *[(3, "v3_529"), (3, "v3_546"), (4, "v3_550"), (4, "v4_552"), (5, "v6_553"), (6, "v7_554")],
    *[(7, "v7_555"), (7, "v8_556"), (13, "v12_559")],
]
APIS = ["__hipRegisterFatBinary", "hipSetDevice", "hipMalloc", "hipMemcpy"]
APIS += ["hipModuleLaunchKernel", "hipDeviceSynchronize", "hipFree"]


def small_program(calls):
    calls.fat_binary()
    calls.set_device(0)
    buffer = calls.malloc(MIB, at=0x7F00_0000_0000)
    calls.upload(buffer, b"abc")
    calls.launch("k" * 700, scalar(5), buffer, holding(buffer + 8))
    calls.sync()
    calls.free(buffer)
    return calls


def opened(folder):
    (process,) = triage.open_archive(folder)
    return process


@pytest.mark.parametrize(("version", "table"), TABLES)
def test_every_version_and_id_table_decodes_alike(tmp_path, version, table):
    process = opened(
        small_program(Builder(version, table)).write(tmp_path, "clean", flat=version == 3)
    )

    info, events = process.get_info(), list(process.iter_events())

    assert [event.api for event in events] == APIS
    assert table in info.id_tables
    assert (info.format_version, info.complete, info.warnings) == (version, True, [])
    assert events[2].fields == {"ret": 0, "ptr": "0x7f0000000000", "size": MIB}
    assert events[4].fields["kernel_name"] == "k" * 700
    assert events[4].fields["arguments"][2]["pointers"] == [
        {"offset": 4, "value": "0x7f0000000008"}
    ]


@pytest.mark.parametrize(
    ("table", "ids"),
    [
        ("v3_529", (224, 321)),
        ("v4_552", (225, 326)),
        ("v4_553", (226, 327)),
        ("v16_567", (215, 308)),
    ],
)
def test_the_ids_are_upstreams(table, ids):
    known = Builder(table=table).ids

    assert (known["hipMalloc"], known["hipModuleLaunchKernel"]) == ids


def test_archives_from_an_independent_writer_read_right():
    for expected in json.loads(shared("archives/expected.json").read_text()):
        path, allocation = shared("archives") / expected["archive"], expected["allocation"]

        (info,) = report("info", path)["processes"]
        explained = report("explain", path, allocation["base"])

        for key in ("format_version", "events", "launches", "torn"):
            assert info[key] == expected[key]
        assert info["complete"] == expected["trailer"]
        assert sorted(kernel["name"] for kernel in info["kernels"]) == expected["kernels"]
        assert [item["kernel_name"] for item in info["in_flight"]] == expected["in_flight"]
        assert allocation.items() <= explained["allocation"].items()


def test_a_tie_is_reported_and_the_disputed_call_is_not_decoded(tmp_path):
    calls = Builder(4, "v4_552")
    calls.sync()
    calls.call("hipStreamGetFlags", "5Q", 1, 2, 3, 4, 5)

    info = opened(calls.write(tmp_path)).get_info()

    assert len(info.id_tables) > 1
    assert Note.ID_TABLES_TIE in ids_of(info.warnings)
    assert sorted(info.api_counts) == [
        "hipDeviceSynchronize",
        f"unknown_{calls.ids['hipStreamGetFlags']}",
    ]


def test_a_late_record_can_break_a_tie(tmp_path):
    calls = Builder(4, "v4_552")
    for _ in range(40_000):
        calls.sync()
    calls.malloc()
    calls.launch("k")

    assert [
        e.api for e in opened(calls.write(tmp_path)).iter_events(seqs=range(40_000, 40_001))
    ] == ["hipMalloc"]


def test_old_records_that_fit_no_table_are_not_decoded(tmp_path):
    calls = Builder(4)
    calls.ids = {api: number + 9 for api, number in calls.ids.items()}

    info = opened(small_program(calls).write(tmp_path)).get_info()

    assert all(api.startswith("unknown_") for api in info.api_counts)
    assert (info.events, info.launches) == (7, 0)


def test_a_newer_version_is_read_as_far_as_ids_are_stable(tmp_path):
    calls = Builder(23)
    calls.ids |= {api: number + 6 for api, number in calls.ids.items() if api.startswith("__hip")}
    small_program(calls).chevron("new")
    calls.raw(560, bytes(32))

    info = opened(calls.write(tmp_path)).get_info()

    assert {*APIS, "unknown_560", "__hipPushCallConfiguration"} <= info.api_counts.keys()
    assert Note.NEWER_FORMAT in ids_of(info.warnings)


@pytest.mark.parametrize(("version", "name"), [(5, None), (6, "cooperative")])
def test_a_cooperative_launch_has_a_name_from_version_6(tmp_path, version, name):
    calls = Builder(version)
    if name:
        calls.launch(name, api="hipLaunchCooperativeKernel")
    else:
        calls.call("hipLaunchCooperativeKernel", "Q6IQIQ", *[1] * 9, 0)

    assert suspects_of(finding_of(archive=calls.write(tmp_path))) == [name]


@pytest.mark.parametrize(
    ("change", "expected", "warning"),
    [
        (lambda data: data, (7, True, False), None),
        (lambda data: data + b"late records", (7, True, False), None),
        (lambda data: data[:-44], (7, False, False), None),
        (lambda data: data[:-50], (6, False, True), Note.TORN),
        (lambda data: data[:-44] + bytes(100), (7, False, True), Note.TORN),
        (lambda data: data[:-12] + b"\x09" + data[-11:], (7, False, False), Note.TRAILER_MISCOUNTS),
        (lambda data: b"", (0, False, False), Note.ARCHIVE_UNREADABLE),
        (lambda data: b"text" + data[4:], (0, False, False), Note.ARCHIVE_UNREADABLE),
        (lambda data: data[:4] + b"\2" + data[5:], (0, False, False), Note.ARCHIVE_UNREADABLE),
    ],
)
def test_damage_gives_what_can_be_read_and_says_what_cannot(tmp_path, change, expected, warning):
    events = small_program(Builder()).write(tmp_path, "clean") / "events.bin"
    events.write_bytes(change(events.read_bytes()))

    info = opened(tmp_path).get_info()

    assert (info.events, info.complete, info.torn) == expected
    assert next(iter(ids_of(info.warnings)), None) is warning


def test_a_repaired_archive_is_not_called_complete(tmp_path):
    calls = small_program(Builder())
    (calls.write(tmp_path) / "events.bin").write_bytes(calls.event_file(trailer="repair"))

    info = opened(tmp_path).get_info()

    assert (info.repaired, info.complete) == (True, False)


@pytest.mark.parametrize("text", ["", '{"pid": 3', "[]", "[" * 100_000, " " * (5 << 20)], ids=len)
def test_a_broken_manifest_is_a_warning(tmp_path, text):
    (small_program(Builder()).write(tmp_path) / "manifest.json").write_text(text)

    info = opened(tmp_path).get_info()

    assert info.events == 7
    assert ids_of(info.warnings).keys() & {Note.MANIFEST_BROKEN, Note.MANIFEST_UNREADABLE}


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("events.bin", Note.ARCHIVE_UNREADABLE),
        ("manifest.json", Note.MANIFEST_UNREADABLE),
        ("regions/x.hrrr", Note.REGIONS_UNREADABLE),
    ],
)
@pytest.mark.parametrize("trap", ["link", "fifo"])
def test_a_link_out_is_not_followed_and_a_fifo_does_not_block(tmp_path, name, note, trap):
    outside = small_program(Builder(arch="gfx-secret")).write(tmp_path / "other")
    path = small_program(Builder()).write(tmp_path / "capture") / name
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    if trap == "link":
        path.symlink_to(outside / path.name)
    else:
        os.mkfifo(path)

    finding = report("analyze", "--archive", tmp_path / "capture")

    assert "gfx-secret" not in json.dumps(finding)
    assert note in notes_of(finding)


def test_a_record_larger_than_the_read_buffer_is_read(tmp_path):
    calls = Builder()
    calls.raw("hipGetLastError", bytes(3 * MIB))
    calls.launch("after")

    assert opened(calls.write(tmp_path)).get_info().launches == 1


def test_fidelity_never_counts_a_refused_call_as_skipped(tmp_path):
    calls = Builder()
    calls.call("hipFuncGetAttribute")
    calls.call("hipLaunchHostFunc", "3Q", 0, 0, 0)
    calls.call("hipGraphUpload", "2Q", 1, 0)
    calls.extra_manifest = {"unreplayable_apis": {"hipGraphUpload": ["why"]}}

    fidelity = finding_of(archive=calls.write(tmp_path))["fidelity"]

    assert fidelity == {
        "skipped": {"hipFuncGetAttribute": 1},
        "refused": {"hipGraphUpload": 1, "hipLaunchHostFunc": 1},
    }


@pytest.mark.parametrize("path", ["absent", "."])
def test_what_is_no_archive_raises(tmp_path, path):
    with pytest.raises(triage.ArchiveError, match=r"(Check|Pass) the"):
        triage.open_archive(tmp_path / path)


@pytest.mark.parametrize(
    ("version", "lost", "complete"), [(3, 0, "yes"), (3, 1, "no"), (4, 0, "no")]
)
def test_only_in_version_3_does_a_manifest_alone_show_a_normal_exit(
    tmp_path, version, lost, complete
):
    calls = Builder(version)
    calls.launch("k", calls.malloc())
    folder = calls.write(tmp_path, "killed")
    (folder / "manifest.json").write_text(f'{{"event_count": {2 + lost}}}')

    assert report("analyze", "--archive", folder)["archive_complete"] == complete
