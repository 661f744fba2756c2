"""Calls that only ask, and change nothing that later work depends on."""

import re

_QUERY = re.compile(
    r"hip\w*(Get|Query|PeekAt|IsCapturing|Occupancy|CanAccess|ElapsedTime|TotalMem|ComputeCap)"
    r"|hipApiName|hipKernelNameRef"
)
# These hand out an address or a handle that later calls use.
_RESULT_IS_USED = re.compile(
    r"GetDevicePointer|GetSymbolAddress|GetGlobal|GetManaged|GetFunction|GetKernel|MemPool"
    r"|IpcGet|GetMapped|GetCurrent|GetCaptureInfo_v2|hipGraph"
)


def is_query(api: str) -> bool:
    return _QUERY.match(api) is not None


def is_idle_query(api: str) -> bool:
    """Whether a replay can do without it."""
    return is_query(api) and _RESULT_IS_USED.search(api) is None
