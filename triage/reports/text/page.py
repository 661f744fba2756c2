"""Lays out a terminal report. All text passes through here, and is made inert on the way."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from triage.reports.untrusted import inert

_CODES = {"bold": "1", "red": "1;31", "green": "1;32", "yellow": "1;33", "dim": "2"}


@dataclass(frozen=True)
class Terminal:
    width: int = 80
    colour: bool = False


class Page:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._lines: list[str] = []

    def copy(self) -> "Page":
        page = Page(self._terminal)
        page._lines = [*self._lines]
        return page

    def text(self, text: str, lead: str = "", style: str | None = None, indent: int = 0) -> None:
        """Add text, wrapped under `lead`. A long word such as a path stays whole, to be copied."""
        lead = " " * indent + inert(lead)
        width = max(self._terminal.width - len(lead), 20)
        lines = textwrap.wrap(inert(text), width, break_long_words=False, break_on_hyphens=False)
        for number, line in enumerate(lines or [""]):
            start = self._styled(lead, style) if number == 0 else " " * len(lead)
            rest = line if lead.strip() else self._styled(line, style)
            self._lines.append((start + rest).rstrip())

    def unbroken(self, text: str, indent: int = 4) -> None:
        """Add a command or a name that has to be copied in one piece."""
        self._lines.append(" " * indent + inert(text))

    def heading(self, title: str) -> None:
        self.gap()
        self.text(title, style="bold")

    def gap(self) -> None:
        if self._lines and self._lines[-1]:
            self._lines.append("")

    def bullets(self, title: str, items: Iterable[str]) -> None:
        for number, item in enumerate(items):
            if number == 0:
                self.heading(title)
            self.text(item, "- ", indent=2)

    def rows(
        self, rows: Sequence[tuple[str, str]], indent: int = 0, style: str | None = None
    ) -> None:
        width = max((len(label) for label, _ in rows), default=0) + 2
        for label, text in rows:
            self.text(text, label.ljust(width), style, indent)

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]], numbers: range) -> None:
        """Add one unbroken line for each row. The columns in `numbers` are set to the right."""
        cells = [[inert(cell) for cell in row] for row in (header, *rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            padded = (
                (cell.rjust if column in numbers else cell.ljust)(widths[column])
                for column, cell in enumerate(row)
            )
            line = "  ".join(padded).rstrip()
            self._lines.append(self._styled(line, "bold" if row is cells[0] else None))

    def __str__(self) -> str:
        return "\n".join(self._lines) + "\n"

    def _styled(self, text: str, style: str | None) -> str:
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if style and self._terminal.colour else text
