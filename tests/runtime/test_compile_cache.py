"""Processes that start together find the null GPU's compile cache half filled by one another."""

import subprocess
import sys

from tests.support.commands import environment
from tests.support.null_host import RUNTIME

MAKE_A_STREAM = (
    "from ctypes import *; exit(CDLL('libamdhip64.so.6').hipStreamCreate(byref(c_void_p())))"
)


def test_each_step_can_follow_on_from_a_kept_one(host, tmp_path):
    cache = tmp_path / "cache"
    cache.mkdir()
    host.variables["NULLGPU_COMPILE_CACHE"] = cache
    env = environment(LD_LIBRARY_PATH=RUNTIME / "lib")
    command = [*host.prefix, sys.executable, "-c", MAKE_A_STREAM]
    subprocess.run(command, env=env, check=True)
    steps, statuses = list(cache.iterdir()), []

    for step in steps:
        step.unlink()
        statuses.append(subprocess.run(command, env=env).returncode)

    assert len(steps) > 1 and statuses == [0] * len(steps)
