"""Options that several commands share."""

import functools
import inspect
import math
import re
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, BadParameter, Option

from triage.cli.console import redact_messages
from triage.workflows.options import ReplayMode, ReplayOptions

_Command = Callable[..., None]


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
        raise BadParameter(f"{text!r} is not a number of seconds, 0 or more.")
    return seconds


def parse_hex(text: str) -> int:
    if text == "(nil)":
        return 0
    if not re.fullmatch(r"(0[xX])?[0-9a-fA-F]{1,16}", text):
        raise BadParameter(f"{text!r} is not a hexadecimal number such as 0x7f2a4c400000.")
    return int(text, 16)


def parse_seqs(text: str) -> range:
    found = re.fullmatch(r"([0-9]{0,19})(?:(:|-|\.\.)([0-9]{0,19}))?", text)
    if found is None or not text:
        raise BadParameter(f"{text!r} is not a range such as 100:200, 100: or :200.")
    last = found[3] if found[2] else found[1]
    seqs = range(int(found[1] or 0), int(last) + 1 if last else 1 << 64)
    if not seqs:
        raise BadParameter(f"The range {text} ends before it starts.")
    return seqs


def _parse_gpu(text: str) -> str:
    if not re.fullmatch(r"((0|[1-9][0-9]{0,3}|GPU-[0-9a-f]+),)+", f"{text},"):
        raise BadParameter(f"{text!r} is not a HIP ordinal, a GPU-<uuid>, or a list of them.")
    return text


def seconds(help_text: str, **settings: Any) -> Any:
    return Option(parser=parse_seconds, metavar="SECONDS", help=help_text, **settings)


def option(name: str, metavar: str, help_text: str, **settings: Any) -> Any:
    return Option(name, metavar=metavar, help=help_text, **settings)


def output(metavar: str, help_text: str) -> Any:
    return Option("-o", "--output", metavar=metavar, help=help_text)


ARCHIVE_HELP = "A capture root or one pid-N folder, or a tar or zip file of it."
Archive = Annotated[Path, Argument(metavar="ARCHIVE", help=ARCHIVE_HELP)]
_RECORDING = "A capture root, one pid-N folder, or a log with the runtime's trace; packed or not."
ArchiveOrLog = Annotated[Path, Argument(metavar="ARCHIVE|LOG", help=_RECORDING)]
_COMMAND = Argument(metavar="-- COMMAND...", help="The program and its arguments.")
Command = Annotated[list[str], _COMMAND]
Process = Annotated[str | None, Option(metavar="PID", help="The process to take, as N or pid-N.")]
_FORMAT = Option("--format", help="The report's format.")
PlainFormat = Annotated[Format, _FORMAT]
_BRIEF = Option("--brief", help="With --format json: only the answer, in 6 KB.")
_DETAILS = Option("--details", help="Print all of a text finding, not one screen.")
Output = Annotated[Path | None, output("FILE", "Also write the report here.")]
NewFolder = Annotated[Path, output("DIR", "A new or empty folder.")]
_REDACT_HELP = "Take out host names, user names and home paths."
Redact = Annotated[
    bool, Option("--redact", help=_REDACT_HELP, callback=redact_messages, is_eager=True)
]
Known = Annotated[Path | None, option("--known", "FILE", "Label known issues from this YAML file.")]
_SYMBOLS_HELP = "Your own build with line tables, for the source line of the failure."
_SYMBOLS = option("--symbols", "FILE", _SYMBOLS_HELP, exists=True, dir_okay=False)
Symbols = Annotated[Path | None, _SYMBOLS]
_ORIGINAL_LOG = option("--original-log", "FILE", "The captured run's own log. Repeatable.")
OriginalLogs = Annotated[list[str] | None, _ORIGINAL_LOG]
_VERDICTS = "Exit 0 for PASS, 10 for a workload failure, 125 for all else."
ExitCode = Annotated[bool, Option("--exit-code", help=_VERDICTS)]
ProblemExitCode = Annotated[bool, Option("--exit-code", help="Exit 10 if there is a problem.")]
_SEQ = option("--seq", "FIRST:LAST", "Only these events, both included.", parser=parse_seqs)
Seqs = Annotated[range | None, _SEQ]
_STEPS_HELP = "The work that executing suspects on the CPU may take; 0 turns it off."
ExecuteSteps = Annotated[int, option("--execute-steps", "N", _STEPS_HELP, min=0, max=10**12)]

