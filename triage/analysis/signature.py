"""A string that is equal for failures with one cause, on any host and in any run."""

import hashlib
import re
from pathlib import PurePosixPath

from msgspec import Struct

from triage.analysis.verdict.incidents import Incident
from triage.hip.errors import LATER_ERRORS
from triage.hip.kernel_names import (
    former_identity,
    former_short_name,
    has_lambda,
    identity,
    short_name,
    without_unit_hash,
)
from triage.model import observations as seen
from triage.model.verdicts import Cause, FaultClass

VERSION = "v1"
"""Known-issue files hold signatures, so one may change only if `former_signature` undoes that."""

_PART_LENGTH = 48
_DIGEST_LENGTH = 12
_PACKAGE_FOLDERS = re.compile(r".*/(?:site|dist)-packages/")
_EXTENSION_SUFFIX = re.compile(r"\.(?:abi3|cpython-[^.]+)\.so$")

_LATER_CODES = {str(error.code) for error in LATER_ERRORS}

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
        return Signature(kernel_signature(incident.fault_class, kernel))
    details = [str(detail) for detail in _details(incident) if detail not in (None, "")]
    within_library = _details_of_library(incident)
    details += within_library
    if within_library or any(len(_plain(detail)) > _PART_LENGTH for detail in details):
        details.append(_digest("\n".join(details)))
    is_settled = details and incident.fault_class in _SETTLED_BY_DETAILS
    return Signature(_joined(incident.fault_class, *details), is_weak=not is_settled)


def kernel_signature(fault_class: FaultClass, kernel: str) -> str:
    if has_lambda(kernel):
        return _of_names(fault_class, short_name(kernel), identity(kernel))
    return _former_kernel_signature(fault_class, without_unit_hash(kernel))


def former_signature(fault_class: FaultClass, kernel: str | None, signature: str) -> str:
    """What the first release gave for the failure that now has `signature`."""
    if kernel:
        return _former_kernel_signature(fault_class, kernel)
    parts = signature.split(":")
    if fault_class is FaultClass.REPLAY_FATAL_API and parts[2:] and parts[2] in _LATER_CODES:
        return ":".join(parts[:2] + parts[3:])
    if len(parts) < 4 or not re.fullmatch(f"[0-9a-f]{{{_DIGEST_LENGTH}}}", parts[-1]):
        return signature
    return ":".join(parts[:3] if fault_class is FaultClass.LIBRARY_MISMATCH else parts[:-1])


def signature_of_class(fault_class: FaultClass) -> Signature:
    return Signature(f"{VERSION}:{fault_class}", is_weak=True)


def _former_kernel_signature(fault_class: FaultClass, kernel: str) -> str:
    return _of_names(fault_class, former_short_name(kernel), former_identity(kernel))


def _of_names(fault_class: FaultClass, short: str, whole: str) -> str:
    return _joined(fault_class, short.partition("<")[0], _digest(whole))


def _joined(fault_class: FaultClass, *details: str) -> str:
    parts = (VERSION, fault_class.value, *details)
    return ":".join(_plain(part)[:_PART_LENGTH].strip("_") for part in parts)


def _plain(part: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.+-]+", "_", part)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_DIGEST_LENGTH]


def _details_of_library(incident: Incident) -> list[str]:
    """What tells apart the failures of libraries with one file name."""
    match incident.cause:
        case seen.FatalError(
            fault_class=FaultClass.LIBRARY_MISMATCH, library=str(library), symbol=symbol
        ):
            return list(filter(None, (_package_of(library), symbol)))
    return []


def _package_of(library: str) -> str:
    """The package of a Python extension, wherever it is installed. Empty for any other library."""
    path, is_tagged = PurePosixPath(library), _EXTENSION_SUFFIX.search(library)
    if prefix := _PACKAGE_FOLDERS.match(library):
        is_extension = is_tagged or not path.name.startswith("lib")
        return ".".join(PurePosixPath(library[prefix.end() :]).parts[:-1]) if is_extension else ""
    # In a source tree, nothing shows where the package starts.
    return path.parent.name if is_tagged and path.parent.name.isidentifier() else ""


def _details(incident: Incident) -> list[str | int | None]:
    """Pick codes and upstream's own names, never a reason's words, which are free to change."""
    match incident.cause:
        # The first release read only the vague error that follows this one.
        case seen.Setback(fault_class=FaultClass.REPLAY_FATAL_API):
            return []
        case seen.Setback(fault_class=FaultClass.LIBRARY_MISMATCH, library=library):
            return [library]
        case seen.Setback(architecture=architecture):
            return [architecture]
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
