"""The schemas and the agent skill, which ship in the wheel and lie at the root of a checkout."""

from pathlib import Path

from triage.errors import TriageError
from triage.workflows.output import make_private_folder, write_text

_PACKAGE = Path(__file__).parent.parent
_SUFFIX = ".schema.json"
_ALIASES = {"run": "finding", "analyze": "finding", "trace": "finding", "known": "known-issues"}


def schema_names() -> list[str]:
    return sorted(path.name.removesuffix(_SUFFIX) for path in _find("schemas").glob(f"*{_SUFFIX}"))


def schema_text(name: str) -> str:
    name = _ALIASES.get(name, name)
    if name not in schema_names():
        raise TriageError(f"There is no schema {name}. Choose one of: {', '.join(schema_names())}.")
    return (_find("schemas") / f"{name}{_SUFFIX}").read_text(encoding="utf-8")


def install_skill(skills_folder: Path) -> Path:
    target = make_private_folder(skills_folder / "hrr-triage") / "SKILL.md"
    write_text(target, _find("SKILL.md").read_text(encoding="utf-8"))
    # Unlike a finding it holds nothing private, and a project's skills are shared.
    target.parent.chmod(0o755)
    target.chmod(0o644)
    return target


def _find(name: str) -> Path:
    in_wheel = _PACKAGE / "data" / name
    return in_wheel if in_wheel.exists() else _PACKAGE.parent / name
