import os
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.builder import MIB, Builder, scalar
from tests.support.playback import Playback

# Each process that imports numpy would start threads that spin, and nothing here uses them.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

_SMI_TOOLS = ("rocm-smi", "amd-smi")
_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=40, derandomize=True, **_COMMON)
settings.register_profile(
    "fuzz", max_examples=int(os.environ.get("FUZZ_EXAMPLES", 5000)), **_COMMON
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def path_without_smi_tools(tmp_path_factory):
    """A folder that has one gives way to links to its other programs."""
    folders = [Path(sys.executable).parent]
    for folder in dict.fromkeys(Path(each).resolve() for each in os.get_exec_path()):
        if any((folder / tool).exists() for tool in _SMI_TOOLS):
            programs = [each for each in folder.iterdir() if each.name not in _SMI_TOOLS]
            folder = tmp_path_factory.mktemp("bin")
            for each in programs:
                (folder / each.name).symlink_to(each)
        folders.append(folder)
    return os.pathsep.join(map(str, folders))


@pytest.fixture(scope="session")
def hosts(tmp_path_factory):
    """pytest lists its whole folder to number each new one, so these are kept out of it."""
    return tmp_path_factory.mktemp("hosts")


@pytest.fixture(autouse=True)
def private_environment(monkeypatch, hosts, path_without_smi_tools):
    """No test sees the host's ROCm settings or GPUs, or shares a work directory or a GPU lock."""
    monkeypatch.setenv("PATH", path_without_smi_tools)
    prefixes = ("HRR_", "HIP_", "ROCR_", "ROCM_", "CUDA_", "HSA_", "CLR_", "CONDA_", "SLURM_")
    for name in list(os.environ):
        if name != "HRR_TRIAGE_TEST_DATA" and (
            name.startswith(prefixes) or name in ("GPU", "NO_COLOR")
        ):
            monkeypatch.delenv(name)
    folder = Path(tempfile.mkdtemp(dir=hosts))
    monkeypatch.setenv("HRR_TRIAGE_WORKDIR", str(folder / "work"))
    monkeypatch.setenv("HRR_TRIAGE_LOCK_DIR", str(folder))
    monkeypatch.setenv("ROCM_PATH", str(folder / "rocm"))


@pytest.fixture
def playback(tmp_path):
    def install(name="playback", **behaviour):
        return Playback(tmp_path / name, **behaviour)

    return install


@pytest.fixture
def archive(tmp_path):
    """A crashed capture. Event 6 launches `gather`, whose argument 1 is the 4 MiB of event 2."""
    calls = Builder()
    calls.fat_binary()
    out = calls.malloc(MIB)
    table = calls.malloc(4 * MIB, at=0x7F2B_0000_0000)
    calls.upload(table, b"rows")
    calls.launch("fill", out)
    calls.read_back(out, b"filled")
    calls.launch("gather", out, table, scalar(7))
    calls.launch("scale", out)
    return calls.write(tmp_path / "capture.hrr")
