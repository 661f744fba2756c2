"""What attribution works from, and what it gives back."""

from dataclasses import dataclass, field

from triage.analysis.finding.case import Snapshot
from triage.model.observations import Evidence
from triage.model.operations import Operation
from triage.model.verdicts import Attribution


@dataclass(frozen=True, slots=True)
class Inventory:
    """The kernels of the capture."""

    names: list[str] = field(default_factory=list)
    is_whole: bool = False
    """Every launch is accounted for, under its uncut name."""
    has_graphs: bool = False
    has_namesakes: bool = False
    """Some name stands for several kernels."""


@dataclass(frozen=True, slots=True)
class Scene:
    """What the archive adds to the log."""

    inventory: Inventory
    snapshot: Snapshot | None = None
    unfinished: list[Operation] | None = None
    """None when nothing says what was running."""


@dataclass(slots=True)
class Blame:
    kernel: str | None = None
    ground: Attribution | None = None
    seq: int | None = None
    evidence: list[Evidence] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    candidates: list[tuple[str, int | None, str]] = field(default_factory=list)
    """Name, sequence id and reason, for what the log mentions without proof."""
