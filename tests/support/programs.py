"""Captures of programs that the real runtime can load, from the kernels in fixtures/kernels.hip."""

import struct

from tests.support.builder import MIB, Builder, scalar
from tests.support.commands import ROOT

FILL, SCALE, GATHER = "_Z4fillPfi", "_Z5scalePff", "_Z6gatherPfPKiPKfi"
TABLE_SIZE = 4 * MIB
CODE_OBJECT = ROOT / "fixtures/kernels-gfx942.hsaco"


def fat_binary():
    """The code object in an offload bundle, as a program registers it."""
    image, target = CODE_OBJECT.read_bytes(), b"hipv4-amdgcn-amd-amdhsa--gfx942"
    entry = struct.pack("<4Q", 1, 4096, len(image), len(target)) + target
    return (b"__CLANG_OFFLOAD_BUNDLE__" + entry).ljust(4096, b"\0") + image


class Program(Builder):
    """It begins by loading the kernels, and allocating the three buffers that they take."""

    def __init__(self):
        super().__init__()
        self.code = self.module(CODE_OBJECT.read_bytes())
        self.allocate_buffers()

    def allocate_buffers(self):
        # ROCr packs smaller buffers together. It leaves a gap after these, where an overrun faults.
        self.out, self.rows = self.malloc(2 * MIB), self.malloc(2 * MIB)
        self.table = self.malloc(TABLE_SIZE)

    def fill_table(self, stream=0):
        return self.launch(FILL, self.table, scalar(1024), stream=stream, code=self.code)

    def gather(self, stream=0):
        buffers = self.out, self.rows, self.table
        return self.launch(GATHER, *buffers, scalar(4), stream=stream, code=self.code)

    def scale(self, stream=0):
        return self.launch(SCALE, self.out, scalar(0), stream=stream, code=self.code)

    def step(self, stream=0):
        """Fills, gathers and scales. Returns the sequence id of the gather."""
        self.fill_table(stream)
        seq = self.gather(stream)
        self.scale(stream)
        return seq
