"""Reads a launch's pointers in one step, where its arguments lie as an earlier launch's did."""

import struct
from itertools import pairwise

from msgspec import Struct

from triage.archive import launches
from triage.model.operations import Pointer

_MOST_FORMS, _LONGEST_FORM = 4096, 4096


class _Form(Struct, frozen=True):
    frame: struct.Struct
    """Picks all but the arguments' values: their kinds, sizes and lists of offsets."""
    expected: tuple[bytes, ...]
    values: struct.Struct
    indexes: tuple[int, ...]
    offsets: tuple[int | None, ...]


class PointerForms:
    def __init__(self) -> None:
        self._forms: dict[object, _Form | None] = {}

    def read(
        self, kernel: str | None, buffer: bytes, start: int, end: int, count: int
    ) -> tuple[tuple[Pointer, ...], int]:
        """Give what `launches.read_pointers` does."""
        key = (kernel, end - start, count)
        form = self._forms.get(key)
        if form and form.frame.unpack_from(buffer, start) == form.expected:
            values = form.values.unpack_from(buffer, start)
            return tuple(map(Pointer, values, form.indexes, form.offsets)), start + form.frame.size
        pointers, after = launches.read_pointers(buffer, start, end, count)
        if (
            key not in self._forms
            and len(self._forms) < _MOST_FORMS
            and end - start < _LONGEST_FORM
        ):
            self._forms[key] = _learn(buffer[start:end], count, pointers)
        return tuple(pointers), after


def _learn(data: bytes, count: int, pointers: list[Pointer]) -> _Form | None:
    """None if the arguments are cut short, or the pointers overlap or are out of order."""
    frame, starts, position = "<", [], 0
    for _ in range(count):
        read, after = launches.read_arguments(data, position, len(data), 1)
        if not read:
            return None
        head, size = launches.ARGUMENT_HEAD.size, len(read[0].data)
        frame += f"{head}s{size}x"
        frame += f"{rest}s" if (rest := after - position - head - size) else ""
        starts.append(position + head)
        position = after
    places = [starts[each.index] + (each.offset or 0) for each in pointers]
    gaps = [place - before - 8 for before, place in pairwise([-8, *places])]
    if any(gap < 0 for gap in gaps):
        return None
    framing, values = struct.Struct(frame), struct.Struct("<" + "".join(f"{n}xQ" for n in gaps))
    indexes, offsets = (tuple(p.index for p in pointers), tuple(p.offset for p in pointers))
    return _Form(framing, framing.unpack_from(data), values, indexes, offsets)
