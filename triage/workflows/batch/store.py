"""A batch folder. A result's record is written last, so a result is whole or absent."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from triage.archive.discovery import EVENTS_FILE, find_processes, log_beside
from triage.errors import TriageError
from triage.model.results import BATCH_VERSION, BatchEntry, InputError
from triage.model.serialization import to_json
from triage.model.verdicts import FaultClass
from triage.workflows.batch.inputs import Input
from triage.workflows.storage import make_private_folder, write_text

Result = BatchEntry | InputError


@dataclass(frozen=True)
class Store:
    folder: Path
    redact: bool
    replay_settings: str
    """What else an archive's result depends on."""

    def create(self) -> None:
        for folder in (self.folder, self.folder / "findings", self.folder / "done"):
            make_private_folder(folder)

    def finding_name(self, item: Input) -> str:
        return f"findings/{self._key(item)}.json"

    def save(self, item: Input, state: object, result: Result, reports: Mapping[str, str]) -> None:
        """`reports` holds each format's text by file suffix."""
        for suffix, text in reports.items():
            write_text((self.folder / self.finding_name(item)).with_suffix(suffix), text)
        kind = "entry" if isinstance(result, BatchEntry) else "error"
        record = {"batch_version": BATCH_VERSION, "state": state, kind: to_json(result)}
        write_text(self._record_path(item), json.dumps(record))

    def load(self, item: Input) -> Result | None:
        """None if there is no result, or the input or the settings have changed since."""
        try:
            record = json.loads(self._record_path(item).read_bytes())
            if record["state"] != self.state_of(item):
                return None
            if "error" in record:
                return InputError(**record["error"])
            entry = BatchEntry(
                **record["entry"] | {"fault_class": FaultClass(record["entry"]["fault_class"])}
            )
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return entry if (self.folder / entry.finding).is_file() else None

    def forget(self, item: Input) -> None:
        self._record_path(item).unlink(missing_ok=True)

    def state_of(self, item: Input) -> list[object]:
        if not item.is_archive:
            return [self.redact, _file_state(item.path)]
        try:
            # A folder's time changes when a file in it comes or goes.
            parts = (EVENTS_FILE, "manifest.json", "blobs/*", "code_objects", "regions/*")
            processes = find_processes(item.path)
            files = sorted(str(path) for p in processes for part in parts for path in p.glob(part))
            files += filter(None, [log_beside(Path(item.path))])
        except TriageError:
            files = []
        return [self.redact, self.replay_settings, _digest(list(map(_file_state, files)))]

    def _record_path(self, item: Input) -> Path:
        return self.folder / "done" / f"{self._key(item)}.json"

    def _key(self, item: Input) -> str:
        name = "input" if self.redact else re.sub(r"[^A-Za-z0-9_-]+", "_", Path(item.path).name)
        return f"{name[:60]}-{_digest(item.path)}"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def _file_state(path: str) -> list[int]:
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns]
