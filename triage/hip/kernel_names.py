"""Kernel names: mangled, demangled, cut short, and shortened for the eye."""

import re
from collections.abc import Iterable
from functools import lru_cache

from triage.wording import clipped

UNNAMED = "(unnamed kernel)"
_SHORT_LENGTH = 64
_MAX_MANGLED_LENGTH = 8192

_FAMILIES = (
    ("runtime_copy", r"^__amd_rocclr_"),
    ("rccl", r"(?:^|\d|void )(?:[rn]ccl|msccl)"),
    ("vllm", r"^_ZN4vllm|^(?:void )?vllm::"),
    ("aiter", r"^_ZN5aiter|^(?:void )?aiter::"),
    ("composable_kernel", r"^_ZN(?:2ck|7ck_tile)|^(?:void )?ck(?:_tile)?::"),
    ("pytorch_kernel", r"^_ZN2at|^(?:void )?at::|^_ZN14at_cuda_detail"),
    ("triton", r"^triton_"),
)


@lru_cache(maxsize=4096)
def demangled(name: str) -> str:
    """Demangle a name. One that is not mangled, or cannot be read, comes back as it is."""
    name = name.removesuffix(" [clone .kd]").removesuffix(".kd")
    if not name.startswith("_Z") or len(name) > _MAX_MANGLED_LENGTH:
        return name
    import demangle

    return str(demangle.demangle(name))


def identity(name: str) -> str:
    """Reduce a name to text that is equal for every demangler's spelling of its kernel."""
    text = re.sub(r"'lambda\d*'\([^()]*\)|\{lambda\([^()]*\)#\d+\}", "lambda", demangled(name))
    return re.sub(r"\s+", "", text.removeprefix("void "))


def same_kernel(first: str, second: str) -> bool:
    # A name with no parameter list is how an `extern "C"` kernel is recorded.
    one, other = identity(first), identity(second)
    return one == other or one == _without_parameters(other) or other == _without_parameters(one)


def distinct(names: Iterable[str]) -> list[str]:
    """The first spelling of each kernel."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(identity(name), name)
    return list(first.values())


def find_spelling(name: str, recorded: list[str]) -> str | None:
    """The same kernel among others, however it is spelt there."""
    if name in recorded:
        return name
    # Demangling is slow, and a mangled name holds its function's name as it is.
    base = short_name(name).partition("<")[0].rpartition("::")[2].removesuffix("...")
    return next((other for other in recorded if base in other and same_kernel(other, name)), None)


def is_cut(name: str) -> bool:
    return "..." in name or "\u2026" in name


def ends_inside_its_scope(name: str) -> bool:
    """Whether a mangled name stops within a part, or a nested one before it is closed."""
    start = re.match(r"_Z(N?)L?", name)
    if start is None:
        return False
    position = start.end()
    while length := re.match(r"[0-9]{1,5}", name[position : position + 5]):
        position += length.end() + int(length[0])
    return position > len(name) or (bool(start[1]) and position == len(name))


def could_be(cut_name: str, name: str) -> bool:
    """Whether `name` may be what was cut down to `cut_name`, in the middle or at the end."""
    head, _, tail = cut_name.replace("\u2026", "...").partition("...")
    tail = tail.rpartition("...")[2]
    return any(text.startswith(head) and text.endswith(tail) for text in (name, demangled(name)))


def family(name: str) -> str:
    if name.startswith(("Cijk_", "Custom_Cijk_")):
        tile = re.search(r"_(MT\d+x\d+x\d+)", name)
        split = "streamk" if "_SK3_" in f"{name}_" else "streamk_variant" if "_SK2_" in name else ""
        return "/".join(filter(None, ("hipblaslt_gemm", tile[1] if tile else "", split)))
    return next((label for label, pattern in _FAMILIES if re.search(pattern, name)), "other")


@lru_cache(maxsize=4096)
def short_name(name: str | None) -> str:
    """Shorten a name: no return type or parameters, and no long template arguments."""
    if name is None:
        return UNNAMED
    text = demangled(name).removeprefix("void ").replace("(anonymous namespace)::", "")
    text = _without_parameters(text) or text
    if len(text) > _SHORT_LENGTH and "<" in text:
        text = text[: text.index("<")] + "<...>"
    return clipped(text, _SHORT_LENGTH)


def _without_parameters(name: str) -> str:
    if not name.endswith(")"):
        return name
    depth = 0
    for position in range(len(name) - 1, -1, -1):
        depth += (name[position] == ")") - (name[position] == "(")
        if depth == 0:
            return name[:position]
    return name
