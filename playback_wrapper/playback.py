"""What one hrr-playback can do, and the command that replays an archive with it."""

import re
import struct
import tempfile
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from playback_wrapper.container import ContainerSite
from playback_wrapper.errors import HostError
from playback_wrapper.gpus.choice import Selection
from playback_wrapper.jobs import Job, ToolResult, run_tool
from playback_wrapper.native import NativeSite
from playback_wrapper.supervisor import Clocks

_HEARTBEAT_SECONDS = "30"
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,16}m")
_A_YEAR = 365 * 24 * 3600
_FORWARDED = ("HIP_HRR_REPLAY_", "HIP_HRR_D2H_", "HIP_HRR_PTR_", "HSA_", "AMD_")
_EVENT_FILE_OF_NO_VERSION = struct.pack("<IHH", 0x52524845, 0xFFFF, 0)


Site = NativeSite | ContainerSite
"""Where playback runs. Each has a description, a time limit for probes, and makes a job."""


class ReplaySettings(Struct, frozen=True):
    """What can differ from one replay of an archive to the next."""

    clocks: Clocks
    synchronize: bool


class Playback(Struct, frozen=True):
    site: Site
    flags: frozenset[str]
    format_version: int | None
    failure: str | None
    """What it said instead of its usage, if it does not start."""

    @property
    def is_oldest_generation(self) -> bool:
        """Whether it predates tracing, which ROCm/rocm-systems has by 71ee1166d9aa."""
        return bool(self.flags) and "--trace-sync" not in self.flags

    def replay_job(self, archive: Path, selection: Selection, settings: ReplaySettings) -> Job:
        timeout, synchronize = settings.clocks.timeout, settings.synchronize
        # Every generation has these two. --verbose shows each event, which feeds the stall clock,
        # and each pointer in both address spaces.
        flags = ["--verbose", *(["--sync-after-launch"] if synchronize else [])]
        tracing = ["--trace-kernels", *(["--trace-sync"] if synchronize else [])]
        flags += [flag for flag in tracing if flag in self.flags]
        if "--max-wall-seconds" in self.flags:
            # Its own limit of an hour must not fire before ours.
            flags += ["--max-wall-seconds", str(int(timeout) + 60 if timeout else _A_YEAR)]
        variables = {
            "HIP_HRR_REPLAY_PROGRESS_SECONDS": _HEARTBEAT_SECONDS,
            # With core files off, the runtime would otherwise keep the fault's reason to itself.
            "HIP_SKIP_ABORT_ON_GPU_ERROR": "0",
        }
        inherited = self.site.environ.items()
        variables |= {n: v for n, v in inherited if n in variables or n.startswith(_FORWARDED)}
        return self.site.job(flags, archive, variables, selection)

    def info(self, archive: Path) -> ToolResult:
        return run_tool(self.site.job(["--info"], archive), self.site.probe_seconds)


def probe(site: Site) -> Playback:
    """Ask what a playback offers. It ignores an unknown flag, and replays that flag's value."""
    usage = run_tool(site.job(["--help"]), site.probe_seconds)
    flags = frozenset(re.findall(r"^  (--[a-z-]+)", usage.output, re.MULTILINE))
    if not flags:
        said = _COLOUR.sub("", usage.output).strip().rpartition("\n")[2][:400]
        silence = "it did not answer --help" if usage.status is None else f"status {usage.status}"
        return Playback(site, flags, None, said or silence)
    return Playback(site, flags, _format_version(site, flags), None)


def choose_playback(sites: Iterable[Site], format_version: int | None) -> Playback | None:
    """Take the first that reads the format; else one that may; else one that cannot."""
    probed, errors = [], []
    for site in sites:
        try:
            playback = probe(site)
        except HostError as error:
            errors.append(error)
            continue
        if playback.flags and playback.format_version == format_version:
            return playback
        probed.append(playback)
    if errors and not probed:
        raise errors[0]
    probed.sort(key=lambda each: (each.format_version is not None, each.failure is not None))
    return probed[0] if probed else None


def _format_version(site: Site, flags: frozenset[str]) -> int | None:
    if "--version" in flags:
        answer = run_tool(site.job(["--version"]), site.probe_seconds).output
        if found := re.search(r"archive format version *: *(\d{1,5})\b", answer):
            return int(found[1])
    # Older builds say their version only when they refuse an archive.
    with tempfile.TemporaryDirectory(prefix="hrr-triage-probe-") as folder:
        Path(folder, "events.bin").write_bytes(_EVENT_FILE_OF_NO_VERSION)
        answer = run_tool(site.job(["--info"], Path(folder)), site.probe_seconds).output
    found = re.search(r"file=\d+ reader=(\d{1,5})\b", answer)
    return int(found[1]) if found else None
