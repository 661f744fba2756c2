"""Whether code built for one GPU target loads on another."""

import re

_GENERIC_FAMILIES = {
    "gfx9-generic": r"gfx90[02469c]",
    "gfx9-4-generic": r"gfx9(42|50)",
    "gfx10-1-generic": r"gfx101[0-3]",
    "gfx10-3-generic": r"gfx103[0-6]",
    "gfx11-generic": r"gfx11[05][0-3]",
    "gfx12-generic": r"gfx120[01]",
}


def processor(target: str) -> str:
    """Cut off a target's features, whose setting on a GPU the host does not show."""
    return target.partition(":")[0]


def may_load(target: str, gpu: str) -> bool:
    """Whether code for `target` may load on `gpu`. False is certain."""
    built_for = processor(target)
    if built_for in _GENERIC_FAMILIES:
        return re.fullmatch(_GENERIC_FAMILIES[built_for], gpu) is not None
    # SPIR-V and targets that are new to us may run anywhere.
    return built_for == gpu or re.fullmatch(r"gfx[0-9a-f]{3,4}", built_for) is None
