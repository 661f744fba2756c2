"""A GPU that needs no ROCm. It imitates the runtime's messages, and can misbehave on purpose.

Its settings say what goes wrong:

    kernel, action   what happens at the first wait that covers that kernel
    needs            kernels that have to have run before, or nothing goes wrong
    argument, offset where a fault lands
    when             what else has to hold, if anything:
                       unmapped    the place of the fault is in a guard's gap
                       unwritten   its argument's buffer was last filled with another byte than 0
                       overlapped  another launch is unfinished
                       moved       its argument is not at the recorded address
                       holds       its argument points at the text `data`, or `at` bytes before it
    follows          where among its arguments' bytes a pointer lies that it follows, bug or no bug
    otherwise        the offset at which it faults when what it `needs` has not run
    every            only every so many replays go wrong
    memory           the largest allocation that succeeds

With `read_backs_differ`, every read-back does.
"""

import ctypes
import os
import signal
import struct
import sys
import time
from collections import namedtuple

from tests.support.stand_in.console import err
from tests.support.stand_in.device import Device, HipError
from tests.support.stand_in.guards import GRANULE, rounded_up

Stream = namedtuple("Stream", "handle ordinal is_blocking")

LIVE_START = 0x7E00_0000_0000
STUBBORN = (
    "import os, signal, sys, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); os.setsid(); "
    "open(sys.argv[1], 'w').write(str(os.getpid())); time.sleep(600)"
)


