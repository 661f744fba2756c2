"""What a code object says about a kernel."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class KernelArgument:
    offset: int | None
    size: int | None
    kind: str | None
    """`global_buffer` for a pointer; `by_value` for a scalar or a whole struct."""
    name: str | None


@dataclass(frozen=True, slots=True)
class KernelCode:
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
