"""A stand-in for hrr-playback. It walks a real archive and prints what playback would.

A JSON file beside it says which generation it is and what goes wrong:

    kernel, action   what happens when that kernel runs
    needs            kernels that have to have run before, or nothing goes wrong
    argument, offset where a fault lands
    every            only every so many replays go wrong
"""

import csv
import json
import os
import resource
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

FLAGS = {
    "A": "--info --events --verbose --multi-thread --sync-after-launch --sync-after-event --help",
    "B": "--repair --sync-watchdog-ms --trace-kernels --trace-sync --progress-seconds",
    "C": "--version --continue-on-error --guard-segments",
    "D": "--no-placement --max-wall-seconds",
}
TAKES_VALUE = ("--sync-watchdog-ms", "--progress-seconds", "--max-wall-seconds")
LIVE_START = 0x7E00_0000_0000
ILLEGAL = "700 (an illegal memory access was encountered)"
STUBBORN = (
    "import os, signal, sys, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); os.setsid(); "
    "open(sys.argv[1], 'w').write(str(os.getpid())); time.sleep(600)"
)


def err(text):
    os.write(2, text.encode(errors="surrogateescape") + b"\n")


def short(name):
    return name if len(name) <= 120 else f"{name[:96]}...{name[-21:]}"


class StandIn:
    def __init__(self, home):
        self.home = home
        self.config = json.loads((home / "config.json").read_text())
        generation = self.config["generation"]
        self.known = [
            flag for g, flags in FLAGS.items() if g <= generation for flag in flags.split()
        ]
        self.flags, self.archive = set(), None
        words = iter(sys.argv[1:])
        for word in words:
            if word in self.known:
                self.flags.add(word)
                if word in TAKES_VALUE:
                    next(words)
            elif not word.startswith("-"):
                self.archive = Path(word)
        self.live, self.ran, self.graphs, self.capturing = {}, [], {}, None
        self.pending = None
        self.launches = self.passed = self.failed = self.replays = 0
        self.next_live = LIVE_START

    def main(self):
        if "--help" in self.flags or (self.archive is None and "--version" not in self.flags):
            entries = "".join(f"\n  {flag}   see also --not-a-flag" for flag in self.known)
            err(f"Usage: {sys.argv[0]} <capture.hrr> [options]\n\nOptions:{entries}")
            return 0 if "--help" in self.flags else 1
        if "--version" in self.flags:
            print(f"hrr-playback\n  archive format version : {self.config['version']}")
            return 0
        if not (self.archive / "events.bin").exists():
            err(f"[HRR] Cannot open {self.archive}/events.bin")
            return 1
        data = (self.archive / "events.bin").read_bytes()
        version = struct.unpack_from("<H", data, 4)[0]
        if version != self.config["version"]:
            err(f"[HRR] Version mismatch: file={version} reader={self.config['version']}")
            return 1
        events = list(self.parse(data))
        if "--info" in self.flags:
            print(f"HRR Archive: {self.archive}\nEvents:       {len(events)}\nKernels:      7")
            return 0
        self.note_replay()
        return self.replay(events)

    def parse(self, data):
        with open(self.config["ids"]) as file:
            table = self.config["table"]
            names = {
                int(r[table]): r["api"] for r in csv.DictReader(file, delimiter="\t") if r[table]
            }
        start = 8
        while start + 32 <= len(data):
            api_id, seq, _, thread, length = struct.unpack_from("<HQQQI", data, start)
            if api_id == 0xFFFF or start + length > len(data):
                return
            yield names.get(api_id, "?"), seq, thread, data[start + 32 : start + length]
            start += length

    def note_replay(self):
        record = {"argv": sys.argv[1:], "env": dict(os.environ), "pid": os.getpid()}
        record["core_limit"] = resource.getrlimit(resource.RLIMIT_CORE)[0]
        with (self.home / "replays.jsonl").open("a+") as file:
            file.write(json.dumps(record) + "\n")
            file.seek(0)
            self.replays = len(file.readlines())

    def replay(self, events):
        time.sleep(self.config.get("load_seconds", 0))
        print(f"[HRR] Archive : {len(events)} events, 0 kernels, 0 blobs, 0 code objects")
        print("[HRR] Device  : AMD Instinct MI300X (gfx942:sramecc+:xnack-)")
        print("[HRR] Runtime : /opt/rocm/lib/libamdhip64.so.7")
        for index, (api, seq, self.thread, payload) in enumerate(events):
            while seq != events[0][1] + index:
                time.sleep(1)
            self.index, self.api, self.seq = index, api, seq
            if "--verbose" in self.flags:
                err(f"[HRR] Event {index}: {api}")
            getattr(self, api.removesuffix("Async"), lambda _: None)(payload)
        self.wait()
        print(f"\n[HRR]   Kernels launched: {self.launches}")
        print(f"[HRR]   D2H checks     : {self.passed} pass, {self.failed} fail, 0 skipped")
        print("[HRR] FAIL" if self.failed else "[HRR] PASS")
        return 1 if self.failed else 0

    def hipMalloc(self, payload):
        base, size = struct.unpack_from("<2Q", payload, 4)
        if size > self.config.get("memory", 1 << 60):
            self.fatal("2 (out of memory)")
        self.live[base] = (size, self.next_live)
        self.next_live += (size + (512 << 20)) & ~0xFFF

    def hipFree(self, payload):
        self.live.pop(struct.unpack_from("<Q", payload, 4)[0], None)

    def hipMemcpy(self, payload):
        kind = struct.unpack_from("<i", payload, 28)[0]
        low, high = struct.unpack("<2Q", payload[-16:])
        name = f"{low:016x}{high:016x}"
        if kind == 1 and not (self.archive / "blobs" / name[:2] / f"{name}.blob").exists():
            err(f"[HRR] H2D blob {name} not found")
            self.fatal("1 (invalid argument)")
        if kind == 2:
            self.wait()
            if self.config.get("action") == "mismatch" and self.config["kernel"] in self.ran:
                self.failed += 1
                if self.config["generation"] == "A":
                    err("[HRR] D2H validate FAIL: 8 bytes, first diff at byte 0")
                else:
                    err(f"[HRR] kernarg D2H FAIL seq={self.seq}: 8 bytes, 1/8 bytes differ (12.5%)")
            else:
                self.passed += 1

    def hipDeviceSynchronize(self, _):
        self.wait()

    hipStreamSynchronize = hipDeviceSynchronize

    def hipStreamBeginCapture(self, _):
        assert self.capturing is None
        self.capturing = []

    def hipStreamEndCapture(self, payload):
        assert self.capturing is not None
        self.graphs[struct.unpack_from("<Q", payload, 12)[0]], self.capturing = self.capturing, None

    def hipGraphInstantiateWithFlags(self, payload):
        executable, graph = struct.unpack_from("<2Q", payload, 4)
        self.graphs[executable] = self.graphs[graph]

    def hipGraphLaunch(self, payload):
        for name, pointers in self.graphs[struct.unpack_from("<Q", payload, 4)[0]]:
            self.execute(name, pointers)

    def hipModuleLaunchKernel(self, payload):
        length = struct.unpack_from("<H", payload, 8)[0]
        name = payload[10 : 10 + length].decode(errors="surrogateescape")
        pointers = self.translate_arguments(payload, 10 + length + 44)
        self.launches += 1
        tag = f"seq={self.seq} kernel={self.launches}"
        if "--trace-kernels" in self.flags:
            err(f'[HRR launch] {tag} launch=MOD grid=[4,1,1] block=[256,1,1] name="{short(name)}"')
        waits = "--sync-after-launch" in self.flags
        if self.capturing is not None:
            self.capturing.append((name, pointers))
            if waits and self.config["generation"] == "A":
                self.wait_failed(name, "900 (operation not permitted when stream is capturing)")
            return
        self.execute(name, pointers)
        traces = waits and "--trace-sync" in self.flags
        if traces:
            err(f'[HRR sync begin] {tag} name="{short(name)}"')
        if waits:
            time.sleep(self.config.get("kernel_seconds", 0))
            self.wait(name)
        if traces:
            err(f"[HRR sync done] {tag} status=success")
        elif waits and "--verbose" in self.flags:
            err(f"[HRR] Kernel '{name}' OK")

    def translate_arguments(self, payload, start):
        pointers, position = {}, start + 4
        for index in range(struct.unpack_from("<H", payload, start)[0]):
            kind, size = struct.unpack_from("<BH", payload, position)
            data, position = payload[position + 3 : position + 3 + size], position + 3 + size
            offsets = [0] if kind == 1 else []
            if kind == 3:
                count = struct.unpack_from("<H", payload, position)[0]
                offsets = struct.unpack_from(f"<{count}H", payload, position + 2)
                position += 2 + 2 * count
            for offset in offsets:
                recorded = struct.unpack_from("<Q", data, offset)[0]
                owners = (
                    at + recorded - b for b, (n, at) in self.live.items() if b <= recorded < b + n
                )
                pointers[index] = live = next(owners, 0)
                label = "ptr" if kind == 1 else f"embedded ptr @+{offset}"
                if "--verbose" in self.flags:
                    err(
                        f"[HRR]   arg[{index}]: {label} {recorded:#x} -> "
                        f"{hex(live) if live else '(nil) (MISSING!)'}"
                    )
        return pointers

    def execute(self, name, pointers):
        config = self.config
        is_due = name == config.get("kernel") and self.replays % config.get("every", 1) == 0
        if is_due and set(config.get("needs", ())) <= set(self.ran) and not self.pending:
            self.pending = (
                name,
                pointers.get(config.get("argument", 0), 0) + config.get("offset", 0),
            )
        self.ran.append(name)

    def wait(self, waited_for=None):
        if self.pending:
            (name, address), self.pending = self.pending, None
            self.go_wrong(self.config["action"], name, address & ~0xFFF, waited_for)

    def go_wrong(self, action, name, address, waited_for):
        if action in ("named_fault", "quiet_fault"):
            kernel = (
                self.config.get("reported_as", name)
                if action == "named_fault"
                else "<not identified>"
            )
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
            subprocess.Popen([sys.executable, "-c", STUBBORN, self.home / "child.pid"])
            while not (
                (self.home / "child.pid").exists() and (self.home / "child.pid").read_text()
            ):
                time.sleep(0.01)
        if action == "flood":
            while True:
                err("[HRR] still nothing to report " * 1000)
        if action in ("hang", "stubborn", "fault_then_hang"):
            (self.home / "hanging").touch()
            time.sleep(600)
        if action == "quiet_fault":
            self.wait_failed(waited_for, ILLEGAL)
        if action == "exit":
            err("something that no pattern knows")
            os._exit(3)
        if action in ("fault", "named_fault", "segv"):
            os.kill(os.getpid(), signal.SIGSEGV if action == "segv" else signal.SIGABRT)

    def wait_failed(self, name, error):
        if name:
            err(f"[HRR] GPU error after '{name}': {error} last={error}")
        self.fatal(error)

    def fatal(self, error):
        err(
            f"[HRR] Fatal: T{self.thread} Event {self.index} ({self.api}) returned "
            f"{error} — aborting replay"
        )
        err("[HRR] Replay aborted due to fatal HIP error — exiting")
        sys.exit(1)


if __name__ == "__main__":
    sys.exit(StandIn(Path(sys.argv.pop(1))).main())
