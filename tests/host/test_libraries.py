import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import environment, lacking, report, triage, write_program
from tests.support.libraries import COMGR, HIP, application, compile_c, install, library, rocm
from tests.support.logs import notes_of
from triage.wording.notes import Note

RPATH, RUNPATH = "-Wl,--disable-new-dtags,-rpath,{}", "-Wl,--enable-new-dtags,-rpath,{}"


@pytest.fixture
def two(tmp_path):
    return rocm(tmp_path / "new"), rocm(tmp_path / "old", hip_version=".1.0")


def examine(program, **env):
    found = report("doctor", "--program", program, env=env)
    checks = {check["id"]: check for check in found["checks"]}
    loading = {copy["real_path"] for copy in found["libraries"] if copy["would_load"]}
    return checks["comgr_matches_runtime"], checks["hsa_matches_runtime"], loading


def really_loaded(program, **env):
    maps = subprocess.run(
        [program], env=environment(**env), capture_output=True, text=True, check=True
    ).stdout
    return set(re.findall(r"/\S+/lib(?:amd|hsa)\S+", maps))


@pytest.mark.parametrize(
    ("link", "variables", "statuses"),
    [
        (None, {"LD_LIBRARY_PATH": "{new}:{old}"}, ("ok", "ok")),
        (RUNPATH, {"LD_LIBRARY_PATH": "{old}"}, ("ok", "ok")),
        (RPATH, {"LD_LIBRARY_PATH": "{old}"}, ("ok", "ok")),
        (RPATH, {"LD_PRELOAD": "{old}/" + HIP}, ("error", "error")),
        (None, {"LD_LIBRARY_PATH": "{new}", "LD_PRELOAD": "{old}/" + COMGR}, ("error", "ok")),
        (None, {"LD_LIBRARY_PATH": "{old}", "LD_PRELOAD": "{new}/" + COMGR}, ("error", "ok")),
        (
            None,
            {"LD_LIBRARY_PATH": "{new}", "LD_PRELOAD": "{old}/libhsa-runtime64.so.1"},
            ("ok", "error"),
        ),
    ],
)
def test_the_prediction_is_what_the_real_loader_does(tmp_path, two, link, variables, statuses):
    new, old = two
    app = application(tmp_path / "app", new, *([link.format(new)] if link else []))
    env = {name: value.format(new=new, old=old) for name, value in variables.items()}

    comgr, hsa, loading = examine(app, **env)

    assert loading == really_loaded(app, **env)
    assert (comgr["status"], hsa["status"]) == statuses


def test_a_conflict_gives_both_remedies_with_real_paths_and_names_the_environment(tmp_path, two):
    new, old = two
    app = application(tmp_path / "app", new)

    comgr, _, _ = examine(app, LD_LIBRARY_PATH=new, LD_PRELOAD=old / COMGR)

    assert f"{new}/libamd_comgr" in comgr["fix"]
    assert f"{old}/libamdhip64" in comgr["fix"]
    assert f"{app} in this shell's environment" in comgr["message"]


def test_every_copy_is_listed_once_in_loader_order(tmp_path, two):
    new, old = two
    (tmp_path / "alias").symlink_to(new.parent)
    env = {"LD_LIBRARY_PATH": f"{old}:{new}:{tmp_path}/alias/lib", "ROCM_PATH": tmp_path / "alias"}

    copies = report("doctor", "--program", application(tmp_path / "app", new), env=env)["libraries"]

    ours = [c for c in copies if c["library"] == "libamdhip64" and str(tmp_path) in c["path"]]
    assert [(c["version"], c["installation"], c["source"], c["would_load"]) for c in ours] == [
        ("7.1.0", str(old.parent), "LD_LIBRARY_PATH", True),
        ("7.15.26300", str(new.parent), "LD_LIBRARY_PATH", False),
    ]


def test_a_conda_runtime_keeps_its_own_libraries(tmp_path, two):
    (tmp_path / "env/conda-meta").mkdir(parents=True)
    install(tmp_path / "env/lib", flags=[RPATH.format("$ORIGIN/.")])
    app = application(
        tmp_path / "env/bin/app", tmp_path / "env/lib", RPATH.format("$ORIGIN/../lib")
    )

    comgr, hsa, loading = examine(app, LD_LIBRARY_PATH=two[0])

    assert loading == really_loaded(app, LD_LIBRARY_PATH=two[0])
    assert (comgr["status"], hsa["status"]) == ("ok", "ok")


