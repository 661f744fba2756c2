"""Kernel names: mangled, demangled, cut short, and shortened for the eye."""

import re
from collections.abc import Iterable, Set
from functools import lru_cache

from triage.wording import clipped

UNNAMED = "(unnamed kernel)"
_SHORT_LENGTH = 64
_MAX_MANGLED_LENGTH = 8192

# clang gives a kernel with internal linkage a hash of its compilation, which each build changes.
_UNIT_HASH = re.compile(
    r" \(\.(?:intern|static)\.[\w.]+\)$"
    r"| \[clone \.(?:intern|static)(?:\.\w+\]|\] \[clone \.\w+\])"
    r"|\.(?:intern|static)\.\w+(?=(?:\.kd)?$)"
)
_LLVM_LAMBDA = re.compile(r"'lambda([0-9]{0,9})'")
_GNU_LAMBDA_EDGE = re.compile(r"(\{lambda(?=[(<])|(?<=\))#[0-9]+\})")
# GNU numbers a generic lambda's parameters, and omits the `void` of the function around a lambda.
_DEMANGLERS_OWN = re.compile(
    r"(?<=\bauto):[0-9]+|(?<=\$[TN])[0-9]+|\bvoid (?!const\b|volatile\b)(?=\w|\(anonymous)"
)

_BRACKET_OR_TRAILER = re.compile(
    r"""["',;|\t\\}]|</|\]\]>| [\w.]{1,60}=| \[repeated |(?P<bracket>[(<>)])"""
)

_FAMILIES = (
    ("runtime_copy", r"^__amd_rocclr_"),
    ("rccl", r"(?:^|\d|void )(?:[rn]ccl|msccl)"),
    ("vllm", r"^_ZN4vllm|^vllm::"),
    ("aiter", r"^_ZN5aiter|^aiter::"),
    ("composable_kernel", r"^_ZN(?:2ck|7ck_tile)|^ck(?:_tile)?::"),
    ("pytorch_kernel", r"^_ZN2at|^at::|^_ZN14at_cuda_detail"),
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


def without_unit_hash(name: str) -> str:
    return _UNIT_HASH.sub("", name)


def has_lambda(name: str) -> bool:
    text = demangled(without_unit_hash(name))
    return bool(_LLVM_LAMBDA.search(text) or _GNU_LAMBDA_EDGE.search(text))


@lru_cache(maxsize=4096)
def identity(name: str) -> str:
    """Reduce a name to text that is equal for every demangler's spelling of its kernel."""
    text = _without_return_type(demangled(without_unit_hash(name)))
    return re.sub(r"\s+", "", _DEMANGLERS_OWN.sub("", _with_numbered_lambdas(text)))


def former_identity(name: str) -> str:
    """The first release's `identity`, which stored signatures hold a digest of."""
    text = re.sub(r"'lambda\d*'\([^()]*\)|\{lambda\([^()]*\)#\d+\}", "lambda", demangled(name))
    return re.sub(r"\s+", "", text.removeprefix("void "))


def same_kernel(first: str, second: str) -> bool:
    # A name with no parameter list is how an `extern "C"` kernel is recorded.
    one, other = identity(first), identity(second)
    return one == other or one == _without_parameters(other) or other == _without_parameters(one)


def may_share_a_kernel(first: Set[str], second: Set[str]) -> bool:
    """An empty set stands for any kernel."""
    return not (first and second) or any(same_kernel(a, b) for a in first for b in second)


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


def without_trailer(text: str) -> str:
    """Cut from a name that ends its line what a record put after it: a quote, a field or a tag."""
    depth = 0
    for number, mark in enumerate(_BRACKET_OR_TRAILER.finditer(text)):
        if mark["bracket"]:
            depth += 1 if mark[0] in "(<" else -1
            continue
        end = mark.start()
        is_plain = number == 0 and re.fullmatch(r"[\w$.]+ ?", text[:end])
        is_closed = depth == 0 and text.endswith((")", "]", ") ", "] "), 0, end)
        if mark[0] == '"' or is_plain or is_closed:
            return text[:end].rstrip()
    return text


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
    text = _without_return_type(without_unit_hash(name).removesuffix(" [clone .kd]"))
    return next((label for label, pattern in _FAMILIES if re.search(pattern, text)), "other")


@lru_cache(maxsize=4096)
def short_name(name: str | None) -> str:
    """Shorten a name: no return type or parameters, and no long template arguments."""
    if name is None:
        return UNNAMED
    return _shortened(_without_return_type(demangled(without_unit_hash(name))))


@lru_cache(maxsize=4096)
def parameter_types(name: str) -> tuple[str, ...]:
    """The types of a kernel's parameters. None are known of a plain or a cut name."""
    text = demangled(without_unit_hash(name))
    inside, types, depth = text[len(_without_parameters(text)) + 1 : -1], [""], 0
    for piece in re.split(r"([(),<>{}])", inside):
        depth += (piece in ("(", "<", "{")) - (piece in (")", ">", "}"))
        if piece == "," and depth == 0:
            types.append("")
        else:
            types[-1] += piece
    return tuple(map(str.strip, types)) if inside and depth == 0 else ()


def former_short_name(name: str) -> str:
    """The first release's `short_name`, which stored signatures and patterns hold."""
    return _shortened(demangled(name).removeprefix("void "))


def _shortened(text: str) -> str:
    text = text.replace("(anonymous namespace)::", "")
    text = _without_parameters(text) or text
    if len(text) > _SHORT_LENGTH and "<" in text:
        text = text[: text.index("<")] + "<...>"
    return clipped(text, _SHORT_LENGTH)


def _with_numbered_lambdas(text: str) -> str:
    """Spell LLVM's `'lambda0'(int)` and GNU's `{lambda(int)#2}` as `lambda#2(int)`."""
    text = _LLVM_LAMBDA.sub(lambda found: f"lambda#{int(found[1] or -1) + 2}", text)
    pieces, opened = _GNU_LAMBDA_EDGE.split(text), []
    for index in range(1, len(pieces), 2):
        if pieces[index] == "{lambda":
            opened.append(index)
        elif opened:
            pieces[opened.pop()], pieces[index] = f"lambda{pieces[index][:-1]}", ""
    return "".join(pieces)


def _without_return_type(text: str) -> str:
    """Only a template has one. It is found from the right, since its own `<` may be a less-than."""
    if text.startswith("void "):
        return text.removeprefix("void ")
    head, angles, parentheses = _without_parameters(text), 0, 0
    for position in range(len(head) - 1, -1, -1) if head.endswith(">") else ():
        character = head[position]
        parentheses += (character == ")") - (character == "(")
        if parentheses:
            continue
        angles += (character == ">") - (character == "<")
        if angles < 0:
            break
        if angles == 0 and character == " " and not head.startswith(("<", "const::"), position + 1):
            # After a comma this is still an argument list, which an `operator<` seemed to open.
            return text if head.endswith(",", 0, position) else text[position + 1 :]
    return text


def _without_parameters(name: str) -> str:
    if not name.endswith(")"):
        return name
    depth = 0
    for position in range(len(name) - 1, -1, -1):
        depth += (name[position] == ")") - (name[position] == "(")
        if depth == 0:
            return name[:position]
    return name
