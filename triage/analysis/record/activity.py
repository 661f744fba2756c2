"""Follows a process's operations once, and keeps the state at the point where it stops."""

from collections.abc import Callable, Iterable
from typing import Any

from triage.analysis.record.flight import Flight, GraphLaunch, Stream
from triage.model.operations import (
    Action,
    Allocate,
    Control,
    Free,
    GraphKernel,
    Launch,
    LoadCode,
    Operation,
    Transfer,
)


class Activity:
    """Kernels and work in flight, without memory. This is all that a summary needs."""

    def __init__(self) -> None:
        self.flight = Flight()
        self.kernels: dict[str | None, int] = {}
        """Recorded launches by name; under None, those whose record has no name."""
        self.graph_only_kernels: set[str | None] = set()
        self._devices: set[int] = set()
        self.code_files: dict[str, bool] = {}
        """Digest to whether it is a fat binary."""
        self.last_launch_by_device: dict[int, int] = {}
        self.has_unknown_graphs = False
        self.runs = 1
        self._has_started = False
        self.stopped_at: Operation | None = None
        self.stopped_in_capture = False
        self._handlers: dict[type, Callable[[Any], object]] = {
            Launch: self._launch,
            Transfer: self._transfer,
            Control: self._control,
            GraphKernel: self._kernel_node,
            LoadCode: self._load_code,
            Allocate: self._allocate,
            Free: self._free,
        }

    @property
    def launches(self) -> int:
        return sum(self.kernels.values())

    @property
    def devices(self) -> set[int]:
        """The ordinals that were given work or memory, of all that the process could see."""
        return self._devices | self.last_launch_by_device.keys()

    @property
    def kernel_names(self) -> list[str]:
        """Most launched first."""
        by_count = sorted(self.kernels, key=lambda name: -self.kernels[name])
        unlaunched = self.graph_only_kernels - self.kernels.keys()
        return [name for name in (*by_count, *sorted(filter(None, unlaunched))) if name]

    def follow(self, operations: Iterable[Operation]) -> None:
        handlers = self._handlers
        for operation in operations:
            handlers[type(operation)](operation)

    def follow_until(self, operations: Iterable[Operation], seq: int, exact: bool = True) -> None:
        """Stop within event `seq`: its work is queued, and its wait has not succeeded.

        Unless `exact`, all other work before the next launch may have been queued as well.
        """
        for operation in operations:
            if operation.seq < seq:
                self._handlers[type(operation)](operation)
                continue
            if operation.seq > seq and (exact or isinstance(operation, Launch)):
                return
            if operation.seq == seq:
                self.stopped_at = operation
                self.stopped_in_capture = self.flight.stream_of(operation).capture is not None
            self._advance(operation)
            if isinstance(operation, Launch | Transfer):
                self.flight.submit(operation)
            elif isinstance(operation, Control) and operation.action is Action.LAUNCH_GRAPH:
                self.flight.submit(self.flight.as_graph_launch(operation))

    def _advance(self, operation: Operation) -> None:
        """Called before an operation that is only queued, for what goes by time."""

    def _launch(self, launch: Launch) -> Stream | None:
        self.kernels[launch.name] = self.kernels.get(launch.name, 0) + 1
        stream = self.flight.submit(launch)
        if stream:
            self.last_launch_by_device[launch.device] = launch.seq
        return stream

    def _transfer(self, transfer: Transfer) -> Stream | None:
        stream = self.flight.submit(transfer)
        if stream:
            self._devices.add(stream.device)
            if transfer.waits:
                self.flight.wait_for(stream)
        return stream

    def _control(self, call: Control) -> None:
        if call.action is Action.LAUNCH_GRAPH:
            self._launch_graph(self.flight.as_graph_launch(call))
        else:
            self.flight.apply(call)

    def _launch_graph(self, run: GraphLaunch) -> Stream | None:
        self._devices.add(run.device)
        self.has_unknown_graphs |= not run.graph.is_known
        return self.flight.submit(run)

    def _kernel_node(self, node: GraphKernel) -> None:
        self.graph_only_kernels.add(node.launch.name)
        self.flight.add_kernel_node(node)

    def _load_code(self, call: LoadCode) -> None:
        if call.digest:
            self.code_files[call.digest] = call.is_fat_binary
        # Start-up registrations after real work: an older writer appended another run.
        if call.at_start_up and self._has_started and self._has_worked():
            self.runs += 1
            self._restart(call.seq)
        self._has_started |= call.at_start_up

    def _has_worked(self) -> bool:
        return bool(self.flight.streams)

    def _restart(self, seq: int) -> None:
        self.flight = Flight()

    def _allocate(self, call: Allocate) -> None:
        if call.kind.takes_vram:
            self._devices.add(call.device)

    def _free(self, call: Free) -> None:
        pass
