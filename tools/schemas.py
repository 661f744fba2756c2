"""JSON Schemas of every output, made from the model that produces them."""

import json
import types
import typing
from dataclasses import is_dataclass
from enum import Enum
from typing import Any

from triage.model import host, results
from triage.model.finding import Finding, Step
from triage.model.serialization import json_fields
from triage.model.verdicts import FaultClass

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_SCALARS = {str: "string", Step: "string", int: "integer", float: "number", bool: "boolean"}
_OUTPUTS = {
    "finding": Finding,
    "info": results.ArchiveInfo,
    "explain": results.Explanation,
    "doctor": host.DoctorReport,
    "coverage": host.CoverageReport,
    "capture": results.CaptureReport,
    "minimize": results.MinimizeReport,
    "diff": results.DiffReport,
    "batch": results.BatchReport,
    "timeline": results.TimelineReport,
}
_TEXT = {"type": "string", "minLength": 1}
_EVENTS = {
    "description": "One line of `events --format json`. The other keys are the call's fields.",
    "type": "object",
    "required": ["seq", "api", "thread", "timestamp_ns"],
    "properties": {
        "seq": {"type": "integer"},
        "api": {"type": "string"},
        "thread": {"type": "integer"},
        "timestamp_ns": {"type": "integer"},
        "kernel_name": {"type": "string"},
        "arguments": {
            "type": "array",
            "items": {
                "type": "object",
                "required": ["kind"],
                "properties": {"kind": {"enum": ["pointer", "value", "struct"]}},
            },
        },
    },
}
_KNOWN_ISSUE = {
    "type": "object",
    "required": ["id"],
    "anyOf": [{"required": ["signature"]}, {"required": ["fault_class"]}],
    "additionalProperties": False,
    "properties": {
        "id": _TEXT,
        "title": {"type": ["string", "null"]},
        "link": {"type": ["string", "null"]},
        "signature": {"type": "string", "pattern": "^v[0-9]+:"},
        "fault_class": {"enum": [member.value for member in FaultClass if member.is_failure]},
        "kernel": _TEXT | {"description": "A pattern with * and ?, for any spelling of the name."},
        "arch": _TEXT | {"description": "A pattern such as gfx942 or gfx11*."},
    },
}
_KNOWN_ISSUES = {
    "description": "A known-issue file, as YAML. Every condition that an issue gives has to hold.",
    "type": "object",
    "required": ["issues"],
    "additionalProperties": False,
    "properties": {
        "version": {"enum": [1, "1"]},
        "issues": {"type": ["array", "null"], "items": _KNOWN_ISSUE},
    },
}


def render() -> dict[str, str]:
    """Each schema's text by name."""
    bodies = {name: _document(kind) for name, kind in _OUTPUTS.items()}
    bodies |= {"events": _EVENTS, "known-issues": _KNOWN_ISSUES}
    return {
        name: json.dumps(_DIALECT | {"title": f"hrr-triage {name}"} | body, indent=1) + "\n"
        for name, body in bodies.items()
    }


def _document(kind: type) -> dict[str, Any]:
    definitions: dict[str, Any] = {}
    body = _object(kind, definitions)
    return body | {"$defs": definitions} if definitions else body


def _object(kind: type, definitions: dict[str, Any]) -> dict[str, Any]:
    """Other keys are allowed, because later releases add some.

    A key that is added later needs `metadata={"required": False}`, or stored output would fail.
    """
    hints = typing.get_type_hints(kind, include_extras=True)
    fields = json_fields(kind)
    return {
        "type": "object",
        "required": [field.name for field in fields if field.metadata.get("required", True)],
        "properties": {field.name: _schema(hints[field.name], definitions) for field in fields},
    }


def _schema(hint: Any, definitions: dict[str, Any]) -> dict[str, Any]:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        schema = _schema(arguments[0], definitions)
        if "type" in schema:
            return schema | {"type": [schema["type"], "null"]}
        return {"anyOf": [schema, {"type": "null"}]}
    if origin is typing.Annotated:
        return {"type": "string", "pattern": arguments[1]}
    if origin is list:
        return {"type": "array", "items": _schema(arguments[0], definitions)}
    if origin is dict:
        return {"type": "object", "additionalProperties": _schema(arguments[1], definitions)}
    if hint in _SCALARS:
        return {"type": _SCALARS[hint]}
    if hint.__name__ not in definitions:
        is_enum = not is_dataclass(hint) and issubclass(hint, Enum)
        body = (
            {"enum": [member.value for member in hint]} if is_enum else _object(hint, definitions)
        )
        definitions[hint.__name__] = body
    return {"$ref": f"#/$defs/{hint.__name__}"}
