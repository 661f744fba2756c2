"""Picks what the HTML report draws, in amounts that do not grow with the capture."""

from triage.analysis.kernel_names import UNNAMED, short_name
from triage.analysis.record.flight import GraphLaunch, Stream
from triage.analysis.record.study import Study
from triage.model.charts import Charts, KernelCount, Lane, LaneItem
from triage.model.memory import AllocationRow, FaultLocation
from triage.model.operations import Launch, Operation
from triage.model.wording import clipped, counted

_NEIGHBOURS = 2
_LANES = 12
_LANE_ITEMS = 6
_KERNELS = 1000
_KERNEL_NAME = 240


def charts_of(
    whole: Study,
    at_failure: Study,
    unfinished: list[Operation],
    location: FaultLocation | None,
    last_seq: int,
) -> Charts:
    running = {work.seq for work in unfinished}
    streams = {**at_failure.flight.busy, **dict.fromkeys(at_failure.flight.streams.values())}
    lanes = [lane for stream in streams if (lane := _lane(stream, running)).items]
    lanes.sort(key=lambda lane: -lane.items[-1].seq)
    kernels = sorted(whole.kernels.items(), key=lambda item: -item[1])
    return Charts(
        neighbours=_neighbours(at_failure, location),
        lanes=lanes[:_LANES],
        live_bytes=whole.heap.curve,
        last_seq=last_seq,
        kernels=[
            KernelCount(clipped(n or UNNAMED, _KERNEL_NAME), c) for n, c in kernels[:_KERNELS]
        ],
        kernels_omitted=max(len(kernels) - _KERNELS, 0),
    )


def _neighbours(study: Study, location: FaultLocation | None) -> list[AllocationRow]:
    if location is None or location.allocation is None or location.recorded_address is None:
        return []
    around = study.heap.ranges.iter_around(int(location.recorded_address, 16), _NEIGHBOURS)
    rows = {location.allocation, *(allocation.as_row() for allocation in around)}
    return sorted(rows, key=lambda row: int(row.base, 16))


def _lane(stream: Stream, running: set[int]) -> Lane:
    work = [w for w in (*stream.recent, *stream.pending) if isinstance(w, Launch | GraphLaunch)]
    items = [
        LaneItem(item.seq, label_of(item), item.seq in running) for item in work[-_LANE_ITEMS:]
    ]
    return Lane(stream.name, items)


def label_of(work: Launch | GraphLaunch) -> str:
    if isinstance(work, Launch):
        return short_name(work.name)
    return f"graph of {counted(len(work.graph.launches), 'kernel')}"
