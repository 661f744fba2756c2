"""Inputs that grow in one dimension. Each archive comes with the log of a fault."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from tests.support import logs, waves
from tests.support.builder import MIB, Builder

_MAIN, _FORK, _PER_THREAD = 0x5000, 0xE000, 2
_ROUNDS = 5


def write_streams(path: Path, count: int) -> None:
    calls = Builder()
    buffer = calls.malloc(MIB)
    fork_and_join(calls, count, partial(calls.launch, "branch", buffer))
    _write(calls, path, buffer + MIB)


def fork_and_join(calls: Builder, count: int, launch: Callable[..., object]) -> None:
    """One stream forks to all the others and joins them, several times, with no host wait."""
    calls.stream(_MAIN)
    streams = [calls.stream(0x10_0000 + 16 * number) for number in range(count)]
    for _ in range(_ROUNDS):
        calls.record(_FORK, _MAIN)
        for stream in streams:
            calls.wait_event(stream, _FORK)
            launch(stream=stream)
            calls.record(stream + 1, stream)
        for stream in streams:
            calls.wait_event(_MAIN, stream + 1)


def write_threads(path: Path, count: int) -> None:
    """Each thread has its default stream, which is ordered with the null stream."""
    calls = Builder()
    buffers = [calls.malloc(MIB) for _ in range(count)]
    for _ in range(_ROUNDS):
        calls.launch("prepare", buffers[0])
        for thread, buffer in enumerate(buffers, 1000):
            calls.thread = thread
            calls.launch("work", buffer, stream=_PER_THREAD)
    _write(calls, path, buffers[0] + MIB)


def write_graphs(path: Path, count: int) -> None:
    """Each is captured on two streams of its own, and all are launched in turn."""
    calls, graphs = Builder(), []
    for number in range(count):
        buffer, stream = calls.malloc(MIB), calls.stream(0x10_0000 + 16 * number)
        side = calls.stream(stream + 8)
        calls.begin_capture(stream)
        calls.record(_FORK, stream)
        calls.wait_event(side, _FORK)
        for node in range(10):
            calls.launch(f"node_{number}_{node}", buffer, stream=side if node % 2 else stream)
        calls.record(_FORK, side)
        calls.wait_event(stream, _FORK)
        graphs.append(calls.end_capture(stream, 0x20_0000 + 16 * number))
    for graph in graphs * _ROUNDS:
        calls.graph_launch(graph)
    _write(calls, path, buffer + MIB)


def write_frees(path: Path, count: int) -> None:
    """Allocations and frees in stream order, of which the host waits for none."""
    calls = Builder()
    stream = calls.stream(_MAIN)
    for number in range(count):
        buffer = calls.malloc(4096, at=0x7F2A_0000_0000 + 4096 * number, stream=stream)
        calls.launch("step", buffer, stream=stream)
        calls.free(buffer, stream)
    _write(calls, path, buffer + 4096)


def write_faulting_ranks(path: Path, count: int) -> None:
    def lines_of(rank: int) -> list[str]:
        address = 0x7F30_0000_0000 + 2 * MIB * rank
        error = "RuntimeError: HIP error: an illegal memory access was encountered"
        said = (logs.bracket("gather", address, rank % 8), logs.fault(address, rank % 8), error)
        return [f"[rank{rank}]: {line}\n" for line in said]

    path.write_text("".join(line for rank in range(count) for line in lines_of(rank)))


def write_unlabelled_ranks(path: Path, count: int) -> None:
    """With no prefix, so that only their order ties a queue's abort and a dump to a fault."""
    with path.open("w") as file:
        for rank in range(count):
            fault = logs.fault(0x7F30_0000_0000 + 2 * MIB * rank, rank)
            abort = logs.queue_abort("MEMORY_FAULT", queue=hex(0x7F00 + rank))
            file.write(f"{fault}\n{abort}\nKernel Name: gather\nVGPU=0x1\n")


def write_ranks_at_one_address(path: Path, count: int) -> None:
    """With no prefix, so that each bracket fits every fault."""
    said = (f"{logs.bracket('gather', gpu=n)}\n{logs.fault(node=n)}\n" for n in range(count))
    path.write_text("".join(said))


def write_ranks_with_waves(path: Path, count: int) -> None:
    """With no prefix, and a dump can be of any length, so that each fits every fault."""
    with path.open("w") as file:
        for rank in range(count):
            fault = logs.fault(0x7F30_0000_0000 + 2 * MIB * rank, rank)
            abort = logs.queue_abort("MEMORY_FAULT", queue=hex(0x7F00 + rank))
            dump = waves.after_a_load("gather", entry=waves.ENTRY + MIB * rank)
            file.write(f"{fault}\n{dump}{abort}\n")


def write_waiting_ranks(path: Path, count: int) -> None:
    """The watchdog's lines, of which the last rank's show it one collective behind."""
    with path.open("w") as file:
        for rank in range(count):
            number = 231 if rank == count - 1 else 232
            who = f"[rank{rank}]:[E101 12:00:00.0 ProcessGroupNCCL.cpp:616] [Rank {rank}]"
            work = f"WorkNCCL(SeqNum={number}, OpType=ALLREDUCE, NumelIn=1024, NumelOut=1024)"
            counts = f"last enqueued NCCL work: {number}, last completed NCCL work: {number - 1}"
            file.write(f"{who} Watchdog caught collective operation timeout: {work}\n")
            file.write(f"{who} Timeout at NCCL work: {number}, {counts}.\n")


def _write(calls: Builder, path: Path, address: int) -> None:
    calls.write(path)
    path.with_suffix(".log").write_text(logs.fault(address) + "\n")
