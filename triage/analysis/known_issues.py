"""Labels failures that someone has seen before."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from triage.hip.kernel_names import demangled, short_name
from triage.hip.targets import processor
from triage.model.finding import KnownIssue
from triage.model.verdicts import FaultClass


class Rule(Struct, frozen=True):
    """A known issue, and the conditions on a failure. Every one that is given has to hold."""

    issue: KnownIssue
    signature: str | None = None
    fault_class: str | None = None
    kernel: str | None = None
    architecture: str | None = None


def label(
    rules: Sequence[Rule],
    fault_class: FaultClass,
    signature: str | None,
    kernel: str | None,
    architecture: str | None,
) -> KnownIssue | None:
    """Find the first known issue that a failure matches."""
    names = (kernel, demangled(kernel), short_name(kernel)) if kernel and rules else ()
    targets = (architecture, processor(architecture)) if architecture else ()
    for rule in rules if fault_class.is_failure else ():
        is_alike = rule.signature in (None, signature) and rule.fault_class in (None, fault_class)
        if is_alike and _fits(rule.kernel, names) and _fits(rule.architecture, targets):
            return rule.issue
    return None


def _fits(pattern: str | None, values: Sequence[str]) -> bool:
    return pattern is None or any(
        pattern == value or fnmatchcase(value, pattern) for value in values
    )
