"""Facts about one captured process and its code that need no analysis."""

from dataclasses import dataclass, field

from msgspec import Struct

from triage.wording.statement import Statement


class Manifest(Struct, frozen=True):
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


class EventCounts(Struct, frozen=True):
    """What a walk over `events.bin` counted."""

    format_version: int | None
    id_tables: tuple[str, ...]
    """More than one when the records fit them equally well."""
    events: int
    first_seq: int | None
    last_seq: int | None
    by_api: dict[str, int]
    threads: int
    complete: bool
    """The capture closed the file itself, with a trailer that counts every record."""
    repaired: bool
    torn: bool
    gap: tuple[int, int] | None
    """The first break in the sequence ids: the id that was due and the id that came."""
    unreadable: str | None
    """Why no record could be read at all."""
    warnings: tuple[Statement, ...]


@dataclass(frozen=True, slots=True)
class Fidelity:
    """Recorded APIs that playback does not reproduce, with the number of calls where known."""

    skipped: dict[str, int | None] = field(default_factory=dict)
    refused: dict[str, int | None] = field(default_factory=dict)


class ProcessSummary(Struct, frozen=True):
    name: str
    path: str
    manifest: Manifest | None
    counts: EventCounts
    fidelity: Fidelity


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


class KernelArgument(Struct, frozen=True):
    offset: int | None
    size: int | None
    kind: str | None
    """`global_buffer` for a pointer; `by_value` for a scalar or a whole struct."""
    name: str | None


class KernelCode(Struct, frozen=True):
    """One kernel as compiled for one target."""

    kernel_name: str
    target: str | None
    arguments: list[KernelArgument]
    """Without the hidden ones, so that indexes equal those of a recorded launch."""
    vgprs: int | None
    agprs: int | None
    sgprs: int | None
    spilled_registers: int | None
    scratch_bytes: int | None
    """For each work-item."""
    uses_dynamic_stack: bool | None
    lds_bytes: int | None
    """Static only."""
    max_workgroup_size: int | None
    wavefront_size: int | None


class CodeLookup(Struct, frozen=True):
    kernels: tuple[KernelCode, ...] = ()
    blind_spot: Statement | None = None
    """A file that could not be read, when a kernel was not found."""
