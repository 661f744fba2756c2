"""A host with the real HIP runtime and four null GPUs. See tests/nullgpu/README.md."""

import platform
import subprocess

from tests.support.commands import ROOT, lacking, program, report, triage
from tests.support.playback import Playback

RUNTIME = ROOT / ".rocm"
NULLGPU = ROOT / "tests/nullgpu"
# In the order of the unmasked ordinals. From the emptiest to the fullest, they are 3, 2, 0 and 1.
PCI = ("0000:65:00.0", "0000:05:00.0", "0000:e5:00.0", "0000:26:00.0")
FIRST_GPU_NODE = 2
_VERDICT = ("outcome", "fault_class", "kernel_name", "fault_address", "gpu_node")


def require_runtime():
    """Skips the test unless the null driver can be built, and the runtime run on it."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        lacking("x86-64 Linux")
    if not (RUNTIME / "installed").exists():
        lacking("the HIP runtime that `make runtime` installs")
    for tool in ("gcc", "make"):
        program(tool)


def build_driver(folder):
    """Builds the null driver in `folder`, or skips the test if it cannot be used here."""
    require_runtime()
    settings = f"BUILD={folder}", f"CC={program('gcc')}"
    subprocess.run([program("make"), "-s", "-C", NULLGPU, *settings], check=True)
    subprocess.run([NULLGPU / "make-root", folder / "root-4", "4"], check=True)
    return folder


class NullHost:
    """Runs commands on that host, where ROCM_PATH and HRR_PLAYBACK are all that a user has set."""

    def __init__(self, driver, folder):
        self.root = driver / "root-4"
        self.log = folder / "nullgpu.log"
        self.playback = Playback(folder / "playback", device="hip")
        self.variables = {"NULLGPU_BUILD": driver, "NULLGPU_LOG": self.log}
        self.variables["NULLGPU_COMPILE_CACHE"] = driver

    @property
    def prefix(self):
        """Puts a command on the host. PATH has no SMI tool: the topology is too thin for one."""
        driver = NULLGPU / "run", "--gpus", "4"
        settings = self.variables | {"NULLGPU_ROOT": self.root}
        user = f"ROCM_PATH={RUNTIME}", f"HRR_PLAYBACK={self.playback.path}", "PATH=/nonexistent"
        return "env", *(f"{k}={v}" for k, v in settings.items()), *driver, "env", *user

    def inject(self, fail, kernel, **others):
        """Makes a dispatch of `kernel` fail. Each keyword is the end of a NULLGPU_ variable."""
        settings = {"fail": fail, "kernel": kernel, **others}
        self.variables |= {f"NULLGPU_{name.upper()}": value for name, value in settings.items()}

    def report(self, *arguments, **options):
        return report(*arguments, prefix=self.prefix, **options)

    def triage(self, *arguments, **options):
        return triage(*arguments, prefix=self.prefix, **options)

    def replay(self, archive, *arguments, **options):
        """The finding of `run`, once `analyze` has given the same verdict on its saved log."""
        finding = self.report("run", archive, *arguments, **options)
        again = report("analyze", "--log", finding["replay"]["log"])
        assert [again[key] for key in _VERDICT] == [finding[key] for key in _VERDICT]
        return finding

    def logged(self, kind):
        """The fields of each line of that kind in the driver's own log."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [
            dict(field.split("=", 1) for field in fields)
            for word, *fields in map(str.split, lines)
            if word == kind
        ]

    @property
    def dispatches(self):
        """The unmasked ordinal and the kernel of each dispatch, but for the runtime's own."""
        return [
            (int(line["node"]) - FIRST_GPU_NODE, line["kernel"])
            for line in self.logged("dispatch")
            if line["kernel"] and not line["kernel"].startswith("__amd_rocclr_")
        ]
