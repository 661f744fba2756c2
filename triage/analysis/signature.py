"""A string that is equal for failures with one cause, on any host and in any run."""

import hashlib
import re
from pathlib import PurePosixPath

from msgspec import Struct

from triage.analysis.verdict.incidents import Incident
from triage.hip.kernel_names import identity, short_name
from triage.model import observations as seen
from triage.model.verdicts import Cause, FaultClass

VERSION = "v1"
"""Known-issue files hold signatures, so what goes into one may change only with this."""

_SETTLED_BY_DETAILS = (
    FaultClass.DEVICE_ASSERT,
    FaultClass.VERSION_MISMATCH,
    FaultClass.LIBRARY_MISMATCH,
    FaultClass.ARCH_MISMATCH,
)


class Signature(Struct, frozen=True):
    text: str | None = None
    is_weak: bool = False
    """It does not show that two failures have one cause."""


def signature_of(incident: Incident | None, kernel: str | None) -> Signature:
    if incident is None or not incident.fault_class.is_failure:
        return Signature()
    if kernel:
        digest = hashlib.sha256(identity(kernel).encode(errors="replace")).hexdigest()
        details = [short_name(kernel).partition("<")[0], digest[:12]]
    else:
        details = [str(detail) for detail in _details(incident) if detail not in (None, "")]
    parts = (VERSION, incident.fault_class.value, *details)
    text = ":".join(re.sub(r"[^A-Za-z0-9_.+-]+", "_", part)[:48].strip("_") for part in parts)
    is_settled = kernel or (details and incident.fault_class in _SETTLED_BY_DETAILS)
    return Signature(text, is_weak=not is_settled)


def signature_of_class(fault_class: FaultClass) -> Signature:
    return Signature(f"{VERSION}:{fault_class}", is_weak=True)


def _details(incident: Incident) -> list[str | int | None]:
    """Pick codes and upstream's own names, never a reason's words, which are free to change."""
    match incident.cause:
        case seen.Symptom(fault_class=FaultClass.REPLAY_FATAL_API, code=code):
            return [code, incident.api]
        case seen.Symptom(cause=Cause.HOST_OUT_OF_MEMORY):
            return ["host"]
        case seen.Trap():
            sites = [trap.site for trap in incident.reports(seen.Trap) if trap.site]
            return [PurePosixPath(site).name for site in sites[:1]]
        case seen.QueueError(fault_class=FaultClass.REPLAY_ABORTED, status=status):
            return [status.removeprefix("HSA_STATUS_ERROR")]
        case seen.Signal(number=number):
            return [number]
        case seen.VersionMismatch(file_version=file_version, reader_version=reader_version):
            return [file_version, reader_version]
        case seen.FatalError(library=library, architecture=architecture, sanitizer_check=check):
            return [PurePosixPath(library or "").name, architecture, check]
    return []
