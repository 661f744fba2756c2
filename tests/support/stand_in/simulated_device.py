"""A GPU that needs no ROCm. It imitates the runtime's messages, and can misbehave on purpose.

Its settings say what goes wrong:

    kernel, action   what happens at the first wait after that kernel
    needs            kernels that have to have run before, or nothing goes wrong
    argument, offset where a fault lands
    every            only every so many replays go wrong
    memory           the largest allocation that succeeds
"""

import os
import signal
import struct
import subprocess
import sys
import time

from tests.support.stand_in.console import err
from tests.support.stand_in.device import Device, HipError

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
        self.ran, self.graphs = set(), {}
        self.captured = self.pending = None

    def allocate(self, size, stream):
        if size > self.config.get("memory", 1 << 60):
            raise HipError(2, "out of memory")
        address = self.next_live
        self.next_live += (size + (512 << 20)) & ~0xFFF
        return address

    def download(self, address, expected, stream):
        self.wait()
        if self.config.get("action") == "mismatch" and self.config["kernel"] in self.ran:
            return bytes([expected[0] ^ 0xFF]) + expected[1:]
        return expected

    def launch(self, launch):
        if self.captured is None:
            self._execute(launch)
        else:
            self.captured.append(launch)

    def begin_capture(self, stream, mode):
        assert self.captured is None
        self.captured = []

    def end_capture(self, stream, graph):
        assert self.captured is not None
        self.graphs[graph], self.captured = self.captured, None

    def instantiate(self, executable, graph):
        self.graphs[executable] = self.graphs[graph]

    def launch_graph(self, executable, stream):
        for launch in self.graphs[executable]:
            self._execute(launch)

    def wait(self, stream=None):
        if self.captured is not None and stream is None:
            raise HipError(900, "operation not permitted when stream is capturing")
        if self.pending:
            launch, self.pending = self.pending, None
            self._go_wrong(self.config["action"], launch)

    def _execute(self, launch):
        is_chosen = self.is_due and launch.name == self.config.get("kernel")
        if is_chosen and set(self.config.get("needs", ())) <= self.ran and not self.pending:
            self.pending = launch
        self.ran.add(launch.name)

    def _faulting_page(self, launch):
        pointers = {
            index: struct.unpack_from("<Q", argument.data, offset)[0]
            for index, argument in enumerate(launch.arguments)
            for offset in argument.pointer_offsets
        }
        pointer = pointers.get(self.config.get("argument", 0), 0)
        return (pointer + self.config.get("offset", 0)) & ~0xFFF

    def _go_wrong(self, action, launch):
        address = self._faulting_page(launch)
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