@pytest.mark.parametrize(("package", "status"), [("_rocm_sdk_devel", "ok"), ("torch", "error")])
def test_sibling_sdk_wheels_are_one_installation_inside_a_longer_root(tmp_path, package, status):
    site = tmp_path / "env/lib/python3.12/site-packages"
    (tmp_path / "env/conda-meta").mkdir(parents=True)
    install(site / "_rocm_sdk_core/lib", flags=[RUNPATH.format("$ORIGIN")])
    library(site / package / "lib" / COMGR, "int x;")
    python = compile_c(tmp_path / "env/bin/python3", "int main(void) { return 0; }")

    comgr, _, _ = examine(python, LD_LIBRARY_PATH=site / package / "lib")

    assert comgr["status"] == status


def test_a_copy_from_no_known_root_is_unknown(tmp_path, two):
    stray = library(tmp_path / "stray" / COMGR, "int x;")

    comgr, _, _ = examine(
        application(tmp_path / "app", two[0]), LD_LIBRARY_PATH=f"{stray.parent}:{two[0]}"
    )

    assert (comgr["status"], "no known installation" in comgr["message"]) == ("unknown", True)


def test_a_runtime_that_ships_no_comgr_is_in_no_conflict(tmp_path, two):
    bare = rocm(tmp_path / "bare", comgr=False)
    app = application(tmp_path / "app", bare)

    with_other, _, _ = examine(app, LD_LIBRARY_PATH=f"{bare}:{two[0]}")
    with_none, _, _ = examine(app, LD_LIBRARY_PATH=bare)

    assert (with_other["status"], "ships no" in with_other["message"]) == ("unknown", True)
    assert with_none["status"] == "error"


def test_debians_runtime_is_healthy_and_cannot_capture(tmp_path):
    runtime = next(Path("/usr/lib").glob("*/libamdhip64.so.5"), None) or lacking("libamdhip64-5")
    app = compile_c(
        tmp_path / "app", "int hipInit(int); int main(void) { return hipInit(0); }", runtime
    )

    found = report("doctor", "--program", app)

    statuses = {check["id"]: check["status"] for check in found["checks"]}
    assert [
        statuses[key] for key in ("comgr_matches_runtime", "hsa_matches_runtime", "capture")
    ] == ["ok", "ok", "warning"]
    assert any(c["would_load"] and "libamd_comgr.so.2" in c["path"] for c in found["libraries"])


def test_the_finding_the_json_and_the_text_say_the_same(archive, playback, two):
    stand_in, (new, old) = playback(), two
    env = {"ROCM_PATH": new.parent, "LD_PRELOAD": old / COMGR}
    doctor = ("doctor", "--playback", stand_in.path)

    (check,) = [c for c in report(*doctor, env=env)["checks"] if c["id"] == "comgr_matches_runtime"]

    assert check["status"] == "error"
    assert check["fix"] in " ".join(triage(*doctor, env=env).stdout.split())
    assert check["fix"] in " ".join(report("run", archive, *stand_in.options, env=env)["notes"])


@pytest.mark.parametrize(
    ("side", "env", "fault_class", "has_caveat"),
    [
        (0, {"HRR_STRICT_VERSION": 1}, "replay_pass", False),
        (1, {}, "replay_pass", True),
        (1, {"HRR_CONTINUE": 1}, "replay_pass", True),
        (1, {"HRR_SKIP_COMPAT": 1}, "replay_pass", False),
        (1, {"HRR_STRICT_VERSION": 1}, "library_mismatch", False),
    ],
)
def test_version_skew_warns_and_goes_on_unless_strict(
    archive, playback, two, side, env, fault_class, has_caveat
):
    finding = report(
        "run", archive, *playback().options, env={"ROCM_PATH": two[side].parent, **env}
    )

    assert (finding["fault_class"], Note.VERSION_SKEW in notes_of(finding)) == (
        fault_class,
        has_caveat,
    )


def test_a_program_that_is_examined_is_never_run(tmp_path):
    script = write_program(tmp_path / "app", f"touch {tmp_path}/ran")

    report("doctor", "--program", script)

    assert os.listdir(tmp_path) == ["app"]
