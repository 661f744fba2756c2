"""Does once, in the server of `warm.py`, what each run would do before it reads its input."""

import gc
import importlib
import io
import pkgutil

import playback_wrapper
import triage
from triage.analysis.causes.catalogue import load_catalogue
from triage.archive import tables
from triage.hip.kernel_names import short_name
from triage.logs.patterns import PATTERNS
from triage.logs.runtime_trace.syntax import whole_calls
from triage.logs.scanner import scan
from triage.regex import linear

_ARE_PROGRAMS = ("triage.__main__", "playback_wrapper.guard")
_IMPORTED_LATE = ("jsonschema", "yaml", "psutil", "msgpack", "rich.console", "tests.support.warm")

for package in (triage, playback_wrapper):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if module.name not in _ARE_PROGRAMS:
            importlib.import_module(module.name)
for name in _IMPORTED_LATE:
    importlib.import_module(name)
for pattern in PATTERNS:
    linear(pattern.expression)
    linear(pattern.unless or "")
for api in tables.known_apis():
    tables.layouts(api)
load_catalogue()
short_name("_Z6gatherPf")
whole_calls(False)
scan(io.BytesIO(b"Memory access fault by GPU node-1\n"), "")
# A collection would write to every object, and so copy every page into each fork.
gc.freeze()
