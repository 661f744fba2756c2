"""The variable-length payload of a kernel launch."""

import struct
from collections.abc import Sequence
from functools import lru_cache
from struct import Struct
from typing import NamedTuple

from msgspec.structs import astuple

from triage.archive.framing import HEADER_SIZE
from triage.archive.tables import layouts
from triage.model.operations import Pointer, Snapshot, digest_of

LAUNCH_APIS = {
    *("hipModuleLaunchKernel", "hipExtModuleLaunchKernel", "hipLaunchKernel", "hipLaunchByPtr"),
    *("hipLaunchKernel_spt", "hipLaunchCooperativeKernel", "hipLaunchCooperativeKernel_spt"),
    *("hipModuleLaunchCooperativeKernel", "hipLaunchKernelExC", "hipDrvLaunchKernelEx"),
}
"""Written in the launch format; some only from version 6."""

LAUNCH_HEAD = Struct("<2xQQQ6xQH")
"""Sequence id, time, thread, stream and the length of the name."""
LAUNCH_BODY = Struct("<QQ7IHH")
"""After the name: code object, grid, block, shared bytes, argument and snapshot counts."""
POINTER, STRUCT_WITH_POINTERS = 1, 3

ARGUMENT_HEAD = Struct("<BH")
_SNAPSHOT = Struct("<QQQQQB")
_U16 = Struct("<H")
_U64 = Struct("<Q")
_NODE_BODY = Struct("<QQH")
_MAX_NODE_FIXED_SIZE = 1024
_MOST_SNAPSHOTS = 0xFFFF
_LONGEST_KEPT_LIST = 128


class Argument(NamedTuple):
    kind: int
    data: bytes
    pointer_offsets: tuple[int, ...]


class KernelNode(NamedTuple):
    name: str
    code_object: str | None
    pointers: list[Pointer]
    arguments: list[Argument]


def has_launch_format(api: str, length: int, version: int) -> bool:
    """Whether a record is in the launch format. APIs with a fixed layout used it to version 5."""
    fixed = layouts(api)
    return api in LAUNCH_APIS and not (fixed and version < 6 and fixed[0].record_size == length)


def is_whole_launch(record: bytes) -> bool:
    try:
        *_, name_length = LAUNCH_HEAD.unpack_from(record)
        body = LAUNCH_HEAD.size + name_length
        *_, count, _snapshots = LAUNCH_BODY.unpack_from(record, body)
    except struct.error:
        return False
    arguments, _ = read_arguments(record, body + LAUNCH_BODY.size, len(record), count)
    return name_length > 0 and len(arguments) == count and 0 not in record[LAUNCH_HEAD.size : body]


def read_arguments(buffer: bytes, start: int, end: int, count: int) -> tuple[list[Argument], int]:
    """The arguments that fit before `end`, and where they stop. Version 3 may cut them short."""
    arguments = []
    for _ in range(count):
        if start + ARGUMENT_HEAD.size > end:
            break
        kind, size = ARGUMENT_HEAD.unpack_from(buffer, start)
        data = start + ARGUMENT_HEAD.size
        after = data + size
        found = _read_offsets(buffer, after, end, size) if kind == STRUCT_WITH_POINTERS else None
        if after > end or (kind >= STRUCT_WITH_POINTERS and not found):
            break
        offsets, start = found or ((), after)
        arguments.append(Argument(kind, buffer[data:after], offsets))
    return arguments, start


def read_pointers(buffer: bytes, start: int, end: int, count: int) -> tuple[list[Pointer], int]:
    """Read only the pointers among the arguments, with no copy of their bytes."""
    pointers: list[Pointer] = []
    unpack_head, unpack_pointer = ARGUMENT_HEAD.unpack_from, _U64.unpack_from
    for index in range(count):
        if start + 3 > end:
            break
        kind, size = unpack_head(buffer, start)
        data = start + 3
        start = data + size
        if not kind or start > end:
            continue
        if kind == POINTER and size == 8:
            pointers.append(Pointer(unpack_pointer(buffer, data)[0], index, None))
        elif kind == STRUCT_WITH_POINTERS:
            offsets, start = _read_offsets(buffer, start, end, size) or ((), end)
            for at in offsets:
                pointers.append(Pointer(unpack_pointer(buffer, data + at)[0], index, at))
    return pointers, start


def read_snapshots(buffer: bytes, start: int, end: int, count: int) -> list[Snapshot]:
    count = max(min(count, (end - start) // _SNAPSHOT.size), 0)
    starts = range(start, start + count * _SNAPSHOT.size, _SNAPSHOT.size)
    return [Snapshot(*_SNAPSHOT.unpack_from(buffer, at)[:5]) for at in starts]


def with_snapshots(record: bytes, snapshots: Sequence[Snapshot]) -> bytes:
    """Give a launch's record these in place of its own. Its header's length is left as it was."""
    first = LAUNCH_HEAD.size + LAUNCH_HEAD.unpack_from(record)[-1] + LAUNCH_BODY.size
    *_, count, own = LAUNCH_BODY.unpack_from(record, first - LAUNCH_BODY.size)
    _, after = read_arguments(record, first, len(record), count)
    packed = [_SNAPSHOT.pack(*astuple(each), 0) for each in snapshots[-_MOST_SNAPSHOTS:]]
    head = record[: first - _U16.size] + _U16.pack(len(packed)) + record[first:after]
    return b"".join((head, *packed, record[after + own * _SNAPSHOT.size :]))


def find_kernel_node(record: bytes) -> KernelNode | None:
    """The name, code object and arguments that end a kernel-node record.

    The fixed part before them differs between builds, so they are found by content: the one
    start from which a name and its arguments fill the record exactly.
    """
    for start in range(HEADER_SIZE + 20, min(len(record) - _NODE_BODY.size, _MAX_NODE_FIXED_SIZE)):
        body = start + 2 + _U16.unpack_from(record, start)[0]
        if body == start + 2 or body + _NODE_BODY.size > len(record):
            continue
        name = record[start + 2 : body]
        if min(name) <= 0x20:
            continue
        low, high, count = _NODE_BODY.unpack_from(record, body)
        first = body + _NODE_BODY.size
        arguments, stop = read_arguments(record, first, len(record), count)
        if stop == len(record) and len(arguments) == count:
            pointers, _ = read_pointers(record, first, len(record), count)
            return KernelNode(
                name.decode(errors="replace"), digest_of(low, high), pointers, arguments
            )
    return None


def _read_offsets(
    buffer: bytes, start: int, end: int, size: int
) -> tuple[tuple[int, ...], int] | None:
    if start + 2 > end:
        return None
    after = start + 2 + 2 * (buffer[start] | buffer[start + 1] << 8)
    if after > end:
        return None
    unpack = _offsets_within if after - start <= _LONGEST_KEPT_LIST else _offsets_within.__wrapped__
    return unpack(buffer[start + 2 : after], size), after


@lru_cache(maxsize=4096)
def _offsets_within(listed: bytes, size: int) -> tuple[int, ...]:
    """Every launch of a kernel has the same list."""
    return tuple(offset for (offset,) in _U16.iter_unpack(listed) if offset + 8 <= size)
