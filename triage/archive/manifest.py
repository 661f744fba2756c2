"""A process's `manifest.json`, of which any part may be missing, cut off or of the wrong type."""

import json
from pathlib import Path
from typing import TypeVar

from triage.archive.files import read_inside
from triage.errors import reason_of
from triage.model.archive import Manifest
from triage.wording import clipped
from triage.wording.notes import Note
from triage.wording.statement import Statement

MANIFEST_FILE = "manifest.json"
MAX_MANIFEST_SIZE = 4 << 20
_MAX_DEVICES = 256

_T = TypeVar("_T")


def read_manifest(process: Path) -> tuple[Manifest | None, Statement | None]:
    """The manifest, or None and what is wrong with it. An absent one is not wrong."""
    try:
        document = load_manifest(process)
    except FileNotFoundError:
        return None, None
    except OSError as error:
        return None, Note.MANIFEST_UNREADABLE(reason=reason_of(error))
    except ValueError:
        return None, Note.MANIFEST_BROKEN()
    return _as_manifest(document), None


def load_manifest(process: Path) -> dict[str, object]:
    try:
        document = json.loads(read_inside(process, process / MANIFEST_FILE, MAX_MANIFEST_SIZE))
    except RecursionError as error:
        raise ValueError("nested too deeply") from error
    if not isinstance(document, dict):
        raise ValueError("not an object")
    return document


def _as_manifest(document: object) -> Manifest:
    runtime = _at(document, dict, "metadata", "runtime")
    devices = (_at(document, list, "metadata", "devices") or [])[:_MAX_DEVICES]
    refused = _at(document, dict, "unreplayable_apis") or ()
    return Manifest(
        complete=_at(document, bool, "complete"),
        events=_count(document, "event_count"),
        hip_version=_text(runtime, "hip_runtime_version"),
        comgr_version=_text(runtime, "comgr_version"),
        hip_library=_text(runtime, "hip_so"),
        device_count=_count(document, "metadata", "device_count"),
        architectures=tuple(_text(device, "properties", "gcn_arch_name") for device in devices),
        device_name=_text(devices[0], "properties", "name") if devices else None,
        unreplayable=tuple(clipped(api, 80) for api in refused),
    )


def _at(value: object, kind: type[_T], *keys: str) -> _T | None:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if type(value) is kind and isinstance(value, kind) else None


def _text(value: object, *keys: str) -> str | None:
    return clipped(_at(value, str, *keys) or "", 200) or None


def _count(value: object, *keys: str) -> int | None:
    count = _at(value, int, *keys)
    return count if count is not None and 0 <= count < 1 << 64 else None
