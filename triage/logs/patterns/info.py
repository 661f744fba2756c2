"""The text of `hrr-playback --info`, for one process or for a capture root."""

from collections.abc import Iterator

from triage.logs.patterns.pattern import Pattern, Printer, Values
from triage.logs.regex import linear
from triage.model.observations import Sign


def _table(key: str, row: str, below: Iterator[str]) -> Values:
    """The rows under a heading as lines of tab-separated cells, up to the first other line."""
    rows = []
    for position, line in enumerate(below):
        if found := linear(row).fullmatch(line):
            rows.append("\t".join(found.groups()))
        elif position > 1:
            break
    return {key: "\n".join(rows)}


PATTERNS = (
    Pattern(Printer.INFO, "Complete:     ", r"Complete:     (?P<complete>yes|NO) \(", Sign.FACT),
    Pattern(Printer.INFO, "Events:       ", r"Events:       (?P<events>\d+)\s*$", Sign.FACT),
    Pattern(Printer.INFO, "Kernels:      ", r"Kernels:      (?P<launches>\d+)\s*$", Sign.FACT),
    Pattern(
        Printer.INFO,
        "Event Type Breakdown:",
        r"Event Type Breakdown:",
        Sign.FACT,
        read=lambda _, below: _table("api_table", r"(\w+) +(\d+)", below),
    ),
    Pattern(
        Printer.INFO,
        "Kernel Call Counts:",
        r"Kernel Call Counts:",
        Sign.FACT,
        read=lambda _, below: _table("kernel_table", r"([^\t]*\S) +(\d+)", below),
    ),
    Pattern(
        Printer.INFO,
        "Parent PID   Complete",
        r"PID +Parent PID +Complete",
        Sign.FACT,
        read=lambda _, below: _table("process_table", r"(\d+) +\d+ +(yes|NO) +(\d+) .*", below),
    ),
)
