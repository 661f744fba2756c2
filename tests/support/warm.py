"""Runs the command in a fork of a process that has imported it, since imports are most of a run."""

import atexit
import multiprocessing
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

_READ_AT_START_UP = ("PYTHON", "LC_", "LANG", "LD_", "TZ")


def can_run(variables, options):
    return options.keys() <= {"input", "cwd"} and not any(
        name.startswith(_READ_AT_START_UP) for name in variables
    )


def run(arguments, environment, timeout, input=b"", cwd="."):
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        streams[0].write_bytes(input)
        child = _server().Process(
            target=_main, args=(arguments, environment, Path(cwd).absolute(), streams)
        )
        child.start()
        child.join(timeout)
        if child.exitcode is None:
            child.kill()
            raise subprocess.TimeoutExpired(arguments, timeout)
        return subprocess.CompletedProcess(
            arguments, child.exitcode, *map(Path.read_bytes, streams[1:])
        )


@cache
def _server():
    server = multiprocessing.get_context("forkserver")
    server.set_forkserver_preload(["tests.support.preloaded"])
    return server


def _main(arguments, environment, folder, streams):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    tempfile.tempdir = None
    multiprocessing.set_start_method(None, force=True)
    for number, (name, path) in enumerate(zip(("stdin", "stdout", "stderr"), streams, strict=True)):
        os.dup2(
            os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND if number else os.O_RDONLY), number
        )
        stream = open(number, "w" if number else "r", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    sys.argv[:] = ["hrr-triage", *arguments]
    from triage.cli.main import main

    try:
        main()
    finally:
        atexit._run_exitfuncs()
