"""The command reference, from the program's own help."""

from collections.abc import Iterator
from typing import Any

import typer

from triage.cli.app import make_app

_INTRODUCTION = """\
# Commands

`make generate` writes this page from the program's help. Exit statuses and environment variables
are in [Running it](running.md).
"""


def render() -> str:
    return "\n".join(
        [_INTRODUCTION, *_iter_sections(typer.main.get_command(make_app()), "hrr-triage", None)]
    )


def _iter_sections(command: Any, name: str, parent: Any) -> Iterator[str]:
    settings = command.context_settings | {"terminal_width": 96}
    context = typer.Context(command, parent, name, **settings)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    for child_name, child in getattr(command, "commands", {}).items():
        yield from _iter_sections(child, child_name, context)
