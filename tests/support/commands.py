"""Runs the real command, and holds every JSON answer to its schema."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import jsonschema_rs
import psutil
import pytest

from tests.support import warm

ROOT = Path(__file__).parents[2]
COMMAND = (sys.executable, "-m", "triage")
_TIMEOUT = 180
_HOSTS_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"


def environment(**variables):
    return {**os.environ, **{name: str(value) for name, value in variables.items()}}


def triage(*arguments, status=0, env=None, prefix=(), **options):
    words, variables = list(map(str, arguments)), environment(**env or {})
    if not prefix and warm.can_run(env or {}, options):
        result = warm.run(words, variables, _TIMEOUT, **options)
    else:
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        result = subprocess.run(
            [*prefix, *COMMAND, *words], env=variables, timeout=_TIMEOUT, **options
        )
    result.stdout, result.stderr = (result.stdout or b"").decode(), result.stderr.decode()
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == status, result.stdout + result.stderr
    return result


def report(command, *arguments, **options):
    document = json.loads(triage(command, "--format", "json", *arguments, **options).stdout)
    return validated("finding" if command in ("run", "analyze") else command, document)


def refusal(*arguments, **options):
    """The one line of an error."""
    lines = triage(*arguments, status=1, **options).stderr.splitlines()
    errors = [line for line in lines if not line.startswith("[triage]")]
    assert len(errors) == 1, lines
    return errors[0]


@contextlib.contextmanager
def started(*arguments, env=None, prefix=()):
    command = [*prefix, *COMMAND, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    options = {"env": environment(**env or {}), "text": True, "preexec_fn": _heed_signals}
    with subprocess.Popen(command, **options, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def _heed_signals():
    """Tests that run in the background or under nohup would pass these on as ignored."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def validated(name, document):
    _validator(name).validate(document)
    return document


@cache
def _validator(name):
    schema = json.loads((ROOT / "schemas" / f"{name}.schema.json").read_text())
    return jsonschema_rs.Draft202012Validator(schema)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def write_program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def path_with(*folders):
    return os.pathsep.join([*map(str, folders), os.environ["PATH"]])


def snapshot_of(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def lacking(what):
    """A laptop may lack it. CI may not."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI lacks {what}")
    pytest.skip(f"needs {what}")


def program(*names):
    found = (shutil.which(name, path=_HOSTS_PATH) for name in names)
    return next(filter(None, found), None) or lacking(" or ".join(names))


def shared(name):
    """Data that is kept outside the project. HRR_TRIAGE_TEST_DATA switches it on."""
    folder = os.environ.get("HRR_TRIAGE_TEST_DATA")
    path = Path(folder or "", name)
    return path if folder and path.exists() else lacking(f"{name} in HRR_TRIAGE_TEST_DATA")
