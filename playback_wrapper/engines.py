"""Docker and podman as this host has them: which one works, and what would shut a replay out."""

import os
import re
import shutil
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

from playback_wrapper.errors import HostError
from playback_wrapper.jobs import Job, ToolResult, run_tool

DOCKER, PODMAN = "docker", "podman"
SELINUX_MODE = Path("/sys/fs/selinux/enforce")
USE_CRUN = 'Install crun, and set runtime = "crun" under [engine] in containers.conf.'

_ANSWER_SECONDS = 20
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,16}m")
# Docker ends each error with this: "See" in older releases, and "Run" in newer ones.
_POINTER_TO_HELP = re.compile(r"(?:See|Run) '[\w ]+ --help'")
_OPEN_TO_ALL = stat.S_IROTH | stat.S_IWOTH


def is_installed(engine: str, environ: Mapping[str, str]) -> bool:
    return shutil.which(engine, path=environ.get("PATH")) is not None


def choose_engine(environ: Mapping[str, str]) -> str:
    """Take Docker, unless there is podman and `docker` has no daemon or is podman's alias."""
    if not is_installed(PODMAN, environ):
        return DOCKER
    answer = _ask([DOCKER, "version"], environ)
    return DOCKER if answer.status == 0 and "Podman Engine" not in answer.output else PODMAN


def why_engine_fails(engine: str, environ: Mapping[str, str]) -> str | None:
    answer = _ask([engine, "version"], environ)
    return None if answer.status == 0 else last_complaint(answer.output) or "it did not answer"


def find_image_id(engine: str, image: str, environ: Mapping[str, str]) -> str:
    """The line that gives an image's id, without any warnings around it. Empty if none does."""
    answer = _ask([engine, "image", "inspect", "--format", "{{.Id}}", "--", image], environ)
    found = re.search(r"^(?:\w+:)?[0-9a-f]{64,}\n", answer.output, re.MULTILINE)
    return found[0] if found else ""


def last_complaint(output: str) -> str:
    """The last line that says something of its own."""
    lines = map(str.strip, reversed(_COLOUR.sub("", output).split("\n")))
    return next((line for line in lines if line and not _POINTER_TO_HELP.match(line)), "")[:400]


def is_selinux_enforcing() -> bool:
    try:
        return SELINUX_MODE.read_text().strip() == "1"
    except OSError:
        return False


def is_rootless_podman(engine: str) -> bool:
    return engine == PODMAN and os.geteuid() != 0


def why_gpu_is_closed(
    engine: str, devices: Sequence[Path], environ: Mapping[str, str]
) -> str | None:
    """Name a device that we open through a group which the container would lose.

    podman-run(1) says that only crun honours `--group-add keep-groups`.
    """
    closed = next(filter(_needs_another_group, devices), None)
    if closed is None or not is_rootless_podman(engine):
        return None
    answer = _ask([PODMAN, "info", "--format", "runtime={{.Host.OCIRuntime.Name}}"], environ)
    found = re.search(r"^runtime=(\S+)", answer.output, re.MULTILINE)
    if found is None or "crun" in found[1]:
        return None
    return (
        f"Rootless podman uses {found[1]}, which drops the group through which you open {closed}."
    )


def _needs_another_group(device: Path) -> bool:
    try:
        status = device.stat()
    except OSError:
        return False
    is_own = status.st_uid == os.geteuid() or status.st_gid == os.getegid()
    is_public = status.st_mode & _OPEN_TO_ALL == _OPEN_TO_ALL
    return status.st_gid in os.getgroups() and not (is_own or is_public)


def _ask(command: list[str], environ: Mapping[str, str]) -> ToolResult:
    try:
        return run_tool(Job(command, environ), _ANSWER_SECONDS)
    except HostError as error:
        return ToolResult(None, str(error))
