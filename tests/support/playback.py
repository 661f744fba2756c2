"""Installs the stand-in as an `hrr-playback` program."""

import json
import sys
from pathlib import Path

from tests.support.builder import DEFAULT_TABLES
from tests.support.commands import ROOT, write_program


class Playback:
    def __init__(self, home, generation="C", version=8, **behaviour):
        self.home = Path(home)
        self.path = self.home / "bin/hrr-playback"
        script = Path(__file__).with_name("stand_in.py")
        # -I keeps stdout block-buffered whatever the environment says, as playback's is.
        write_program(self.path, f'exec "{sys.executable}" -I -S "{script}" "{self.home}" "$@"')
        ids = {"ids": str(ROOT / "tools/tables/api-ids.tsv"), "table": DEFAULT_TABLES[version]}
        config = {"generation": generation, "version": version, **ids, **behaviour}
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
