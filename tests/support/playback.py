"""Installs the stand-in as an `hrr-playback` program."""

import json
import shlex
import sys
from pathlib import Path

from tests.support.builder import DEFAULT_TABLES
from tests.support.commands import ROOT, write_program
from tests.support.stand_in.program import list_flags, usage_text, version_text

_START = (
    "import sys; sys.path.append(sys.argv[1]); from tests.support.stand_in.program import main; "
    "sys.exit(main(*sys.argv[2:]))"
)


class Playback:
    def __init__(self, home, generation="C", version=8, device="simulated", **behaviour):
        self.home = Path(home)
        self.path = self.home / "bin/hrr-playback"
        # -I keeps stdout block-buffered whatever the environment says, as playback's is.
        command = [sys.executable, "-I", "-S", "-c", _START, str(ROOT), str(self.home)]
        # Two starts in three are these probes, which need no interpreter.
        probes = f"--help) echo {shlex.quote(usage_text(generation))} >&2; exit;;"
        if "--version" in list_flags(generation):
            probes += f" --version) echo {shlex.quote(version_text(version))}; exit;;"
        write_program(self.path, f'case "$*" in {probes} esac\nexec {shlex.join(command)} "$@"')
        ids = {"ids": str(ROOT / "tools/tables/api-ids.tsv"), "table": DEFAULT_TABLES[version]}
        config = {"generation": generation, "version": version, "device": device} | ids | behaviour
        (self.home / "config.json").write_text(json.dumps(config))

    @property
    def options(self):
        return ("--replay", "native", "--playback", self.path)

    @property
    def replays(self):
        path = self.home / "replays.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    @property
    def is_hanging(self):
        return (self.home / "hanging").exists()
