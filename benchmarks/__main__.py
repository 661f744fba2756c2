"""Usage: python -m benchmarks [NAME]...

The names are log, messages, trace, archive, scale, growth, execution, batch and start.
"""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

TRIAGE = str(Path(sys.executable).with_name("hrr-triage"))
RUNS = 3
TIMED_STEPS = 40_000
"""Of two launches each: enough for `trace` to shorten its log."""

BARE_LINES = """
import sys
def main():
    with open(sys.argv[1], encoding="utf-8", errors="replace") as file:
        for line in file:
            pass
main()
"""
BARE_HEADERS = """
import struct, sys
def main():
    data, start, unpack = open(sys.argv[1], "rb").read(), 8, struct.Struct("<HQQQI").unpack_from
    while start + 32 <= len(data):
        api, seq, time, thread, length = unpack(data, start)
        start += length
main()
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float

    def against(self, other: "Cost") -> str:
        ratio = self.seconds / other.seconds
        return (
            f"{ratio:.3g}x ({self.seconds:.2f} s / {other.seconds:.2f} s), {self.mebibytes:.0f} MiB"
        )


def measure(*command: object, runs: int = RUNS) -> Cost:
    """The fastest of a few whole processes, start-up included, and the most memory."""
    costs = []
    for _ in range(runs):
        started = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([str(word) for word in command], **quiet)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"Failed: {command}")
        costs.append(Cost(time.perf_counter() - started, usage.ru_maxrss / 1024))
    return Cost(min(cost.seconds for cost in costs), max(cost.mebibytes for cost in costs))


def build(function: str, path: Path, *sizes: int, module: str = "inputs") -> None:
    """In another process, since a child's peak memory starts from its parent's."""
    code = f"from benchmarks.{module} import *; {function}(Path({str(path)!r}), *{sizes})"
    subprocess.run([sys.executable, "-c", code], check=True)


def log(folder: Path) -> Iterator[tuple[str, str]]:
    for megabytes in (200, 1000):
        path = folder / "trace.log"
        build("write_trace_log", path, megabytes * 10**6)
        bare = measure(sys.executable, "-c", BARE_LINES, path)
        yield f"analyze, {megabytes} MB trace log", measure(TRIAGE, "analyze", path).against(bare)


def messages(folder: Path) -> Iterator[tuple[str, str]]:
    path = folder / "messages.log"
    for shape in ("repeated", "stamped", "distinct"):
        build(f"write_{shape}_messages", path, 50 * 10**6)
        bare, cost = (
            measure(sys.executable, "-c", BARE_LINES, path),
            measure(TRIAGE, "analyze", path),
        )
        speed = path.stat().st_size / 1e6 / cost.seconds
        yield (
            f"analyze, 50 MB of {shape} messages",
            f"{cost.against(bare)}, {speed:.1f} MB/s",
        )


def trace(folder: Path) -> Iterator[tuple[str, str]]:
    """It needs `make runtime` and clang-19."""
    build("build_programs", folder)
    on_gpu = ["env", f"LD_PRELOAD={folder}/libnullgpu.so", f"NULLGPU_ROOT={folder}/root-4"]
    on_gpu += [f"LD_LIBRARY_PATH={Path('.rocm/lib').absolute()}", f"NULLGPU_COMPILE_CACHE={folder}"]
    launches, real, long = folder / "launches", folder / "real.log", folder / "long.log"

    def record(steps: int, *program: object) -> None:
        fault = ("FAIL=fault", "KERNEL=gather", f"NTH={steps}", "ADDRESS=arg2+0x400000")
        settings = ("AMD_LOG_LEVEL=3", *(f"NULLGPU_{each}" for each in fault))
        with real.open("wb") as log:
            command = ["prlimit", "--core=0", *on_gpu, *settings, *map(str, (*program, steps))]
            subprocess.run(command, stdout=log, stderr=log, check=False)

    def analyze(path: Path, shape: str, runs: int = RUNS) -> tuple[str, str]:
        bare = measure(sys.executable, "-c", BARE_LINES, path)
        title = f"analyze, {path.stat().st_size / 1e6:,.0f} MB runtime trace, {shape}"
        return title, measure(TRIAGE, "analyze", path, runs=runs).against(bare)

    record(86_000, launches)
    yield analyze(real, "C++")
    build("write_repeated_trace", long, 10)
    yield analyze(long, "C++", runs=1)
    record(82_000, folder / "lookup", "fixtures/kernels-gfx942.hsaco", "plain")
    yield analyze(real, "dense")
    ways = {"no trace": (), "level 3": ("AMD_LOG_LEVEL=3",), "trace": (TRIAGE, "trace", "--")}
    for title, prefix in ways.items():
        short, whole = (measure(*on_gpu, *prefix, launches, n, runs=2) for n in (1, TIMED_STEPS))
        each = (whole.seconds - short.seconds) / (2 * TIMED_STEPS) * 1e6
        yield f"a launch on the null GPU, {title}", f"{each:.0f} us, {whole.mebibytes:.0f} MiB"


def archive(folder: Path) -> Iterator[tuple[str, str]]:
    yield from _archive(folder, 2_000_000)
    yield from _archive(folder, 185_000)
    yield from _archive(folder, 2_000_000, live=100_000)


def scale(folder: Path) -> Iterator[tuple[str, str]]:
    yield from _archive(folder, 20_000_000)


def _archive(folder: Path, events: int, live: int = 100) -> Iterator[tuple[str, str]]:
    root, page = folder / f"{events}-{live}.hrr", folder / "report.html"
    build("write_archive", root, events, live)
    bare = measure(sys.executable, "-c", BARE_HEADERS, next(root.glob("*/events.bin")))
    what = f"{events:,} events, {live:,} allocations"
    yield f"info, {what}", measure(TRIAGE, "info", root).against(bare)
    yield f"run --no-replay, {what}", measure(TRIAGE, "run", root, "--no-replay").against(bare)
    measure(TRIAGE, "run", root, "--no-replay", "--format", "html", "-o", page, runs=1)
    yield f"HTML report, {what}", f"{page.stat().st_size / 1000:.0f} KB"


def growth(folder: Path) -> Iterator[tuple[str, str]]:
    """Each shape against a tenth of itself. It needs clang-22."""
    archives = {
        "streams": 300,
        "executed_streams": 300,
        "threads": 300,
        "graphs": 200,
        "frees": 800,
    }
    unlabelled = ("unlabelled_ranks", "ranks_at_one_address", "ranks_with_waves")
    logs = dict.fromkeys(("faulting_ranks", *unlabelled, "waiting_ranks"), 100)
    for shape, count in (archives | logs).items():
        module = "kernels" if shape == "executed_streams" else "shapes"
        costs = []
        for size in (count, 10 * count):
            path = folder / f"{shape}-{size}"
            build(f"write_{shape}", path, size, module=module)
            run = ("run", path, "--no-replay", "--original-log", path.with_suffix(".log"))
            costs.append(measure(TRIAGE, *(run if shape in archives else ("analyze", path))))
        yield f"{10 * count:,} {shape.replace('_', ' ')} / {count}", costs[1].against(costs[0])


def execution(folder: Path) -> Iterator[tuple[str, str]]:
    """Against the same command with execution off. It needs clang-22."""
    archives = {"the sample": Path("fixtures/gather.hrr")}
    for name in ("overflow", "missing_mask", "undecidable"):
        archives[name] = folder / f"{name}.hrr"
        build(f"write_{name}", archives[name], module="kernels")
    for name, path in archives.items():
        command = (TRIAGE, "run", path, "--no-replay", "--original-log", path.with_suffix(".log"))
        yield (
            f"execution, {name}",
            measure(*command).against(measure(*command, "--execute-steps", 0)),
        )


def batch(folder: Path) -> Iterator[tuple[str, str]]:
    logs = folder / "logs"
    build("write_small_logs", logs, 1000)
    separate = sum(measure(TRIAGE, "analyze", path, runs=1).seconds for path in logs.iterdir())
    together = measure(TRIAGE, "batch", logs, "-o", folder / "results", runs=1)
    yield "batch of 1,000 logs / 1,000 analyze calls", together.against(Cost(separate, 0))


def start(folder: Path) -> Iterator[tuple[str, str]]:
    build("write_small_logs", folder / "one", 1)
    bare = measure(sys.executable, "-c", "pass", runs=10)
    yield "--version", measure(TRIAGE, "--version", runs=10).against(bare)
    yield (
        "analyze, small log",
        measure(TRIAGE, "analyze", folder / "one/0.log", runs=10).against(bare),
    )


def main() -> None:
    in_order = (log, messages, trace, archive, scale, growth, execution, batch, start)
    benchmarks = {each.__name__: each for each in in_order}
    if not set(sys.argv[1:]) <= benchmarks.keys():
        sys.exit(__doc__)
    # As an installer does. An editable install may never get to write its bytecode.
    for package in ("triage", "playback_wrapper"):
        compileall.compile_dir(package, quiet=1)
    for name in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["HRR_TRIAGE_WORKDIR"] = f"{folder}/work"
            for title, result in benchmarks[name](Path(folder)):
                print(f"{title:58}{result}", flush=True)


main()
