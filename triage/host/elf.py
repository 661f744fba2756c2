"""What the dynamic loader reads in an ELF file, and the HIP functions that one exports."""

import mmap
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile
from msgspec import Struct

from triage.errors import TriageError, reason_of

_VERSION_INDEX_MASK = 0x7FFF
_MANGLED = re.compile(r"_Z(\d{1,3})")


class ElfError(TriageError):
    pass


class Linkage(Struct, frozen=True):
    machine: tuple[int, str]
    soname: str | None
    needed: tuple[str, ...]
    rpath: tuple[str, ...]
    runpath: tuple[str, ...]


def read_linkage(path: Path) -> Linkage | None:
    """Read a file's dynamic section. None for anything that the loader would pass over."""
    try:
        with _opened(path) as elf:
            # The loader reads no sections, and pyelftools would parse them all, hash tables too.
            elf.header["e_shoff"] = 0
            segments = elf.iter_segments("PT_DYNAMIC")
            tags = [tag for segment in segments for tag in segment.iter_tags()]

            def texts(name: str) -> list[str]:
                return [getattr(tag, name) for tag in tags if tag["d_tag"] == f"DT_{name.upper()}"]

            return Linkage(
                machine=(elf.elfclass, str(elf["e_machine"])),
                soname=next(iter(texts("soname")), None),
                needed=tuple(texts("needed")),
                rpath=tuple(entry for text in texts("rpath") for entry in text.split(":")),
                runpath=tuple(entry for text in texts("runpath") for entry in text.split(":")),
            )
    except ElfError:
        return None


def read_exports(path: Path) -> dict[str, set[str | None]]:
    """Read each exported function with its version nodes; None stands for no version."""
    exports: dict[str, set[str | None]] = {}
    with _opened(path) as elf:
        symbols = next(elf.iter_sections("SHT_DYNSYM"), None)
        if symbols is None:
            raise ElfError(f"{path} has no dynamic symbols. Pass a shared library.")
        indexes = next(elf.iter_sections("SHT_GNU_versym"), None)
        nodes = {
            version["vd_ndx"]: next(names).name
            for section in elf.iter_sections("SHT_GNU_verdef")
            for version, names in section.iter_versions()
            if version["vd_ndx"] > 1
        }
        for position, symbol in enumerate(symbols.iter_symbols()):
            info = symbol["st_info"]
            is_function = info["type"] in ("STT_FUNC", "STT_LOOS", "STT_GNU_IFUNC")
            if is_function and info["bind"] != "STB_LOCAL" and symbol["st_shndx"] != "SHN_UNDEF":
                index = indexes.get_symbol(position)["ndx"] if indexes else None
                node = nodes.get(index & _VERSION_INDEX_MASK) if isinstance(index, int) else None
                exports.setdefault(symbol.name, set()).add(node)
    return exports


def find_text(path: Path, expression: bytes) -> str | None:
    """The first match anywhere in a file."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return next((found[0].decode() for found in re.finditer(expression, data)), None)
    except (OSError, ValueError):
        return None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if path.exists() and not path.is_file():
        raise ElfError(f"{path} is not a file. Pass a shared library.")
    try:
        with path.open("rb") as file:
            yield ELFFile(file)
    except ElfError:
        raise
    except OSError as error:
        raise ElfError(f"Cannot read {path}: {reason_of(error)}. Check the path.") from error
    except Exception as error:  # pyelftools lets many kinds of error out of a malformed file.
        raise ElfError(f"{path} is not a readable ELF file. Pass a shared library.") from error


def hip_exports(path: Path) -> dict[str, set[str | None]]:
    exports = read_exports(path)
    return {n: nodes for n, nodes in exports.items() if api_name(n).startswith(("hip", "__hip"))}


def without_ids(exports: Iterable[str], apis: Iterable[str | None]) -> list[str]:
    known = set(apis)
    # The plain name is the first revision of an API that has had several.
    names = {api_name(export) for export in exports}
    return sorted(name for name in names if not {name, f"{name}R0000"} & known)


def api_name(symbol: str) -> str:
    """Take the API's name from a symbol. A few entry points are exported under C++ names."""
    mangled = _MANGLED.match(symbol)
    return symbol[mangled.end() :][: int(mangled[1])] if mangled else symbol
