"""Labels failures that someone has seen before."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from triage.analysis.architectures import processor
from triage.analysis.kernel_names import demangled, short_name
from triage.model.finding import KnownIssue
from triage.model.results import BatchEntry


@dataclass(frozen=True, slots=True)
class Rule:
    """Every condition that is given has to hold."""

    issue: KnownIssue
    signature: str | None = None
    fault_class: str | None = None
    kernel: str | None = None
    architecture: str | None = None

    def matches(self, entry: BatchEntry) -> bool:
        name, architecture = entry.kernel_name, entry.architecture
        spellings = (name, demangled(name), short_name(name)) if name and self.kernel else ()
        return (
            entry.fault_class.is_failure
            and self.signature in (None, entry.signature)
            and self.fault_class in (None, entry.fault_class)
            and _fits(self.kernel, spellings)
            and _fits(
                self.architecture, (architecture, processor(architecture)) if architecture else ()
            )
        )


def label(entry: BatchEntry, rules: Sequence[Rule]) -> KnownIssue | None:
    return next((rule.issue for rule in rules if rule.matches(entry)), None)


def _fits(pattern: str | None, values: Sequence[str]) -> bool:
    return pattern is None or any(
        pattern == value or fnmatchcase(value, pattern) for value in values
    )
