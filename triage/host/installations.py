"""Which ROCm installation a library file belongs to."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from triage.host.loader import SYSTEM_FOLDERS

_SDK_PACKAGES = "_rocm_sdk_*"
_BUNDLING_PACKAGES = ("torch", "triton")
_LIBRARY_FOLDERS = ("lib", "lib64", "runtime-lib", "backends/amd/lib")


class Installation(Struct, frozen=True):
    name: str
    folders: tuple[Path, ...]
    """Where it keeps its libraries."""


class Installations:
    def __init__(self, environ: Mapping[str, str], packages: Iterable[Path] = ()) -> None:
        named = [environ.get(name) for name in ("ROCM_PATH", "HIP_PATH", "CONDA_PREFIX")]
        roots = [*map(Path, filter(None, named)), *sorted(Path("/opt").glob("rocm*")), *packages]
        self.roots = list(dict.fromkeys(_real(root) for root in roots if os.path.isdir(root)))

    def of(self, file: Path) -> Installation | None:
        """The longest known root above the real file."""
        real = _real(file)
        system = tuple(dict.fromkeys(_real(folder) for folder in SYSTEM_FOLDERS))
        if real.parent in system:
            return Installation("the system's packages", system)
        for folder in real.parents:
            if folder.match(_SDK_PACKAGES):
                siblings = sorted(folder.parent.glob(_SDK_PACKAGES))
                name = str(folder.with_name(_SDK_PACKAGES))
                return Installation(name, _library_folders(siblings))
            if folder in self.roots or _looks_like_root(folder):
                return Installation(str(folder), _library_folders([folder]))
        return None

    def library_folders(self) -> tuple[Path, ...]:
        return _library_folders([*self.roots, *(root / "core" for root in self.roots)])


def python_package_folders(interpreter: Path) -> list[Path]:
    """List the library folders of an interpreter's wheels, which load their ROCm by full path."""
    if not re.fullmatch(r"python[\d.]*", interpreter.name):
        return []
    prefix = interpreter.absolute().parent.parent
    patterns = ("lib/python*/site-packages", "local/lib/python*/dist-packages")
    sites = sorted(site for pattern in patterns for site in prefix.glob(pattern))
    packages = [site / name for site in sites for name in ("_rocm_sdk_core", *_BUNDLING_PACKAGES)]
    return list(_library_folders(packages))


def _looks_like_root(folder: Path) -> bool:
    return (
        os.path.exists(folder / ".info/version")
        or os.path.isdir(folder / "conda-meta")
        or re.fullmatch(r"rocm(-\d[\w.]*)?", folder.name) is not None
        or (folder.name in _BUNDLING_PACKAGES and folder.parent.name.endswith("-packages"))
    )


def _library_folders(roots: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(filter(os.path.isdir, (r / name for r in roots for name in _LIBRARY_FOLDERS)))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
