"""A string that is equal for failures with one cause, on any host and in any run."""

import hashlib
import re
from pathlib import PurePosixPath

from triage.analysis import kernel_names
from triage.analysis.verdict.incidents import Incident
from triage.model.verdicts import FaultClass

VERSION = "v1"
"""Known-issue files hold signatures, so what goes into one may change only with this."""

_SETTLED_BY_DETAILS = (
    FaultClass.DEVICE_ASSERT,
    FaultClass.VERSION_MISMATCH,
    FaultClass.LIBRARY_MISMATCH,
    FaultClass.ARCH_MISMATCH,
)


def signature_of(incident: Incident | None, kernel: str | None) -> tuple[str | None, bool]:
    """The signature, and whether it is too weak to show that two failures have one cause."""
    if incident is None or not incident.fault_class.is_failure:
        return None, False
    if kernel:
        digest = hashlib.sha256(kernel_names.identity(kernel).encode(errors="replace")).hexdigest()
        details = [kernel_names.short_name(kernel).partition("<")[0], digest[:12]]
    else:
        details = _details(incident)
    parts = (VERSION, incident.fault_class.value, *details)
    text = ":".join(re.sub(r"[^A-Za-z0-9_.+-]+", "_", part)[:48].strip("_") for part in parts)
    return text, not (kernel or (details and incident.fault_class in _SETTLED_BY_DETAILS))


def _details(incident: Incident) -> list[str]:
    value = incident.value
    match incident.fault_class:
        case FaultClass.REPLAY_FATAL_API:
            api = incident.first_with("api")
            details = [value("code"), api.values["api"] if api else None]
        case FaultClass.DEVICE_ASSERT:
            details = [PurePosixPath(value("site") or "").name]
        case FaultClass.LIBRARY_MISMATCH:
            details = [PurePosixPath(value("library") or "").name]
        case FaultClass.VERSION_MISMATCH:
            details = [value("file_version"), value("reader_version")]
        case FaultClass.REPLAY_CRASHED:
            details = [value("signal")]
        case FaultClass.REPLAY_OOM:
            details = ["host" if value("reason") == "out of host memory" else None]
        case FaultClass.REPLAY_ABORTED | FaultClass.HOST_SANITIZER:
            details = [(value("reason") or "").removeprefix("HSA_STATUS_ERROR")]
        case _:
            details = [value("arch")]
    return [detail for detail in details if detail]
