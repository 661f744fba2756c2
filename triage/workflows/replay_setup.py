"""Settles whether an archive is replayed, with which playback, and on which GPUs."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from playback_wrapper.container import container_site
from playback_wrapper.errors import HostError
from playback_wrapper.gpus import masks
from playback_wrapper.gpus.choice import by_room
from playback_wrapper.gpus.gpu import Gpu
from playback_wrapper.gpus.inventory import Inventory, take_inventory
from playback_wrapper.gpus.topology import KFD
from playback_wrapper.native import NativeSite, find_sites, ignored_override
from playback_wrapper.playback import Playback, Site, choose_playback
from triage.analysis.finding.case import Capture, Obstacle
from triage.archive.process import ProcessArchive
from triage.errors import TriageError
from triage.model.finding import Step
from triage.model.verdicts import FaultClass
from triage.workflows.conclude import damage_in
from triage.workflows.options import ReplayMode, ReplayOptions

_NO_PLAYBACK = "hrr-playback was not found in HRR_PLAYBACK, ROCM_PATH/bin or PATH"


@dataclass
class Setup:
    playback: Playback | None = None
    why_not: str | None = None
    """Why nothing is replayed, when no obstacle says it."""
    obstacles: list[Obstacle] = field(default_factory=list)
    candidates: list[Gpu] = field(default_factory=list)
    """Best first."""
    gpu_count: int = 1
    fixed_mask: str | None = None
    """HIP_VISIBLE_DEVICES, when it does not follow from a choice among the candidates."""
    synchronize: bool = True
    libraries: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    @property
    def can_replay(self) -> bool:
        return self.playback is not None and not self.why_not and not self.obstacles


def effective_mode(options: ReplayOptions, environ: Mapping[str, str]) -> ReplayMode | None:
    if options.mode is not ReplayMode.AUTO:
        return options.mode
    if options.image:
        engines = (ReplayMode.DOCKER, ReplayMode.PODMAN)
        found = (engine for engine in engines if shutil.which(engine, path=environ.get("PATH")))
        return next(found, ReplayMode.DOCKER)
    return ReplayMode.NATIVE if os.access(KFD, os.R_OK) else None


def set_up(
    process: ProcessArchive, capture: Capture, options: ReplayOptions, environ: Mapping[str, str]
) -> Setup:
    mode = effective_mode(options, environ)
    setup = Setup(obstacles=damage_in(capture), synchronize=options.synchronize)
    sites = _sites(mode, options, environ)
    try:
        setup.playback = choose_playback(sites, process.version)
    except HostError as error:
        if mode:
            raise
        setup.notes.append(str(error))
    setup.notes += filter(None, [None if options.playbacks else ignored_override(environ)])
    if options.mode is None:
        setup.why_not = "--no-replay was given"
    elif mode is None:
        state = "is not readable by this user" if KFD.exists() else "does not exist"
        setup.why_not = f"no AMD GPU can be used here ({KFD} {state})"
    elif setup.playback is None and options.mode is ReplayMode.AUTO:
        setup.why_not = _NO_PLAYBACK
    elif setup.playback is None:
        raise TriageError(f"{_NO_PLAYBACK}. Pass --playback PATH, or use --no-replay.")
    if setup.playback:
        _check_format(setup, setup.playback, process, is_wanted=options.mode is not None)
    if setup.playback and setup.can_replay:
        _check_playback(setup, setup.playback, capture)
        _check_host(setup, setup.playback.site, process, capture, options, environ)
    return setup


def _sites(
    mode: ReplayMode | None, options: ReplayOptions, environ: Mapping[str, str]
) -> Sequence[Site]:
    if mode in (None, ReplayMode.NATIVE):
        return find_sites(options.playbacks, environ)
    if not options.image:
        raise TriageError(f"--replay {mode} needs an image. Pass --image, or set HRR_DOCKER_IMAGE.")
    return [container_site(str(mode), options.image, options.playbacks, environ)]


def _check_format(
    setup: Setup, playback: Playback, process: ProcessArchive, is_wanted: bool
) -> None:
    reader, version = playback.format_version, process.version
    if None in (reader, version) or reader == version:
        return
    reason = (
        f"the archive has format version {version}, and {playback.site.description} reads {reader}"
    )
    if is_wanted:
        versions = {"file_version": str(version), "reader_version": str(reader)}
        setup.obstacles.append(Obstacle(FaultClass.VERSION_MISMATCH, reason, versions))
    else:
        setup.notes.append(f"A replay here would fail: {reason}.")


def _check_playback(setup: Setup, playback: Playback, capture: Capture) -> None:
    failure = playback.failure
    # A loader error is left for the replay to show, since that makes a finding of it.
    if failure and not isinstance(playback.site, NativeSite) and ".so" not in failure:
        raise TriageError(
            f"Cannot start {playback.site.description}: {failure}. Check the image, or name the "
            "binary in it with HRR_DOCKER_PLAYBACK."
        )
    if not playback.is_oldest_generation:
        return
    setup.notes.append(
        "This playback is of the oldest generation, which pads allocations 256 times: it can hide "
        "an overrun, and run out of memory early."
    )
    if setup.synchronize and any("BeginCapture" in api for api in capture.census.api_counts):
        setup.synchronize = False
        setup.notes.append(
            "Launches were not waited for: this playback would break the stream capture."
        )


def _check_host(
    setup: Setup,
    site: Site,
    process: ProcessArchive,
    capture: Capture,
    options: ReplayOptions,
    environ: Mapping[str, str],
) -> None:
    # It reads ELF files, which nothing but a replay needs.
    from triage.workflows.preflight import Preflight

    inventory = take_inventory(environ)
    candidates = _candidates(setup, inventory, options, environ)
    preflight = Preflight(process, capture, environ, candidates, options.wait_for_gpu)
    preflight.check_gpus()
    if isinstance(site, NativeSite):
        preflight.check_libraries(site)
    setup.candidates, setup.libraries = preflight.candidates, preflight.libraries
    setup.gpu_count = len(preflight.candidates) if options.gpu else preflight.gpus_to_expose
    setup.fixed_mask = options.gpu
    if not options.gpu and not inventory.installed and masks.is_repeated_by_scheduler(environ):
        granted = environ[masks.ROCR].split(",")
        setup.fixed_mask = ",".join(map(str, range(len(granted))))
    setup.notes += [*inventory.notes, *preflight.notes]
    setup.warnings += preflight.warnings
    setup.obstacles += preflight.obstacles
    if preflight.obstacles:
        setup.steps.append(Step("To replay in spite of this check, set HRR_SKIP_COMPAT=1"))


def _candidates(
    setup: Setup, inventory: Inventory, options: ReplayOptions, environ: Mapping[str, str]
) -> list[Gpu]:
    if not inventory.installed:
        setup.notes += [] if options.gpu else ["No GPU could be listed, so none was chosen."]
        return []
    if options.gpu:
        found = masks.after_hip_mask(inventory.numbered, options.gpu)
        lack = f"there is no HIP device {options.gpu}: the host offers {len(inventory.numbered)}"
    else:
        found = by_room(inventory.allowed)
        lack = f"the inherited masks leave no GPU ({masks.describe_masks(environ)})"
    if not found and options.mode is ReplayMode.AUTO:
        setup.obstacles.append(Obstacle(FaultClass.NO_DEVICE, lack))
    elif not found:
        setup.warnings.append(f"Playback is unlikely to find a GPU: {lack}.")
    return found
