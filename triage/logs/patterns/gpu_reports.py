"""Readers for the runtime's fault reports, which wrap, span lines and hold any kernel name."""

from collections.abc import Iterator
from itertools import chain, islice

from triage.logs.patterns.pattern import Values, groups_of
from triage.logs.regex import linear
from triage.model.verdicts import FaultClass

_REASONS = {
    "Page not present or supervisor privilege": FaultClass.ILLEGAL_MEMORY_ACCESS,
    "Write access to a read-only page": FaultClass.READ_ONLY_PAGE_FAULT,
    "Execute access to a page marked NX": FaultClass.ILLEGAL_MEMORY_ACCESS,
    "Host access only": FaultClass.ILLEGAL_MEMORY_ACCESS,
    "DRAM ECC failure": FaultClass.HARDWARE_ERROR,
    "SRAM ECC failure": FaultClass.HARDWARE_ERROR,
    "Generic hang recovery": FaultClass.HANG,
    "Unknown": FaultClass.ILLEGAL_MEMORY_ACCESS,
}
_STATUSES = {
    "MEMORY_APERTURE_VIOLATION": FaultClass.ILLEGAL_MEMORY_ACCESS,
    "MEMORY_FAULT": FaultClass.ILLEGAL_MEMORY_ACCESS,
    "OUT_OF_RESOURCES": FaultClass.REPLAY_OOM,
}
_STATUS_CODES = {
    "0x29": "MEMORY_APERTURE_VIOLATION",
    "0x2a": "ILLEGAL_INSTRUCTION",
    "0x2b": "MEMORY_FAULT",
    "0x1008": "OUT_OF_RESOURCES",
    "0x100f": "INVALID_ISA",
    "0x1016": "EXCEPTION",
}
_PLACEHOLDERS = ("", "<unknown>", "<not identified>")
_WRAPPED_LINES = 3
# An address that ends in "..." was shortened by whoever pasted it.
_SQUEEZED_ADDRESS = (
    r"(?i)(?:addr:|address)(?P<address>0x[0-9a-f]+|\(nil\)|[0-9a-f]{16})(?:\(|\.[^.]|\.?$|,|Reason)"
)


def read_fault(values: Values, below: Iterator[str]) -> Values | None:
    """A wrap may fall anywhere and eat a space, so the report is read without its spaces."""
    report = _squeezed(values.pop("rest"))
    for line in islice(below, _WRAPPED_LINES):
        if _reason_in(report) or "Memory access fault" in line or "Memory Fault" in line:
            break
        report += _squeezed(line)
    if node := linear(r"^(?:by|at)?(?:GPU)?(?:node-|Node:)?(\d+)").match(report):
        values["node"] = node[1]
    if address := linear(_SQUEEZED_ADDRESS).search(report):
        values["address"] = _as_hex(address["address"])
    if not values:
        return None
    if handle := linear(r"handle:(\w+)").search(report):
        values["handle"] = handle[1]
    if reason := _reason_in(report):
        values |= {"reason": reason, "class": _REASONS[reason]}
    return values


def read_bracket(values: Values, below: Iterator[str]) -> Values:
    rest = values.pop("rest", "")
    if "kernel:" not in rest and "]" not in rest:
        rest += " " + next(below, "")
    return values | _bracket_fields(rest)


def read_queue_abort(values: Values, below: Iterator[str]) -> Values | None:
    rest = _with_whole_status(values.pop("rest", "") + values.pop("start_lost", ""), below)
    return read_queue_error(values | {"rest": rest}, iter(())) if "borting" in rest else None


def read_queue_error(values: Values, below: Iterator[str]) -> Values:
    rest = _with_whole_status(values.pop("rest", ""), below)
    status = linear(r"HSA_STATUS_ERROR_?(\w*)").search(rest)
    code = linear(r"(?i)(?:status|code): (0x[0-9a-f]+)").search(rest)
    name = status[1] if status else _STATUS_CODES.get(code[1].lower() if code else "", "")
    values["class"] = _STATUSES.get(name, FaultClass.REPLAY_ABORTED)
    values["reason"] = f"HSA_STATUS_ERROR_{name}".rstrip("_")
    if bracket := linear(r"\[((?:host|GPU index|kernel): .*)").search(rest):
        values |= _bracket_fields(bracket[1])
    return values


