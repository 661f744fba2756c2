"""Facts about one captured process that need no analysis."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Manifest:
    """A process's `manifest.json`. Every value is optional."""

    complete: bool | None = None
    events: int | None = None
    hip_version: str | None = None
    comgr_version: str | None = None
    hip_library: str | None = None
    device_count: int | None = None
    architectures: tuple[str | None, ...] = ()
    """By device ordinal."""
    device_name: str | None = None
    unreplayable: tuple[str, ...] = ()


@dataclass(slots=True)
class Census:
    """What a walk over `events.bin` counted."""

    format_version: int | None = None
    id_tables: tuple[str, ...] = ()
    """More than one when the records fit them equally well."""
    events: int = 0
    first_seq: int | None = None
    last_seq: int | None = None
    api_counts: dict[str, int] = field(default_factory=dict)
    threads: set[int] = field(default_factory=set)
    complete: bool = False
    """The capture closed the file itself, with a trailer that counts every record."""
    repaired: bool = False
    torn: bool = False
    gap: tuple[int, int] | None = None
    """The first break in the sequence ids: the id that was due and the id that came."""
    unreadable: str | None = None
    """Why no record could be read at all."""
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Event:
    """One recorded HIP call."""

    seq: int
    api: str
    """`unknown_<id>` when the id has no certain name."""
    thread: int
    timestamp_ns: int
    fields: dict[str, object]
    """The decoded payload. Addresses and handles are hex strings, and quantities are integers."""
