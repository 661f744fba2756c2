"""Options that several commands share."""

import functools
import inspect
import math
import re
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from triage.workflows.options import ReplayMode, ReplayOptions


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class FindingFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    HTML = "html"


def parse_seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise typer.BadParameter(f"{text!r} is not a number of seconds, 0 or more.")
    return seconds


def parse_hex(text: str) -> int:
    if text == "(nil)":
        return 0
    if not re.fullmatch(r"(0[xX])?[0-9a-fA-F]{1,16}", text):
        raise typer.BadParameter(f"{text!r} is not a hexadecimal number such as 0x7f2a4c400000.")
    return int(text, 16)


def parse_seqs(text: str) -> range:
    found = re.fullmatch(r"([0-9]{0,19})(?:(:|-|\.\.)([0-9]{0,19}))?", text)
    if found is None or not text:
        raise typer.BadParameter(f"{text!r} is not a range such as 100:200, 100: or :200.")
    last = found[3] if found[2] else found[1]
    seqs = range(int(found[1] or 0), int(last) + 1 if last else 1 << 64)
    if not seqs:
        raise typer.BadParameter(f"The range {text} ends before it starts.")
    return seqs


def _parse_gpu(text: str) -> str:
    if not re.fullmatch(r"((0|[1-9][0-9]{0,3}|GPU-[0-9a-f]+),)+", f"{text},"):
        raise typer.BadParameter(f"{text!r} is not a HIP ordinal, a GPU-<uuid>, or a list of them.")
    return text


Archive = Annotated[Path, Argument(metavar="ARCHIVE", help="A capture root, or one pid-N folder.")]
Process = Annotated[str | None, Option(metavar="PID", help="The process to take, as N or pid-N.")]
PlainFormat = Annotated[Format, Option("--format", help="The report's format.")]
AnyFormat = Annotated[FindingFormat, Option("--format", help="The report's format.")]
Output = Annotated[
    Path | None, Option("-o", "--output", metavar="FILE", help="Also write the report here.")
]
Redact = Annotated[bool, Option("--redact", help="Take out host names, user names and home paths.")]
Known = Annotated[
    Path | None, Option(metavar="FILE", help="Label known issues from this YAML file.")
]
OriginalLogs = Annotated[
    list[str] | None,
    Option("--original-log", metavar="FILE", help="The captured run's own log. Repeatable."),
]
ExitCode = Annotated[
    bool,
    Option("--exit-code", help="Exit 0 for PASS, 10 for a workload failure, 125 for all else."),
]
ProblemExitCode = Annotated[bool, Option("--exit-code", help="Exit 10 if there is a problem.")]
Seqs = Annotated[
    range | None,
    Option(
        "--seq", parser=parse_seqs, metavar="FIRST:LAST", help="Only these events, both included."
    ),
]

NoReplay = Annotated[bool, Option("--no-replay", help="Do everything but the replay.")]
Playbacks = Annotated[
    list[Path] | None,
    Option(
        "--playback", metavar="PATH", help="An hrr-playback. Of several, one that fits is taken."
    ),
]


def seconds(help_text: str, **settings: Any) -> Any:
    return Option(parser=parse_seconds, metavar="SECONDS", help=help_text, **settings)


def _replay_options(
    mode: Annotated[
        ReplayMode, Option("--replay", help="Where to replay. native tries even with no GPU.")
    ] = ReplayMode.AUTO,
    image: Annotated[
        str | None,
        Option(
            "--image",
            envvar="HRR_DOCKER_IMAGE",
            metavar="IMAGE",
            help="The container image to replay in.",
        ),
    ] = None,
    playbacks: Playbacks = None,
    gpu: Annotated[
        str | None,
        Option(
            envvar="GPU",
            parser=_parse_gpu,
            metavar="N",
            help="The HIP ordinal. Default: the emptiest.",
        ),
    ] = None,
    timeout: Annotated[
        float, seconds("The limit on one replay; 0 lifts it.", envvar="HRR_REPLAY_TIMEOUT")
    ] = ReplayOptions.timeout,
    stall_timeout: Annotated[
        float, seconds("No progress for this long is a hang; 0 lifts it.")
    ] = ReplayOptions.stall_timeout,
    no_sync: Annotated[
        bool, Option("--no-sync", help="Do not wait after each launch. This keeps races.")
    ] = False,
    repeat: Annotated[
        int, Option(min=1, metavar="N", help="Replay N times, for a flaky failure.")
    ] = 1,
    workdir: Annotated[
        Path | None,
        Option(envvar="HRR_TRIAGE_WORKDIR", metavar="DIR", help="Where replay logs go."),
    ] = None,
) -> ReplayOptions:
    return ReplayOptions(
        mode=mode,
        image=image,
        playbacks=tuple(playbacks or ()),
        gpu=gpu,
        timeout=timeout,
        stall_timeout=stall_timeout,
        synchronize=not no_sync,
        repeat=repeat,
        workdir=workdir,
    )


def takes_replay_options(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the replay flags in place of a command's parameter `options`, and pass them as one."""
    flags, own = (inspect.signature(each).parameters for each in (_replay_options, command))
    offered = [p for name in own for p in (flags.values() if name == "options" else [own[name]])]

    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        options = _replay_options(**{name: given.pop(name) for name in flags})
        command(options=options, **given)

    by_keyword = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in offered]
    with_flags.__signature__ = inspect.Signature(by_keyword)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {p.name: p.annotation for p in offered}
    return with_flags
