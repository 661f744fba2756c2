"""The subcommands, and the one place where errors become a message and an exit status."""

from importlib import import_module
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperCommand, TyperGroup, TyperOption

from triage.cli import skill
from triage.cli.console import complain, printing
from triage.cli.delivery import UNDECIDED, WORKLOAD_FAILED
from triage.errors import INTERRUPTED, TriageError, reason_of
from triage.version import __version__
from triage.workflows import HostError

_JUDGING_COMMANDS = ("run", "analyze", "trace", "batch")
_RUN_A_PROGRAM = ("trace", "capture")
_COMMANDS = (
    *("run", "analyze", "trace", "info", "events", "explain", "doctor", "coverage"),
    *("capture", "minimize", "diff", "batch", "timeline", "schema"),
)
"""In the order of the help. Each is a function in the module of its name."""


class _Command(TyperCommand):
    def get_help_option(self, ctx: Any) -> TyperOption | None:
        return _with_own_printing(super().get_help_option(ctx))


class _Group(TyperGroup):
    def get_help_option(self, ctx: Any) -> TyperOption | None:
        return _with_own_printing(super().get_help_option(ctx))


def _with_own_printing(help_option: TyperOption | None) -> TyperOption | None:
    """Typer's own would exit with 1 if the reader has left."""
    if help_option:
        help_option.callback = _print_help
    return help_option


def _print_help(context: Any, _option: object, is_given: bool) -> None:
    if is_given and not context.resilient_parsing:
        _answer(context.get_help())


def _print_version(is_given: bool) -> None:
    if is_given:
        _answer(f"hrr-triage {__version__}")


def _answer(text: str) -> None:
    with printing() as stdout:
        print(text, file=stdout)
    raise typer.Exit


_VERSION = Option("--version", callback=_print_version, is_eager=True, help="Print the version.")


def _root(version: Annotated[bool, _VERSION] = False) -> None:
    """Say what failed in a crashed HIP program, in which kernel, on which memory.

    \b
    Examples:
      hrr-triage run capture.hrr
      hrr-triage run capture.hrr --no-replay --original-log app.log
      hrr-triage analyze --log crash.log
      hrr-triage trace -- python3 train.py
      hrr-triage doctor
    """


def make_app(wanted: str | None = None) -> typer.Typer:
    """Give it only the wanted command, if that is one, since each takes time to build."""
    app = typer.Typer(
        name="hrr-triage",
        cls=_Group,
        callback=_root,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in [wanted] if wanted in _COMMANDS else _COMMANDS:
        # All that follows the program's name is that program's.
        settings = {"allow_interspersed_args": False} if name in _RUN_A_PROGRAM else None
        function = getattr(import_module(f"triage.cli.{name}"), name)
        app.command(cls=_Command, context_settings=settings)(function)
    skills = typer.Typer(cls=_Group, no_args_is_help=True, callback=skill.skill)
    skills.command(cls=_Command)(skill.install)
    app.add_typer(skills, name="skill")
    return app


def run_command(words: list[str]) -> int | str | None:
    """Give the exit status. An interruption is raised as `KeyboardInterrupt`."""
    arguments = _with_replay_mode(words)
    status = _status_of(arguments)
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    is_judging = "--exit-code" in own and arguments[0] in _JUDGING_COMMANDS
    # To `git bisect run`, any other small status would blame a commit.
    return UNDECIDED if is_judging and status not in (0, WORKLOAD_FAILED) else status


def _status_of(arguments: list[str]) -> int | str | None:
    try:
        make_app(arguments[0] if arguments else None)(arguments, prog_name="hrr-triage")
    except SystemExit as stop:
        # Typer turns an interruption into this status. `capture` passes on its program's.
        if stop.code == INTERRUPTED and arguments[0] != "capture":
            raise KeyboardInterrupt from None
        return stop.code
    except (TriageError, HostError) as error:
        complain(str(error))
    except MemoryError:
        complain("Out of memory. Allow more, or triage one process or part of the log at a time.")
    except OSError as error:
        complain(f"{error.filename or 'System error'}: {reason_of(error)}. Check it, and retry.")
    return 1


def _with_replay_mode(arguments: list[str]) -> list[str]:
    """Read a bare `--replay` as native, as the scripts that this tool replaces do."""
    if "--replay" not in arguments or arguments[0] in _RUN_A_PROGRAM:
        return arguments
    after = arguments.index("--replay") + 1
    has_mode = after < len(arguments) and not arguments[after].startswith("-")
    return arguments if has_mode else [*arguments[:after], "native", *arguments[after:]]
