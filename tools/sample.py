"""The sample capture in `fixtures/`, which is built and not recorded."""

import json
import struct
from pathlib import Path

from tests.support.builder import MIB, Builder, scalar

FIXTURES = Path(__file__).parent.parent / "fixtures"

_LOG = """\
[HRR capture] Recording this process's HIP calls, with their host buffers, kernel arguments and \
code objects, to gather.hrr/pid-4242
step 0: ok
Memory access fault by GPU node-2 (Agent handle: 0x55d1c0a3b7e0) on address 0x7f2a4c400000. \
Reason: Page not present or supervisor privilege.
Aborted (core dumped)
"""


def render() -> dict[str, bytes]:
    """Each file's bytes by its path in `fixtures/`."""
    calls = _record()
    files = calls.files | {
        "events.bin": calls.event_file(),
        "manifest.json": json.dumps(calls.manifest(complete=False), indent=1).encode() + b"\n",
    }
    archive = {f"gather.hrr/pid-{calls.pid}/{name}": data for name, data in files.items()}
    return archive | {"gather.log": _LOG.encode()}


def _record() -> Builder:
    calls = Builder(version=8, pid=4242)
    calls.set_device(0)
    code = calls.module((FIXTURES / "kernels-gfx942.hsaco").read_bytes())
    compute, side = calls.stream(0x5A10), calls.stream(0x5B20)
    scratch = calls.malloc(16 * MIB, at=0x7F2A_5000_0000)
    calls.launch("_Z4fillPfi", scratch, scalar(1024), stream=side, code=code)
    calls.sync(side)
    calls.free(scratch)
    weights = calls.malloc(8 * MIB, at=0x7F2A_4C80_0000)
    out = calls.malloc(2 * MIB, at=0x7F2A_4B80_0000)
    rows = calls.malloc(2 * MIB, at=0x7F2A_4D20_0000)
    calls.launch("_Z4fillPfi", weights, scalar(1024), stream=side, code=code)
    table = calls.malloc(4 * MIB, at=0x7F2A_4C00_0000)
    calls.launch("_Z4fillPfi", table, scalar(MIB), stream=compute, grid=4096, code=code)
    # The table has 2**20 floats, so the last row of the second step is one too many.
    for last_row in (MIB - 1, MIB):
        calls.sync()
        calls.upload(rows, struct.pack("<4i", 3, 17, 4096, last_row))
        calls.launch("_Z6gatherPfPKiPKfi", out, rows, table, scalar(4), stream=compute, code=code)
        calls.launch("_Z5scalePff", out, scalar(0x3F000000), stream=compute, code=code)
        calls.launch("_Z5scalePff", weights, scalar(0x3F7D70A4), stream=side, code=code)
    return calls