def read_dumped_name(values: Values, below: Iterator[str]) -> Values:
    """The packet follows the name, so single words between the two are the name, wrapped."""
    name, pieces = values["name"].strip(), ""
    for line in islice(below, 32):
        if line.startswith("VGPU"):
            return _kernel_field(name + pieces) | {"has_packet": "yes"}
        if not linear(r"[\w$.]+").fullmatch(line):
            break
        pieces += line
    return _kernel_field(name)


def read_wave(values: Values, _below: Iterator[str]) -> Values:
    reason = values["reason"]
    values["class"] = (
        FaultClass.ILLEGAL_MEMORY_ACCESS
        if "VIOLATION" in reason or "ADDRESS_ERROR" in reason
        else FaultClass.REPLAY_ABORTED
    )
    return values | _kernel_field(values.pop("name", ""))


def read_agent_event(values: Values, below: Iterator[str]) -> Values:
    if "read-only" in values.pop("rest"):
        values["class"] = FaultClass.READ_ONLY_PAGE_FAULT
    return values | _first_match(r"Faulting page: (?P<address>0x[0-9a-fA-F]+)", below, 2)


def read_driver_fault(values: Values, below: Iterator[str]) -> Values:
    return values | _first_match(r"starting at address (?P<address>0x[0-9a-f]{16})", below, 4)


def read_gpu_sanitizer(values: Values, below: Iterator[str]) -> Values:
    """A lone frame is the kernel. Of several, any may be a callee."""
    frames: list[str] = []
    for line in islice(below, 64):
        if "Thread ids and accessed addresses" in line:
            values |= _first_match(r"\d+ : (?P<address>0x[0-9a-f]+)", below, 1)
            break
        if "allocated by" in line or "freed by" in line:
            break
        if frame := linear(r"#\d+ 0x[0-9a-f]+ +(?:in (.+?)(?: at \S+| \S+:\d+.*)?$)?").search(line):
            frames.append(frame[1] or "")
    if len(frames) == 1:
        return values | _kernel_field(frames[0])
    return values | ({"function": frames[-1]} if frames and frames[-1] else {})


def _bracket_fields(text: str) -> Values:
    head, _, name = text.partition("kernel:")
    fields = _first_match(r"GPU index: (?P<gpu>\d+)", iter([head]), 1)
    fields |= _first_match(r"host: (?P<host>[^,\]]+)", iter([head]), 1)
    if address := linear(_SQUEEZED_ADDRESS).search(_squeezed(head).replace("]", ",")):
        fields["address"] = _as_hex(address["address"])
    depth = 1
    for position, character in enumerate(name):
        depth += (character == "[") - (character == "]")
        if depth == 0:
            return fields | _kernel_field(name[:position].strip())
    return fields | ({"cut_kernel": name.strip()} if name.strip() else {})


def _kernel_field(name: str) -> Values:
    if name in _PLACEHOLDERS:
        return {}
    is_cut = "..." in name or "\u2026" in name or _ends_inside_its_scope(name)
    return {"cut_kernel" if is_cut else "kernel": name}


def _ends_inside_its_scope(name: str) -> bool:
    """A mangled name gives the length of each part, and a nested one goes on after the last."""
    start = linear(r"_Z(N?)L?").match(name)
    if start is None:
        return False
    position = start.end()
    while length := linear(r"\d{1,5}").match(name[position : position + 5]):
        position += length.end() + int(length[0])
    return position > len(name) or (bool(start[1]) and position == len(name))


def _with_whole_status(rest: str, below: Iterator[str]) -> str:
    """Join a wrapped status, but not a whole one with the unrelated lines below it."""
    joined = rest
    for line in chain([""], islice(below, _WRAPPED_LINES)):
        if line and "HSA_STATUS_ERROR" in joined and not linear(r"[A-Z_]*: ").match(line):
            break
        joined += line
        if linear(r"HSA_STATUS_ERROR[A-Z_]*:|status: 0x").search(joined):
            return joined
    return rest


def _first_match(expression: str, lines: Iterator[str], most: int) -> Values:
    for line in islice(lines, most):
        if found := linear(expression).search(line):
            return groups_of(found.groupdict())
    return {}


def _reason_in(report: str) -> str | None:
    after_label = report.partition("Reason")[2].lower()
    return next((text for text in _REASONS if _squeezed(text).lower() in after_label), None)


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _as_hex(address: str) -> str:
    return "0x0" if address == "(nil)" else "0x" + address.lower().removeprefix("0x")
