"""Reports about a host: `doctor` and `coverage`."""

from dataclasses import dataclass, field
from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    ERROR = "error"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Check:
    id: str
    status: Status
    message: str
    fix: str | None = None


@dataclass(frozen=True, slots=True)
class LibraryCopy:
    library: str
    path: str
    real_path: str
    version: str | None
    source: str
    """Why the loader would look there."""
    installation: str | None
    would_load: bool


@dataclass(frozen=True, slots=True)
class UnrecordedExports:
    """The runtime's exports that a capture's format has no id for."""

    process: str
    format_version: int | None
    exports: list[str]


@dataclass(frozen=True, slots=True)
class DoctorReport:
    checks: list[Check]
    environment: str
    """Whose libraries were examined."""
    libraries: list[LibraryCopy]
    unrecorded_exports: list[UnrecordedExports] = field(default_factory=list)

    @property
    def has_problem(self) -> bool:
        return any(check.status is Status.ERROR for check in self.checks)


@dataclass(frozen=True, slots=True)
class CoverageReport:
    runtime: str
    interposer: str
    exports: int
    wrapped: int
    missing: list[str]
    wrong_version: list[str]
    extra: list[str]
    missing_version_nodes: list[str]

    @property
    def has_problem(self) -> bool:
        return bool(self.missing or self.wrong_version)
