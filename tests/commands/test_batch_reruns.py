"""What a rerun keeps, and who may read the results."""

import os
import stat

import pytest

from playback_wrapper.interrupts import Interrupt
from tests.support.ci_logs import write_logs
from tests.support.commands import report, write_program
from tests.support.logs import bracket
from triage.workflows.batch.folder import BatchFolder
from triage.workflows.batch.inputs import Input
from triage.workflows.batch.packs import Packs
from triage.workflows.batch.resuming import resume
from triage.workflows.batch.settings import describe_replays
from triage.workflows.batch.worker import Worker
from triage.workflows.options import ReplayMode, ReplayOptions


def test_a_result_is_redone_with_another_playback(archive, playback, tmp_path):
    good, bad = playback("good"), playback("bad", action="fault", kernel="gather")
    command = ("batch", archive, "-o", tmp_path / "out", "--replay", "native")

    runs = [report(*command, env={"HRR_PLAYBACK": each.path}) for each in (bad, bad, good)]

    assert [found["reused"] for found in runs] == [0, 1, 0]


def test_all_that_a_replay_depends_on_is_among_its_settings(tmp_path):
    playback = write_program(tmp_path / "bin/hrr-playback", "")
    write_program(tmp_path / "bin/podman", f"echo WARN $$ >&2; /bin/cat {tmp_path}/id")
    (tmp_path / "lib").mkdir()
    options = {"mode": ReplayMode.PODMAN, "image": "rocm:nightly", "playbacks": (playback,)}

    def settings(more=(), **variables):
        environ = {"PATH": str(playback.parent), **variables}
        return describe_replays(ReplayOptions(**options | dict(more)), environ)

    seen = [settings(), settings(HSA_XNACK="1"), settings({"gpu": "1"})]
    seen.append(settings({"playback_arguments": ("--guard-blocks",)}))
    assert settings(ROCR_VISIBLE_DEVICES="3", HRR_TRIAGE_WORKDIR="/w", HOME="/h") == seen[0]
    for changed in (playback, tmp_path / "lib/libamdhip64.so.7", tmp_path / "id"):
        changed.write_text(f"sha256:{'5e' * 32}\n")
        seen.append(settings())

    assert len(set(seen)) == len(seen)


@pytest.mark.parametrize("behaviour", [{"action": "exit", "kernel": "gather"}, {"version": 4}])
def test_a_result_that_the_host_may_have_caused_is_not_kept(archive, playback, tmp_path, behaviour):
    command = ("batch", archive, "-o", tmp_path / "out", *playback(**behaviour).options)

    assert [report(*command)["reused"] for _ in range(2)] == [0, 0]


def test_a_result_from_a_node_that_could_not_replay_is_not_kept(archive, tmp_path):
    write_logs(tmp_path, **{"capture.hrr": bracket("gather")})
    folder, item = BatchFolder(tmp_path / "out", False, ""), Input(str(archive.parent), True)
    folder.create()
    worker = Worker(folder, ReplayOptions(), [], Packs(tmp_path, replays=True))

    assert worker.triage(item, Interrupt()).kernel_name == "gather"

    assert resume(folder, [item], []) == ([], [item])


def test_redaction_leaves_no_earlier_finding_and_opens_only_what_it_covers(tmp_path):
    logs, out = write_logs(tmp_path / "in", a=bracket("gather"), b=bracket("scale")), tmp_path / "o"
    report("batch", logs, "-o", out)
    assert not any(path.stat().st_mode & stat.S_IROTH for path in (out, *out.rglob("*")))
    (logs / "b.log").unlink()

    runs = [report("batch", logs, "-o", out, "--redact", "--readable") for _ in range(2)]

    assert [found["reused"] for found in runs] == [0, 1]
    paths = [path for path in (out, *out.rglob("*")) if os.stat(path).st_mode & stat.S_IROTH]
    assert set(paths) == {out, *out.rglob("*")} - {out / "done", *out.glob("done/*")}
    assert not any("rack7" in path.read_text() for path in paths if path.is_file())