Budget = Annotated[float, seconds("With --deep, make no more runs after this long; 0 lifts it.")]


class View(NamedTuple):
    """How a finding is handed over."""

    format: FindingFormat
    is_short: bool
    output: Path | None = None
    redact: bool = False
    exit_code: bool = False


def _view_of(
    report_format: Annotated[FindingFormat, _FORMAT] = FindingFormat.TEXT,
    brief: Annotated[bool, _BRIEF] = False,
    details: Annotated[bool, _DETAILS] = False,
    output: Output = None,
    redact: Redact = False,
    exit_code: ExitCode = False,
) -> View:
    if brief and (details or report_format is not FindingFormat.JSON):
        raise BadParameter("--brief shortens JSON. Add --format json, and leave out --details.")
    is_short = brief or (report_format is FindingFormat.TEXT and not details)
    return View(report_format, is_short, output, redact, exit_code)


def check_budget(budget: float, deep: bool) -> None:
    if budget and not deep:
        raise BadParameter("--budget bounds the runs of --deep. Add that, or use --timeout.")


NoReplay = Annotated[bool, Option("--no-replay", help="Do everything but the replay.")]
_PLAYBACK = option("--playback", "PATH", "An hrr-playback. Of several, one that fits is taken.")
Playbacks = Annotated[list[Path] | None, _PLAYBACK]


_MODE = Option("--replay", help="Where to replay. native tries even with no GPU.")
_IMAGE = option("--image", "IMAGE", "The container image to replay in.", envvar="HRR_DOCKER_IMAGE")
_GPU_HELP = "The HIP ordinal. Default: the emptiest."
_GPU = option("--gpu", "N", _GPU_HELP, envvar="GPU", parser=_parse_gpu)
_TIMEOUT = seconds("The limit on one replay; 0 lifts it.", envvar="HRR_REPLAY_TIMEOUT")
_STALL_TIMEOUT = seconds("No progress for this long is a hang; 0 lifts it.")
_NO_SYNC = Option("--no-sync", help="Do not wait after each launch. This keeps races.")
_REPEAT = Option(min=1, metavar="N", help="Replay N times, for a flaky failure.")
_PLAYBACK_ARGUMENT = option("--playback-arg", "ARG", "Pass this word on to playback. Repeatable.")
_WORKDIR = Option(envvar="HRR_TRIAGE_WORKDIR", metavar="DIR", help="Where replay logs go.")


def _replay_options_of(
    mode: Annotated[ReplayMode, _MODE] = ReplayMode.AUTO,
    image: Annotated[str | None, _IMAGE] = None,
    playbacks: Playbacks = None,
    playback_arguments: Annotated[list[str] | None, _PLAYBACK_ARGUMENT] = None,
    gpu: Annotated[str | None, _GPU] = None,
    timeout: Annotated[float, _TIMEOUT] = ReplayOptions.timeout,
    stall_timeout: Annotated[float, _STALL_TIMEOUT] = ReplayOptions.stall_timeout,
    no_sync: Annotated[bool, _NO_SYNC] = False,
    repeat: Annotated[int, _REPEAT] = 1,
    workdir: Annotated[Path | None, _WORKDIR] = None,
) -> ReplayOptions:
    return ReplayOptions(
        mode=mode,
        image=image,
        playbacks=tuple(playbacks or ()),
        playback_arguments=tuple(playback_arguments or ()),
        gpu=gpu,
        timeout=timeout,
        stall_timeout=stall_timeout,
        synchronize=not no_sync,
        repeat=repeat,
        workdir=workdir,
    )


def _offer(name: str, build: Callable[..., object], command: _Command) -> _Command:
    """Offer the flags of `build` in place of a command's parameter, which gets what it returns."""
    flags, own = (inspect.signature(each).parameters for each in (build, command))
    offered = [p for key in own for p in (flags.values() if key == name else [own[key]])]

    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        built = build(**{flag: given.pop(flag) for flag in flags})
        command(**given, **{name: built})

    by_keyword = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in offered]
    with_flags.__signature__ = inspect.Signature(by_keyword)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {p.name: p.annotation for p in offered}
    return with_flags


takes_replay_options = functools.partial(_offer, "options", _replay_options_of)
takes_view = functools.partial(_offer, "view", _view_of)
