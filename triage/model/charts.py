"""What the HTML report draws. It is too bulky for the JSON finding."""

from dataclasses import dataclass

from msgspec import Struct

from triage.model.memory import AllocationRow


class LaneItem(Struct, frozen=True):
    seq: int
    label: str
    in_flight: bool


class Lane(Struct, frozen=True):
    stream: str
    items: list[LaneItem]


@dataclass(frozen=True, slots=True)
class KernelCount:
    name: str
    launches: int


class Charts(Struct, frozen=True):
    neighbours: list[AllocationRow]
    """Allocations around the fault, in address order."""
    lanes: list[Lane]
    live_bytes: list[tuple[int, int]]
    """Sequence id, and the most device memory live from there to the next point."""
    last_seq: int
    kernels: list[KernelCount]
    kernels_omitted: int
