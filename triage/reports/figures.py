"""The geometry of the HTML report's figures."""

from msgspec import Struct

from triage.model.charts import Charts
from triage.model.memory import AllocationRow, FaultLocation
from triage.wording import size_in_words

WIDTH = 900
CURVE_HEIGHT = 120
_MARGIN = 40
_GAP = 56


class Box(Struct, frozen=True):
    x: float
    width: float
    row: AllocationRow
    size: str
    is_the_one: bool
    gap_before: str | None


class MemoryMap(Struct, frozen=True):
    boxes: list[Box]
    fault_x: float


class Curve(Struct, frozen=True):
    points: str
    peak: str
    marker_x: float | None


def memory_map(charts: Charts, location: FaultLocation | None) -> MemoryMap | None:
    """Lay out boxes of equal width, since sizes and gaps span many orders of magnitude."""
    rows = charts.neighbours
    if not rows or location is None or location.recorded_address is None:
        return None
    width = min((WIDTH - 2 * _MARGIN - _GAP * (len(rows) - 1)) / len(rows), 260)
    left = (WIDTH - len(rows) * (width + _GAP) + _GAP) / 2
    address, fault_x = int(location.recorded_address, 16), left - _GAP / 2
    boxes: list[Box] = []
    previous_end = None
    for position, row in enumerate(rows):
        x, base, size = left + position * (width + _GAP), int(row.base, 16), row.size or 1
        gap = size_in_words(base - previous_end) if previous_end and base > previous_end else None
        label = "unknown size" if row.size is None else size_in_words(size)
        boxes.append(Box(x, width, row, label, row == location.allocation, gap))
        if address >= base:
            past = address - base - size
            beyond = width + (6 if past == 0 else _GAP / 2)
            fault_x = x + (width * (address - base) / size if past < 0 else beyond)
        previous_end = base + size
    return MemoryMap(boxes, fault_x)


def live_bytes_curve(charts: Charts, marked_seq: int | None) -> Curve | None:
    peak = max((size for _, size in charts.live_bytes), default=0)
    if not peak:
        return None
    scale, level = WIDTH / max(charts.last_seq, 1), float(CURVE_HEIGHT)
    corners = [(0.0, level)]
    for seq, size in charts.live_bytes:
        corners.append((seq * scale, level))
        level = CURVE_HEIGHT * (1 - size / peak)
        corners.append((seq * scale, level))
    corners += [(WIDTH, level), (WIDTH, CURVE_HEIGHT)]
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in corners)
    return Curve(points, size_in_words(peak), None if marked_seq is None else marked_seq * scale)