class SimulatedDevice(Device):
    description = "AMD Instinct MI300X (gfx942:sramecc+:xnack-)"
    libraries = ("/opt/rocm/lib/libamdhip64.so.7",)

    def __init__(self, home, config, replay_number):
        self.home, self.config = home, config
        self.is_due = replay_number % config.get("every", 1) == 0
        self.next_live = LIVE_START
        self.ran, self.graphs, self.contents, self.stray = set(), {}, {}, None
        self.gaps, self.dirty, self.placed, self.is_busy = [], set(), set(), False
        for library in os.environ.get("HSA_TOOLS_LIB", "").split():
            ctypes.CDLL(library).OnLoad()
        self.ordinal, self.streams, self.events, self.captures = 0, {}, {}, {}
        # The launch that will go wrong, and the streams whose work cannot end before it does.
        self.pending, self.stuck = None, set()

    def allocate(self, size, stream):
        if size > self.config.get("memory", 1 << 60):
            raise HipError(2, "out of memory")
        address = self.next_live
        self.next_live += (size + (512 << 20)) & ~0xFFF
        return address

    def allocate_guarded(self, size):
        address = self.next_live = rounded_up(self.next_live)
        self.next_live += rounded_up(size) + GRANULE
        self.gaps.append(range(self.next_live - GRANULE, self.next_live))
        return address

    def place(self, address):
        self.placed.add(address)
        return address

    def select(self, ordinal):
        visible = os.environ.get("HIP_VISIBLE_DEVICES")
        self.ordinal = 0 if visible and ordinal > visible.count(",") else ordinal

    def free(self, address, stream):
        if stream is None:
            self._surface_if(self.stuck)

    def upload(self, address, data, stream):
        self.dirty.discard(address)
        self.write_host(address, data)
        self._queue_work(stream)
        if stream is None:
            self.wait(0)

    def write_host(self, address, data):
        self.contents[address] = data

    def download(self, address, expected, stream):
        self._queue_work(stream)
        self.wait(stream or 0)
        is_spoilt = self.config.get("action") == "mismatch" and self.config["kernel"] in self.ran
        if is_spoilt or self.config.get("read_backs_differ"):
            return bytes([expected[0] ^ 0xFF]) + expected[1:]
        return expected

    def copy(self, destination, source, size, stream):
        self.contents[destination] = self.contents.get(source)
        self._queue_work(stream)

    def fill(self, address, value, size, stream):
        (self.dirty.add if value else self.dirty.discard)(address)
        self._queue_work(stream)

    def create_stream(self, stream, flags):
        self.streams[stream] = Stream(stream, self.ordinal, is_blocking=not flags & 1)

    def record_event(self, event, stream):
        self._queue_work(stream)
        self.events[event] = self._stream(stream) in self.stuck, self.captures.get(stream)

    def order_after_event(self, stream, event):
        is_stuck, capture = self.events.get(event, (False, None))
        if capture is not None:
            if any(capture is other for other in self.captures.values()):
                self.captures[stream] = capture
        elif is_stuck and self.pending:
            self.stuck.add(self._stream(stream))

    def wait_for_event(self, event):
        self._surface_if(self.events.get(event, (False, None))[0])

    def launch(self, launch):
        if launch.stream in self.captures:
            self.captures[launch.stream].append(launch)
        else:
            self._execute(launch, launch.stream)

    def begin_capture(self, stream, mode):
        assert stream not in self.captures
        self.captures[stream] = []

    def end_capture(self, stream, graph):
        ended = self.graphs[graph] = self.captures[stream]
        self.captures = {key: other for key, other in self.captures.items() if other is not ended}

    def instantiate(self, executable, graph):
        self.graphs[executable] = self.graphs[graph]

    def launch_graph(self, executable, stream):
        for launch in self.graphs[executable]:
            self._execute(launch, stream)

    def wait(self, stream=None):
        if stream is None:
            self.is_busy = False
            if self.captures:
                raise HipError(900, "operation not permitted when stream is capturing")
            self._surface_if(any(stuck.ordinal == self.ordinal for stuck in self.stuck))
            return
        if stream == 0:
            self._queue_work(stream)
        self._surface_if(self._stream(stream) in self.stuck)

    def _stream(self, handle):
        """Each GPU has a null stream of its own."""
        return self.streams.get(handle) or Stream(handle or 0, self.ordinal, not handle)

    def _queue_work(self, handle):
        """New work on the null stream follows that on blocking streams, and the reverse."""
        stream = self._stream(handle)
        rivals = (s for s in self.stuck if s.is_blocking and s.ordinal == stream.ordinal)
        if stream.is_blocking and any(0 in (stream.handle, rival.handle) for rival in rivals):
            self.stuck.add(stream)

    def _execute(self, launch, stream):
        self._queue_work(stream)
        is_chosen = self.is_due and launch.name == self.config.get("kernel")
        stray = self._find_stray(launch) if is_chosen else None
        is_chosen = is_chosen and self._holds(self.config.get("when"), launch)
        is_chosen = is_chosen and set(self.config.get("needs", ())) <= self.ran
        if (is_chosen or stray is not None) and not self.pending:
            self.pending, self.stray = launch, stray
            self.stuck.add(self._stream(stream))
        self.ran.add(launch.name)
        self.is_busy = True

    def _find_stray(self, launch):
        """Where it faults for lack of something, and not for its bug."""
        if "otherwise" in self.config and not set(self.config["needs"]) <= self.ran:
            return self._pointer(launch) + self.config["otherwise"]
        if "follows" not in self.config:
            return None
        data = b"".join(argument.data for argument in launch.arguments)
        address = struct.unpack_from("<Q", data, self.config["follows"])[0]
        return None if LIVE_START <= address < self.next_live else address

    def _holds(self, condition, launch):
        return {
            None: True,
            "unmapped": any(self._faulting_page(launch) in gap for gap in self.gaps),
            "unwritten": self._pointer(launch) in self.dirty,
            "overlapped": self.is_busy,
            "holds": self.contents.get(self._pointer(launch) + self.config.get("at", 0))
            == self.config.get("data", "").encode(),
            "moved": self._pointer(launch) not in self.placed,
        }[condition]

    def _surface_if(self, is_covered):
        if is_covered and self.pending:
            launch, self.pending, self.stuck = self.pending, None, set()
            self._go_wrong(self.config["action"], launch)

    def _pointer(self, launch):
        pointers = {
            index: struct.unpack_from("<Q", argument.data, offset)[0]
            for index, argument in enumerate(launch.arguments)
            for offset in argument.pointer_offsets
        }
        return pointers.get(self.config.get("argument", 0), 0)

    def _faulting_page(self, launch):
        return (self._pointer(launch) + self.config.get("offset", 0)) & ~0xFFF

    def _go_wrong(self, action, launch):
        address = self._faulting_page(launch) if self.stray is None else self.stray & ~0xFFF
        if action == "error_only":
            raise HipError(700, "an illegal memory access was encountered")
        if action in ("named_fault", "quiet_fault"):
            named = self.config.get("reported_as", launch.name)
            kernel = named if action == "named_fault" else "<not identified>"
            err(
                ":0:rocdevice.cpp :1: 1 us:  Memory Fault Error [GPU index: 0, faulting "
                f"addr: {address:#x}, kernel: {kernel}]"
            )
        if action in ("fault", "named_fault", "fault_then_hang"):
            where = hex(address) if address else "(nil)"
            err(
                "Memory access fault by GPU node-2 (Agent handle: 0x1) on address "
                f"{where}. Reason: Unknown."
            )
        if action == "stubborn":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if action in ("stubborn", "orphan"):
            pid_file = self.home / "child.pid"
            import subprocess  # Here, since it is a fifth of the stand-in's start-up.

            subprocess.Popen([sys.executable, "-c", STUBBORN, pid_file])
            while not (pid_file.exists() and pid_file.read_text()):
                time.sleep(0.01)
        if action == "flood":
            while True:
                err("[HRR] still nothing to report " * 1000)
        if action in ("hang", "stubborn", "fault_then_hang"):
            (self.home / "hanging").touch()
            time.sleep(600)
        if action == "quiet_fault":
            raise HipError(700, "an illegal memory access was encountered")
        if action == "exit":
            err("something that no pattern knows")
            os._exit(3)
        if action in ("fault", "named_fault", "segv"):
            os.kill(os.getpid(), signal.SIGSEGV if action == "segv" else signal.SIGABRT)
