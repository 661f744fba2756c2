from typing import Annotated

from typer import Argument, Option

from triage.cli.console import printing


def schema(
    name: Annotated[
        str, Argument(metavar="[NAME]", help="finding, known-issues, or a command's name.")
    ] = "finding",
    list_names: Annotated[bool, Option("--list", help="List the names.")] = False,
) -> None:
    """Print the JSON Schema of an output, or of a known-issue file.

    \b
    Examples:
      hrr-triage schema finding
      hrr-triage schema --list
    """
    from triage.workflows.bundled import schema_names, schema_text

    with printing() as stdout:
        stdout.write("\n".join(schema_names()) + "\n" if list_names else schema_text(name))
