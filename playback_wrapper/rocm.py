"""Where ROCm is installed."""

from collections.abc import Mapping
from pathlib import Path


def rocm_root(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("ROCM_PATH") or "/opt/rocm")
