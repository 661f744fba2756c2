"""Model objects as JSON values."""

from dataclasses import Field, fields, is_dataclass
from typing import Any

from triage.model.finding import Step


def json_fields(kind: Any) -> list[Field[Any]]:
    return [field for field in fields(kind) if field.metadata.get("json", True)]


def to_json(value: Any) -> Any:
    if isinstance(value, Step):
        return str(value)
    if is_dataclass(value):
        return {field.name: to_json(getattr(value, field.name)) for field in json_fields(value)}
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return value
