"""Finding playback, and not replaying what is certain to fail."""

import os

import pytest

from tests.support.builder import MIB, Builder
from tests.support.commands import ROOT, path_with, refusal, report
from tests.support.hosts import GIB, smi_host
from tests.support.logs import notes_of, suspects_of
from triage.wording.notes import Note
from triage.wording.reasons import WhyNoReplay

GFX942_CODE = (ROOT / "fixtures/kernels-gfx942.hsaco").read_bytes()


@pytest.fixture
def calls():
    calls = Builder()
    calls.launch("k", calls.malloc())
    return calls


@pytest.fixture
def run(calls, playback, tmp_path):
    """The finding, and how often playback replayed."""

    def run_on(*gpus, **env):
        stand_in = playback()
        finding = report(
            "run",
            calls.write(tmp_path / "c"),
            *stand_in.options,
            env=smi_host(tmp_path, *gpus) | env,
        )
        return finding, len(stand_in.replays)

    return run_on


def test_the_library_path_has_the_package_first_and_rocm_last(archive, playback, tmp_path):
    stand_in = playback()
    folders = [stand_in.home / "lib", stand_in.home / "runtime-lib", tmp_path / "rocr"]
    for folder in folders:
        folder.mkdir()
    (tmp_path / "rocr/libhsa-runtime64.so.1").touch()
    env = {
        "HRR_PLAYBACK": stand_in.path,
        "ROCR_LIB": folders[2],
        "LD_LIBRARY_PATH": ":/mine::",
        "ROCM_PATH": "/r",
    }

    report("run", archive, "--replay", "native", env=env)

    assert stand_in.replays[0]["env"]["LD_LIBRARY_PATH"].split(":") == [
        *map(str, folders),
        "/mine",
        "/r/lib",
    ]


@pytest.mark.parametrize("generation", "AC")
def test_of_several_binaries_the_first_that_reads_the_format_is_taken(
    archive, playback, generation
):
    wrong = playback("wrong", generation=generation, version=4)
    right, later = playback("right", generation=generation), playback("later")
    env = {
        "HRR_PLAYBACK": wrong.path,
        "ROCM_PATH": right.home,
        "PATH": path_with(later.path.parent),
    }

    assert report("run", archive, "--replay", "native", env=env)["outcome"] == "PASS"
    assert [len(stand_in.replays) for stand_in in (wrong, right, later)] == [0, 1, 0]


@pytest.mark.parametrize("generation", "AC")
def test_with_none_that_does_the_finding_has_both_versions_and_the_archives_facts(
    archive, playback, generation
):
    finding = report("run", archive, *playback(generation=generation, version=4).options)

    assert (finding["fault_class"], finding["replay"]) == ("version_mismatch", None)
    assert (finding["archive_format_version"], finding["reader_format_version"]) == (8, 4)
    assert suspects_of(finding) == ["scale", "gather"]


def test_an_explicit_replay_with_no_playback_is_an_error(archive):
    assert "--playback" in refusal("run", archive, "--replay", "native")


def test_playback_is_asked_about_an_archive_that_we_cannot_decode(playback, tmp_path):
    calls = Builder(4)
    calls.raw(60_000, bytes(8))

    finding = report("run", calls.write(tmp_path / "c"), "--playback", playback(version=4).path)

    assert "hrr-playback --info" in finding["sources"]


@pytest.mark.parametrize("step", [5, -1])
def test_a_gap_or_a_repeat_in_the_sequence_ids_is_never_replayed(calls, run, step):
    calls.seq += step
    calls.sync()

    finding, replays = run()

    assert (finding["outcome"], finding["fault_class"], replays) == ("ABORT", "archive_damaged", 0)


def test_code_that_no_gpu_can_load_is_not_replayed(calls, run):
    calls.module(GFX942_CODE)

    finding, replays = run((100, "gfx1100"))

    assert (finding["fault_class"], replays) == ("arch_mismatch", 0)
    assert "gfx942" in finding["summary"]
    assert "gfx1100" in finding["summary"]


@pytest.mark.parametrize(("strict", "fault_class"), [("", "replay_pass"), ("1", "arch_mismatch")])
def test_another_architecture_alone_is_a_caveat_unless_strict(run, strict, fault_class):
    finding, _ = run((100, "gfx950"), HRR_STRICT_ARCH=strict)

    assert finding["fault_class"] == fault_class
    assert (Note.OTHER_ARCHITECTURE in notes_of(finding)) == (not strict)
    reason = WhyNoReplay.OTHER_ARCHITECTURE(captured="gfx942", present=["gfx950"])
    assert str(reason) in " ".join([finding["summary"], *finding["notes"]])


@pytest.mark.parametrize(("device", "exposed"), [(0, "2"), (1, "2,1"), (2, "2,1,0")])
def test_as_many_gpus_are_exposed_as_the_capture_needs(calls, run, device, exposed):
    calls.set_device(7)
    calls.set_device(device)
    calls.launch("k")

    finding, _ = run((10, "gfx942"), (20, "gfx942"), (30, "gfx942"))

    assert finding["replay"]["visible_devices"] == exposed


def test_too_few_gpus_are_an_obstacle(calls, run):
    calls.set_device(1)
    calls.launch("k")

    finding, replays = run((10, "gfx942"))

    assert (finding["fault_class"], replays) == ("no_device", 0)


@pytest.mark.parametrize(
    ("skip", "fault_class", "replays"), [("", "replay_oom", 0), ("1", "replay_pass", 1)]
)
def test_a_peak_beyond_free_memory_is_an_obstacle_unless_skipped(
    calls, run, skip, fault_class, replays
):
    calls.free(calls.malloc(40 * GIB - MIB))

    finding, count = run((30, "gfx942"), HRR_SKIP_COMPAT=skip)

    assert (finding["fault_class"], count) == (fault_class, replays)
    assert (Note.CHECK_OVERRIDDEN in notes_of(finding)) == bool(skip)
    reason = WhyNoReplay.TOO_LITTLE_MEMORY(peak=40 * GIB, free=30 * GIB)
    assert str(reason) in " ".join([finding["summary"], *finding["notes"]])


def test_a_results_folder_inside_the_capture_is_refused(archive, tmp_path):
    (tmp_path / "link").symlink_to(archive.parent)

    for option, path in (
        ("--workdir", archive.parent / "work"),
        ("-o", tmp_path / "link/out.json"),
    ):
        assert "inside the archive" in refusal("run", archive, option, path)
    assert os.listdir(archive.parent) == ["pid-310"]
