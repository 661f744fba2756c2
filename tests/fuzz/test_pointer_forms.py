"""Reading pointers by an earlier launch's form gives what reading each argument gives."""

import struct

from hypothesis import given
from hypothesis import strategies as st

from triage.archive.launches import read_pointers
from triage.archive.pointer_forms import PointerForms


@st.composite
def argument(draw):
    kind, size = draw(st.sampled_from([(0, 4), (0, 8), (1, 8), (1, 4), (2, 8), (3, 24), (4, 8)]))
    data = struct.pack("<BH", kind, size) + draw(st.binary(min_size=size, max_size=size))
    offsets = draw(st.lists(st.sampled_from([0, 4, 8, 16, 20]), max_size=3)) if kind == 3 else None
    return (
        data
        if offsets is None
        else data + struct.pack(f"<H{len(offsets)}H", len(offsets), *offsets)
    )


@given(st.lists(argument(), min_size=1, max_size=5), st.integers(0, 2), st.integers(1, 255))
def test_a_launch_that_differs_in_any_one_byte_is_read_alike(arguments, cut, change):
    forms, first, count = PointerForms(), b"head" + b"".join(arguments), len(arguments)
    end = len(first) - cut
    forms.read("gather", first, 4, end, count)

    for at in range(4, end):
        other = first[:at] + bytes([first[at] ^ change]) + first[at + 1 :]
        pointers, after = read_pointers(other, 4, end, count)

        assert forms.read("gather", other, 4, end, count) == (tuple(pointers), after)
