"""Playback's command line.

`config.json` in the stand-in's folder holds its `generation` (A to D), the format `version` that it
reads, and its `device`: `hip`, or `simulated` with that device's settings. `load_seconds` and
`kernel_seconds` slow it down, and it sleeps `slow_seconds` in the event whose seq is `slow_event`.
With `places`, generation D puts a simulated device's memory at its recorded addresses.
"""

import json
import os
import resource
import time
from pathlib import Path

from tests.support.stand_in.archive import Archive
from tests.support.stand_in.console import err
from tests.support.stand_in.device import HipError
from tests.support.stand_in.hip_device import HipDevice
from tests.support.stand_in.replay import Replay
from tests.support.stand_in.simulated_device import SimulatedDevice

# All are accepted, and only --max-host-bytes is enforced.
LIMITS = {
    "--max-wall-seconds": 3600,
    "--max-events": 50_000_000,
    "--max-host-bytes": 16 << 30,
    "--max-file-bytes": 4 << 30,
    "--max-threads": 256,
    "--max-seq-waits": 5_000_000,
    "--max-query-attempts": 5_000_000,
}
FLAGS = {
    "A": "--info --events --verbose --multi-thread --sync-after-launch --sync-after-event --help",
    "B": "--repair --sync-watchdog-ms --trace-kernels --trace-sync --progress-seconds",
    "C": "--version --continue-on-error --guard-segments --guard-blocks",
    "D": " ".join(("--no-placement", *LIMITS)),
}
TAKES_VALUE = ("--sync-watchdog-ms", "--progress-seconds", *LIMITS)


def main(home, *words):
    home = Path(home)
    config = json.loads((home / "config.json").read_text())
    flags, folder = parse_words(words, list_flags(config["generation"]))
    if config["generation"] >= "D":
        flags = LIMITS | flags
    if "--help" in flags or (folder is None and "--version" not in flags):
        err(usage_text(config["generation"]))
        return 0 if "--help" in flags else 1
    if "--version" in flags:
        print(version_text(config["version"]))
        return 0
    if not (folder / "events.bin").exists():
        err(f"[HRR] Cannot open {folder}/events.bin")
        return 1
    archive = Archive(folder)
    if archive.version != config["version"]:
        err(f"[HRR] Version mismatch: file={archive.version} reader={config['version']}")
        return 1
    events = list(archive.iter_events(config["ids"], config["table"]))
    if "--info" in flags:
        print(f"HRR Archive: {folder}\nEvents:       {len(events)}\nKernels:      7")
        return 0
    number = note_replay(home, words)
    time.sleep(config.get("load_seconds", 0))
    try:
        device = HipDevice() if config["device"] == "hip" else SimulatedDevice(home, config, number)
    except HipError as error:
        err(f"[HRR] HIP error {error} at hrr_playback.cpp:1")
        return 1
    return Replay(archive, device, flags, config).run(events)


def list_flags(generation):
    return [flag for since, new in FLAGS.items() if since <= generation for flag in new.split()]


def usage_text(generation):
    entries = "".join(f"\n  {flag}   see also --not-a-flag" for flag in list_flags(generation))
    return f"Usage: hrr-playback <capture.hrr> [options]\n\nOptions:{entries}"


def version_text(version):
    return f"hrr-playback\n  archive format version : {version}"


def parse_words(words, known):
    """The known flags with their values, and the archive: the last word that is no flag."""
    flags, folder, words = {}, None, iter(words)
    for word in words:
        if word in known:
            flags[word] = next(words) if word in TAKES_VALUE else None
        elif not word.startswith("-"):
            folder = Path(word)
    return flags, folder


def note_replay(home, words):
    """Writes down how this replay was started, and returns its number, from 1."""
    record = {"argv": words, "env": dict(os.environ), "pid": os.getpid()}
    record["core_limit"] = resource.getrlimit(resource.RLIMIT_CORE)[0]
    with (home / "replays.jsonl").open("a+") as file:
        file.write(json.dumps(record) + "\n")
        file.seek(0)
        return len(file.readlines())
