import contextlib
import gzip
import json
import os
import shlex
import shutil
import stat
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.support.commands import COMMAND, refusal, report, snapshot_of, started, triage
from tests.support.logs import STARTED, bracket, fault, summary
from tests.support.packs import INDEX_KERNEL, TENSOR, files_of, pack, write_job
from triage.errors import TriageError
from triage.workflows.options import Progress, ReplayOptions
from triage.workflows.packed import members
from triage.workflows.packed.homes import is_home
from triage.workflows.packed.sources import Need, Saved, open_archive, open_run, open_saved

FAULT = f"[rank1]: {fault(TENSOR + (1 << 32) + (20 << 20))}\n"
QUIET = Progress()


@pytest.fixture
def job(tmp_path):
    write_job(tmp_path / "job/capture.hrr")
    (tmp_path / "job/console.log").write_text(FAULT)
    return files_of(tmp_path / "job")


def unpacked(pattern="*"):
    paths = Path(os.environ["HRR_TRIAGE_WORKDIR"]).glob(f"unpacked/*/[!.]*/**/{pattern}")
    return sorted(path.name for path in paths if path.is_file())


def odd(name, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, "console.log"
    return info


def zipped_link():
    info = zipfile.ZipInfo("latest")
    info.external_attr = (stat.S_IFLNK | 0o777) << 16
    return info


@pytest.mark.parametrize("suffix", ["tar", "tar.gz", "tar.xz", "tar.bz2", "tar.zst", "zip"])
def test_every_format_is_unpacked_byte_for_byte_whatever_its_name(job, tmp_path, suffix):
    path = pack(tmp_path / f"job.{suffix}", job).rename(tmp_path / "download")

    capture = open_archive(path, Need.EVERYTHING, QUIET)

    assert files_of(capture) == files_of(tmp_path / "job/capture.hrr")


def test_a_tar_file_may_start_with_a_name_that_looks_like_compression(tmp_path):
    assert report("analyze", pack(tmp_path / "job.tar", {"BZh.log": FAULT}))["outcome"] == "MAF"


def test_a_pack_gives_the_finding_that_its_files_give(job, tmp_path):
    path, keys = pack(tmp_path / "job.tar.gz", job), ("summary", "problems", "blind_spots", "notes")
    folder = (tmp_path / "job/capture.hrr", "--original-log", tmp_path / "job/console.log")

    packed, plain = (report("run", *words, "--no-replay") for words in ([path], folder))

    assert [packed[key] for key in keys] == [plain[key] for key in keys]
    assert (packed["outcome"], packed["process"]) == ("MAF", "pid-7001")
    assert packed["evidence"][0]["source"] == f"{path}/console.log"
    # Only the fat binary of each rank.
    assert len(unpacked("*.blob")) == 2
    analyzed = report("analyze", path)
    assert (analyzed["summary"], analyzed["original"]) == (packed["summary"], packed["original"])


def test_the_commands_that_read_only_records_unpack_only_those(job, tmp_path):
    path = pack(tmp_path / "job.zip", job | {"checkpoint.pt": "weights"})

    assert len(report("info", path)["processes"]) == 2
    assert "hipMalloc" in triage("events", path).stdout
    assert report("explain", path, hex(TENSOR))["process"] == "pid-7000"
    assert report("timeline", path, "-o", tmp_path / "t.json")["problems"] == 0
    report("doctor", "--archive", path)

    assert set(unpacked()) == {"events.bin", "manifest.json", "left-packed.json"}


def test_a_blob_that_the_pack_lacks_is_still_missing(job, tmp_path):
    lost = next(n for n, data in job.items() if "7001" in n and data.startswith(b"batch"))
    del job[lost]

    finding = report("analyze", "--archive", pack(tmp_path / "job.tar", job))

    assert [(p["kind"], Path(lost).stem in str(p)) for p in finding["problems"]] == [
        ("missing_blob", True)
    ]


@pytest.mark.parametrize("name", ["job.tgz", "it's\tmy job.tgz"])
def test_advice_works_as_pasted_once_the_copy_is_gone(job, tmp_path, name, monkeypatch):
    monkeypatch.setenv("HRR_TRIAGE_WORKDIR", str(work := tmp_path / "o'work"))
    finding = report("analyze", pack(tmp_path / name, job))
    steps = [step.partition(": hrr-triage ")[2] for step in finding["next_steps"]]
    commands = [step for step in steps if step.startswith(("explain", "events"))]
    commands.append(finding["reproduce_command"].removeprefix("hrr-triage "))

    assert len(commands) > 1 and "unpacked" not in json.dumps(finding)
    for command in commands:
        shutil.rmtree(work)
        subprocess.run(["bash", "-c", f"{shlex.join(COMMAND)} {command}"], cwd="/", check=True)


def test_a_replay_gets_the_rest_and_its_command_is_the_one_that_ran(job, tmp_path, playback):
    finding = report("analyze", pack(tmp_path / "job.tgz", job))

    replayed = report("run", finding["archive"], *playback().options)

    assert replayed["fault_class"] == "replay_pass"
    assert len(unpacked("*.blob")) == 8 and not unpacked("left-packed.json")
    assert Path(shlex.split(replayed["replay"]["command"])[-1]).is_dir()


def test_diff_takes_two_ranks_of_a_pack(job, tmp_path):
    ranks = [pack(tmp_path / "job.zip", job) / f"capture.hrr/pid-700{n}" for n in (0, 1)]

    found = report("diff", *ranks)

    assert (found["identical"], found["a"], found["b"]) == (True, *map(str, ranks))


def test_a_copy_that_has_long_been_idle_is_removed(job, tmp_path):
    old, recent = (
        open_archive(pack(tmp_path / name, job), Need.RECORDS, QUIET) for name in ("a.tar", "b.tar")
    )
    os.utime(next(filter(is_home, old.parents)), (0, 0))

    open_archive(pack(tmp_path / "c.tar", job), Need.RECORDS, QUIET)

    assert (old.exists(), recent.exists()) == (False, True)


def test_a_copy_is_kept_mended_and_never_taken_for_a_new_pack(job, tmp_path):
    path = pack(tmp_path / "job.tar", job)
    capture = open_archive(path, Need.EVERYTHING, QUIET)
    before, lost = snapshot_of(capture), next(capture.rglob("*.blob"))
    lost.unlink()

    assert open_archive(path, Need.EVERYTHING, QUIET) == capture
    assert [p for p, state in snapshot_of(capture).items() if before[p] != state] == [lost]
    times = path.stat()
    os.utime(pack(path, job), ns=(times.st_atime_ns, times.st_mtime_ns))
    assert open_archive(path, Need.RECORDS, QUIET) != capture
    assert stat.S_IMODE(next(filter(is_home, capture.parents)).stat().st_mode) == 0o700


def test_minimize_takes_a_pack(archive, tmp_path, playback):
    path = pack(tmp_path / "flat.tar", files_of(archive))
    options = playback(action="fault", kernel="gather").options

    assert report("minimize", path, "-o", tmp_path / "small", *options)["verified"]


def test_commands_can_open_one_pack_at_once(job, tmp_path):
    command = ("analyze", pack(tmp_path / "job.tar.xz", job), "--format", "json")

    with contextlib.ExitStack() as stack:
        running = [stack.enter_context(started(*command)) for _ in range(3)]
        findings = {process.communicate()[0] for process in running}

    assert [json.loads(text)["outcome"] for text in findings] == ["MAF"]


def test_logs_are_found_in_a_tar_in_a_zip(tmp_path):
    logs = {f"logs/rank{n}.log": "step 1\n" for n in range(3)} | {"logs/._rank3.log": fault()}
    logs["logs/rank3.log.gz"] = gzip.compress(bracket(INDEX_KERNEL).encode())
    inner = pack(tmp_path / "logs.tar.gz", logs).read_bytes()
    path = pack(tmp_path / "artifact.zip", {"logs.tar.gz": inner, "output": summary()})

    result = triage("analyze", path, "--format", "json")

    finding = json.loads(result.stdout)
    assert (finding["kernel_name"], len(finding["sources"])) == (INDEX_KERNEL, 4)
    assert "not named as a log: output" in result.stderr
    assert report("analyze", path / "output")["outcome"] == "PASS"
    (log,) = open_saved(Saved([f"{path}/logs.tar.gz/logs/rank0.log"], [], [], None), QUIET).logs
    assert Path(log).read_text() == "step 1\n"
    with pytest.raises(TriageError, match="packed too deeply"):
        open_archive(pack(tmp_path / "c.tar", {"a.zip": path.read_bytes()}), Need.RECORDS, QUIET)


def test_one_of_several_captures_is_named_by_its_path_in_the_pack(job, tmp_path):
    both = {f"{night}/{name}": data for night in "ab" for name, data in job.items()}
    path = pack(tmp_path / "two.tar", both)

    assert f"{path}/a/capture.hrr and {path}/b/capture.hrr" in refusal("info", path)
    assert open_archive(path / "b/capture.hrr/pid-7001", Need.RECORDS, QUIET).name == "pid-7001"
    (tmp_path / "work").mkdir()
    open_archive(path / "b/capture.hrr/pid-7001", Need.RECORDS, QUIET, tmp_path / "work")
    assert [p.parts[-4] for p in (tmp_path / "work").rglob("events.bin")] == ["b", "b"]
    with pytest.raises(TriageError, match="holds no c"):
        open_archive(path / "c", Need.RECORDS, QUIET)


@pytest.mark.parametrize(
    ("logs", "taken"),
    [
        ({"capture.hrr.log": FAULT, "build.log": ""}, ["capture.hrr.log"]),
        ({"rank0.log": "", "rank1.log": FAULT, "again.log": STARTED}, ["rank0.log", "rank1.log"]),
        ({}, ["job.log"]),
    ],
)
def test_run_takes_the_captured_runs_logs(job, tmp_path, logs, taken):
    del job["console.log"]
    (tmp_path / "job.log").write_text(FAULT)

    _, found = open_run(pack(tmp_path / "job.tar", job | logs), [], ReplayOptions(None), QUIET)

    assert [Path(log).name for log in found] == taken


@pytest.mark.parametrize(
    ("name", "member", "words"),
    [
        ("a.tar", odd("latest", tarfile.SYMTYPE), "latest in it is a link"),
        ("a.tar", odd("twin.log", tarfile.LNKTYPE), "twin.log in it is a link"),
        ("a.tar", odd("pipe.log", tarfile.FIFOTYPE), "a device or a pipe"),
        ("a.tar", odd("a/../../out.log"), "leads out of it"),
        ("a.tar", odd("/out.log"), "leads out of it"),
        ("a.tar", odd("console.log/under.log"), "Cannot unpack"),
        ("a.zip", zipped_link(), "latest in it is a link"),
        ("a.zip", "..\\out.log", "leads out of it"),
    ],
)
def test_what_could_do_harm_is_refused_and_leaves_nothing(tmp_path, name, member, words):
    path = pack(tmp_path / name, {"console.log": FAULT}, member)

    with pytest.raises(TriageError, match=words):
        open_saved(Saved([str(path)], [], [], None), QUIET)

    assert unpacked() == []


def test_a_members_name_stays_text(tmp_path):
    path = pack(tmp_path / "a.tar", {}, odd("\x1b[2J\nx", tarfile.SYMTYPE))

    assert "\\x1b[2J\\x0ax in it is a link" in refusal("analyze", path)


@pytest.mark.parametrize(
    ("limit", "words"), [("MAX_BYTES", "over the limit"), ("MAX_MEMBERS", "members")]
)
def test_a_pack_past_a_limit_is_refused(job, tmp_path, monkeypatch, limit, words):
    monkeypatch.setattr(members, limit, 5)

    with pytest.raises(TriageError, match=words):
        open_archive(pack(tmp_path / "job.zip", job), Need.RECORDS, QUIET)


def test_a_pack_does_not_fill_the_disk(job, tmp_path, monkeypatch):
    full = shutil.disk_usage("/")._replace(free=9)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)

    with pytest.raises(TriageError, match="only 9 bytes free"):
        open_archive(pack(tmp_path / "job.zip", job), Need.RECORDS, QUIET)


@pytest.mark.parametrize("suffix", ["tar", "tar.gz", "tar.xz", "zip"])
def test_a_pack_that_was_cut_does_not_pass_for_fewer_ranks(job, tmp_path, suffix):
    path = pack(tmp_path / f"job.{suffix}", job)
    size = path.stat().st_size - 100
    if suffix == "tar":
        with tarfile.open(path) as file:
            size = next(info.offset for info in file if "pid-7001" in info.name)
    os.truncate(path, size)

    with pytest.raises(TriageError, match="Cannot unpack"):
        open_archive(path, Need.RECORDS, QUIET)


def test_a_pack_is_not_written_over_or_read_as_a_log(job, tmp_path):
    path = pack(tmp_path / "job.tar.gz", job)
    (tmp_path / "a.7z").write_bytes(b"7z\xbc\xaf\x27\x1c")

    assert "one of the inputs" in refusal("info", path / "capture.hrr", "-o", path)
    assert "Save it" in refusal("analyze", "-", input=path.read_bytes())
    assert "holds no log" in refusal("analyze", pack(tmp_path / "empty.tgz", {}))
    assert "is a 7z file" in refusal("analyze", tmp_path / "a.7z")
