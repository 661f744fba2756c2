"""Follows glibc's rules to the files that a program would load."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from enum import StrEnum
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from triage.host.elf import Linkage, read_linkage

SYSTEM_FOLDERS = tuple(
    Path(prefix, folder)
    for prefix in ("/", "/usr")
    for folder in ("lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu", "lib64", "lib")
)
_MAX_OBJECTS = 500
# The C and C++ runtimes lead to no ROCm library, and reading them takes time.
_LEAVES = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+))\.so")


class Route(StrEnum):
    """Why the loader looks in a place. Each value is for people."""

    PROGRAM = "program"
    PRELOAD = "LD_PRELOAD"
    FULL_PATH = "full path"
    PYTHON_PACKAGE = "Python package"
    RPATH = "RPATH"
    LIBRARY_PATH = "LD_LIBRARY_PATH"
    RUNPATH = "RUNPATH"
    CACHE = "ld.so.cache"
    DEFAULT = "default folder"
    NONE = "not on the search path"


class Place(Struct, frozen=True):
    path: Path
    route: Route
    owner: str | None = None
    """The file whose RPATH or RUNPATH it is."""

    @property
    def source(self) -> str:
        return f"{self.route} of {self.owner}" if self.owner else self.route.value


class Loaded(Struct, frozen=True):
    place: Place
    linkage: Linkage
    loaded_by: "Loaded | None"


class Loader:
    def __init__(self, program: Path | None, environ: Mapping[str, str]) -> None:
        self.loaded: list[Loaded] = []
        self._environ = environ
        self._by_name: dict[str, Loaded | None] = {}
        linkage = read_linkage(program) if program else None
        self.program: Loaded | None = None
        if program and linkage:
            # Only the program's own $ORIGIN has its links resolved.
            self.program = Loaded(Place(program.resolve(), Route.PROGRAM), linkage, None)
            self.loaded.append(self.program)
        for name in filter(None, re.split(r"[: ]", environ.get("LD_PRELOAD", ""))):
            self._load(name, self.program, Place(Path(name), Route.PRELOAD))
        self._load_dependencies(0)

    def open(self, name: str, requester: Loaded | None, via: Place | None = None) -> Loaded | None:
        """Load a library as dlopen does. `via` says how its full path was come upon."""
        first_new = len(self.loaded)
        found = self._load(name, requester, via)
        self._load_dependencies(first_new)
        return found

    def iter_places(self, requester: Loaded | None, prefix: str) -> Iterator[Place]:
        """Yield every file whose name starts with `prefix`, in the order of the search."""
        for folder in self._iter_folders(requester):
            if folder is None:
                paths = [path for name, path in _cache() if name.startswith(prefix)]
                yield from (Place(path, Route.CACHE) for path in paths)
            else:
                yield from iter_files(folder, prefix)

    def _load_dependencies(self, position: int) -> None:
        while position < min(len(self.loaded), _MAX_OBJECTS):
            requester = self.loaded[position]
            for name in requester.linkage.needed:
                if not _LEAVES.match(name):
                    self._load(name, requester, None)
            position += 1

    def _load(self, name: str, requester: Loaded | None, via: Place | None) -> Loaded | None:
        if known := self._by_name.get(name):
            return known
        found_by_name = (p for p in self.iter_places(requester, name) if p.path.name == name)
        at_its_path = [Place(Path(name).absolute(), Route.FULL_PATH)]
        for place in at_its_path if "/" in name else found_by_name:
            linkage = read_linkage(place.path)
            if linkage and (not self.program or linkage.machine == self.program.linkage.machine):
                found = Loaded(replace(via or place, path=place.path), linkage, requester)
                self.loaded.append(found)
                self._by_name[name] = found
                self._by_name.setdefault(linkage.soname or name, found)
                return found
        return None

    def _iter_folders(self, requester: Loaded | None) -> Iterator[Place | None]:
        """Yield the folders in the order of the search. None stands for the loader's cache."""
        ancestor = requester if requester and not requester.linkage.runpath else None
        while ancestor:
            if not ancestor.linkage.runpath:
                yield from _expand(ancestor, ancestor.linkage.rpath, Route.RPATH)
            ancestor = ancestor.loaded_by
        search_path = self._environ.get("LD_LIBRARY_PATH")
        for entry in re.split(r"[:;]", search_path) if search_path else ():
            yield Place(Path(entry).absolute(), Route.LIBRARY_PATH)
        if requester:
            yield from _expand(requester, requester.linkage.runpath, Route.RUNPATH)
        yield None
        yield from (Place(folder, Route.DEFAULT) for folder in SYSTEM_FOLDERS)


def iter_files(folder: Place, prefix: str) -> Iterator[Place]:
    for name in _listing(folder.path):
        if name.startswith(prefix) and os.path.isfile(folder.path / name):
            yield replace(folder, path=folder.path / name)


def _expand(owner: Loaded, entries: tuple[str, ...], route: Route) -> Iterator[Place]:
    origin = str(owner.place.path.parent)
    for entry in entries:
        folder = entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)
        yield Place(Path(folder).absolute(), route, owner.place.path.name)


def _listing(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


@cache
def _cache() -> list[tuple[str, Path]]:
    ldconfig = shutil.which("ldconfig", path="/sbin:/usr/sbin:/bin:/usr/bin")
    if ldconfig is None:
        return []
    try:
        listing = subprocess.run([ldconfig, "-p"], capture_output=True, timeout=10, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return []
    entries = re.findall(r"^\t(\S+) \(.*\) => (.+)$", os.fsdecode(listing.stdout), re.MULTILINE)
    return [(name, Path(path)) for name, path in entries]
