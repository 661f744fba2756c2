"""What the HTML report draws. It is too bulky for the JSON finding."""

from dataclasses import dataclass

from triage.model.memory import AllocationRow


@dataclass(frozen=True, slots=True)
class LaneItem:
    seq: int
    label: str
    in_flight: bool


@dataclass(frozen=True, slots=True)
class Lane:
    stream: str
    items: list[LaneItem]


@dataclass(frozen=True, slots=True)
class KernelCount:
    name: str
    launches: int


@dataclass(frozen=True, slots=True)
class Charts:
    neighbours: list[AllocationRow]
    """Allocations around the fault, in address order."""
    lanes: list[Lane]
    live_bytes: list[tuple[int, int]]
    """Sequence id, and the most device memory live from there to the next point."""
    last_seq: int
    kernels: list[KernelCount]
    kernels_omitted: int
