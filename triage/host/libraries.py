"""Every copy of the three ROCm runtime libraries, and whether those that load belong together."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from triage.host.elf import find_text
from triage.host.installations import Installation, Installations, python_package_folders
from triage.host.loader import Loaded, Loader, Place, Route, iter_files
from triage.model.host import Check, LibraryCopy, Status

HIP, COMGR, HSA = "libamdhip64", "libamd_comgr", "libhsa-runtime64"
_CHECK_IDS = {COMGR: "comgr_matches_runtime", HSA: "hsa_matches_runtime"}
_CAPTURE_VARIABLE = rb"HIP_HRR_CAPTURE_OUTPUT"
_UNBEATEN = (Route.RPATH, Route.PRELOAD, Route.PYTHON_PACKAGE, Route.FULL_PATH)


class Libraries(Struct, frozen=True):
    environment: str
    copies: list[LibraryCopy]
    checks: list[Check]

    def loading(self, library: str) -> LibraryCopy | None:
        return next((c for c in self.copies if c.library == library and c.would_load), None)

    @property
    def may_capture(self) -> bool | None:
        """Whether the runtime knows the capture's variable. Only False is certain."""
        runtime = self.loading(HIP)
        return find_text(Path(runtime.path), _CAPTURE_VARIABLE) is not None if runtime else None


def examine_libraries(
    program: Path | None, environ: Mapping[str, str], environment: str, is_playback: bool = False
) -> Libraries:
    """Find every copy and check those that load, for `doctor` and a finding's notes alike.

    `environment` says in words whose variables `environ` holds.
    """
    own_package = [program.resolve().parent.parent] if program and is_playback else []
    installations = Installations(environ, [root for root in own_package if root != Path("/usr")])
    loader = Loader(program, environ)
    wheels = [Place(f, Route.PYTHON_PACKAGE) for f in python_package_folders(program or Path())]
    runtime = _load_runtime(loader, wheels)
    loading = {HIP: runtime} | {name: _load_for(runtime, name, loader) for name in (COMGR, HSA)}
    elsewhere = [*wheels, *(Place(f, Route.NONE) for f in installations.library_folders())]
    copies = []
    for library, loaded in loading.items():
        requester = loader.program if library == HIP else runtime
        places = [
            *(found.place for found in loader.loaded if found.place.route is Route.PRELOAD),
            *([loaded.place] if loaded and loaded.place.route is Route.PYTHON_PACKAGE else []),
            *loader.iter_places(requester, f"{library}.so"),
            *([loaded.place] if loaded else []),
            *(place for folder in elsewhere for place in iter_files(folder, f"{library}.so")),
        ]
        copies += _as_copies(library, places, loaded, installations)
    checks = [_match(library, loading, installations, environment) for library in (COMGR, HSA)]
    return Libraries(environment, copies, checks)


def _load_runtime(loader: Loader, wheels: list[Place]) -> Loaded | None:
    if found := _already_loaded(loader, HIP):
        return found
    if any(name.startswith(HIP) for found in loader.loaded for name in found.linkage.needed):
        return None
    # A script or an interpreter names no HIP, so take the first that it could come upon.
    in_wheels = (place for folder in wheels for place in iter_files(folder, f"{HIP}.so"))
    for place in (*in_wheels, *loader.iter_places(loader.program, f"{HIP}.so")):
        if found := loader.open(str(place.path), loader.program, place):
            return found
    return None


def _load_for(runtime: Loaded | None, library: str, loader: Loader) -> Loaded | None:
    """Load what the runtime would. It opens comgr by a bare name that only its strings hold."""
    if runtime is None:
        return None
    name = next((name for name in runtime.linkage.needed if name.startswith(library)), None)
    name = name or find_text(runtime.place.path, library.encode() + rb"\.so(\.\d+)?(?=\0)")
    if name:
        return loader.open(name, runtime) or loader.open(name.rpartition(".")[0], runtime)
    if found := _already_loaded(loader, library):
        return found
    place = next(loader.iter_places(runtime, f"{library}.so"), None)
    return loader.open(place.path.name, runtime) if place else None


def _already_loaded(loader: Loader, library: str) -> Loaded | None:
    names = ((found, found.linkage.soname or found.place.path.name) for found in loader.loaded)
    return next((found for found, name in names if name.startswith(library)), None)


def _as_copies(
    library: str, places: Iterable[Place], loaded: Loaded | None, installations: Installations
) -> list[LibraryCopy]:
    winner = os.path.realpath(loaded.place.path) if loaded else None
    copies: dict[str, LibraryCopy] = {}
    for place in places:
        real = os.path.realpath(place.path)
        if real not in copies and (real == winner or place.path.name.startswith(library)):
            place = loaded.place if loaded and real == winner else place
            version = re.search(r"\.so\.(\d+(?:\.\d+)*)", Path(real).name)
            installation = installations.of(place.path)
            copies[real] = LibraryCopy(
                library=library,
                path=str(place.path),
                real_path=real,
                version=version[1] if version else None,
                source=place.source,
                installation=installation.name if installation else None,
                would_load=real == winner,
            )
    return list(copies.values())


def _match(
    library: str, loading: dict[str, Loaded | None], installations: Installations, environment: str
) -> Check:
    def check(status: Status, message: str, fix: str | None = None) -> Check:
        return Check(_CHECK_IDS[library], status, f"{message} Examined: {environment}.", fix)

    runtime, other = loading[HIP], loading[library]
    if runtime is None:
        return check(Status.UNKNOWN, "No HIP runtime would load, so there is nothing to match.")
    hip_path, home = runtime.place.path, installations.of(runtime.place.path)
    own = _shipped(library, home, hip_path)
    if other is None:
        where = own.parent if own else "its folder"
        fix = f"Install {library}, or put {where} on LD_LIBRARY_PATH."
        return check(Status.ERROR, f"{hip_path} would find no {library} that it asks for.", fix)
    path, other_home = other.place.path, installations.of(other.place.path)
    if path.resolve().parent == hip_path.resolve().parent or (home and home == other_home):
        return check(Status.OK, f"{path} and {hip_path} come from one installation.")
    if home is None or other_home is None:
        stray = hip_path if home is None else path
        return check(Status.UNKNOWN, f"{stray} belongs to no known installation.")
    if own is None:
        message = f"{home.name} ships no {library} of its own; {path} would load."
        return check(Status.UNKNOWN, message)
    message = (
        f"{path} would load (through {other.place.source}) from {other_home.name}, but the HIP "
        f"runtime {hip_path} is from {home.name}."
    )
    theirs = _shipped(HIP, other_home, path)
    second = _how_to_load(theirs, runtime) if theirs else f"{HIP} once it is installed there"
    fix = (
        f"Either use {home.name} throughout, with {_how_to_load(own, other)}; or use "
        f"{other_home.name} throughout, with {second}."
    )
    return check(Status.ERROR, message, fix)


def _shipped(library: str, installation: Installation | None, beside: Path) -> Path | None:
    folders = (beside.resolve().parent, *(installation.folders if installation else ()))
    places = (p for f in folders for p in iter_files(Place(f, Route.NONE), f"{library}.so"))
    return next((place.path for place in places), None)


def _how_to_load(wanted: Path, instead_of: Loaded) -> str:
    # Only a preload beats an RPATH, a full path or another preload.
    if instead_of.place.route in _UNBEATEN:
        return f"LD_PRELOAD={wanted}"
    return f"{wanted.parent} first on LD_LIBRARY_PATH, for {wanted}"
