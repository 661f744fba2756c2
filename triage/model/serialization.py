"""Model objects as JSON text, and back.

The text is the standard library's: msgspec's refuses the lone surrogates that paths can hold.
"""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

_T = TypeVar("_T")


def to_json(value: object, indent: int | None = None) -> str:
    """Write ASCII JSON. A path becomes absolute, so that it means the same to any reader."""
    plain = msgspec.to_builtins(value, enc_hook=lambda path: str(path.absolute()))
    return json.dumps(plain, indent=indent)


def from_json(data: bytes, kind: type[_T]) -> _T:
    """Read what `to_json` wrote. Raises ValueError if it is no `kind`."""
    return msgspec.convert(json.loads(data), kind, dec_hook=lambda _, text: Path(text))
