"""Checks a capture against the host before a replay, so that none is spent on a certain failure."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from playback_wrapper.gpus.choice import is_leased
from playback_wrapper.gpus.gpu import Gpu
from playback_wrapper.native import NativeSite
from triage.analysis.architectures import may_load, processor
from triage.analysis.finding.case import Capture, Obstacle
from triage.archive.code_objects import read_code_file
from triage.archive.process import ProcessArchive
from triage.host.libraries import COMGR, HIP, examine_libraries
from triage.model.host import Status
from triage.model.verdicts import FaultClass
from triage.model.wording import counted, listed, size_in_words
from triage.workflows.reading import code_paths


@dataclass
class Preflight:
    """Each check narrows the candidates, adds a caveat, or finds an obstacle."""

    process: ProcessArchive
    capture: Capture
    environ: Mapping[str, str]
    candidates: list[Gpu]
    waits_for_gpu: bool
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """Notes that the user should see before the replay, too."""
    obstacles: list[Obstacle] = field(default_factory=list)
    libraries: list[str] = field(default_factory=list)

    @property
    def gpus_to_expose(self) -> int:
        """Playback puts a device that it cannot see on device 0, so two must not collide there."""
        used = self.capture.study.devices or {0}
        landing = {device if 0 <= device < len(used) else 0 for device in used}
        if len(landing) < len(used) and min(used) >= 0 and max(used) < len(self.candidates):
            return max(used) + 1
        return len(used)

    @property
    def _is_skipped(self) -> bool:
        return self.environ.get("HRR_SKIP_COMPAT") == "1"

    def check_gpus(self) -> None:
        for check in (self._check_architecture, self._check_count, self._check_memory):
            if self.candidates and not self.obstacles:
                check()

    def check_libraries(self, site: NativeSite) -> None:
        if self._is_skipped:
            return
        libraries = examine_libraries(
            site.path, site.env, "the replay's environment", is_playback=True
        )
        self.libraries = [copy.real_path for copy in libraries.copies if copy.would_load]
        for check in libraries.checks:
            if check.status is Status.ERROR:
                self.warnings.append(f"{check.message} {check.fix}")
        manifest = self.capture.manifest
        captured = {HIP: manifest.hip_version, COMGR: manifest.comgr_version} if manifest else {}
        for library, version in captured.items():
            copy = libraries.loading(library)
            if version and copy and copy.version and _differ(version, copy.version):
                self._version_skew(
                    f"the capture used {library} {version}, and {copy.path} is {copy.version}"
                )

    def _version_skew(self, skew: str) -> None:
        if self.environ.get("HRR_STRICT_VERSION") == "1":
            self._block(FaultClass.LIBRARY_MISMATCH, f"{skew}, which HRR_STRICT_VERSION forbids")
        else:
            is_accepted = self.environ.get("HRR_CONTINUE") == "1"
            note = f"Version skew: {skew}, so the replay may behave differently."
            (self.notes if is_accepted else self.warnings).append(note)

    def _check_architecture(self) -> None:
        # With an override, the runtime reports another architecture than the kernel does.
        if self.environ.get("HSA_OVERRIDE_GFX_VERSION"):
            return
        code, wanted = self._code_targets(), self._captured_architecture()
        present = listed(sorted({gpu.architecture or "unknown" for gpu in self.candidates}))
        loadable = [gpu for gpu in self.candidates if _may_run(code, gpu)]
        if not loadable:
            built = listed(sorted({processor(target) for targets in code for target in targets}))
            self._block(
                FaultClass.ARCH_MISMATCH,
                f"the code is built for {built}, and the GPUs are {present}",
            )
            return
        matching = [gpu for gpu in loadable if gpu.architecture == wanted]
        unknown = [gpu for gpu in loadable if gpu.architecture is None]
        self.candidates = (matching or unknown or loadable) if wanted else loadable
        if wanted and not matching and not unknown:
            mismatch = f"the capture ran on {wanted}, and the GPUs are {present}"
            if self.environ.get("HRR_STRICT_ARCH") == "1":
                self._block(FaultClass.ARCH_MISMATCH, f"{mismatch}, which HRR_STRICT_ARCH forbids")
            else:
                self.warnings.append(f"Another architecture: {mismatch}.")

    def _check_count(self) -> None:
        needed = len(self.capture.study.devices)
        if needed > len(self.candidates):
            available = counted(len(self.candidates), "fitting GPU")
            self._block(
                FaultClass.NO_DEVICE,
                f"the capture used {needed} GPUs, and the replay has {available}",
            )

    def _check_memory(self) -> None:
        peak = max(self.capture.study.heap.peak_by_device.values(), default=0)
        roomy = [gpu for gpu in self.candidates if self._has_room(gpu, peak)]
        if len(roomy) >= min(self.gpus_to_expose, len(self.candidates)):
            self.candidates = roomy
            return
        most = max(gpu.free_bytes or 0 for gpu in self.candidates if gpu not in roomy)
        self._block(
            FaultClass.REPLAY_OOM,
            f"the capture's peak is {size_in_words(peak)}, and {size_in_words(most)} is free",
        )

    def _has_room(self, gpu: Gpu, size: int) -> bool:
        if gpu.free_bytes is None or gpu.free_bytes >= size:
            return True
        # What another replay holds will be free again by our turn.
        return self.waits_for_gpu and size <= (gpu.vram_total or 0) and is_leased(gpu, self.environ)

    def _captured_architecture(self) -> str | None:
        known = self.capture.manifest.architectures if self.capture.manifest else ()
        device = min(self.capture.study.devices, default=0)
        target = known[device] if 0 <= device < len(known) else next(iter(known), None)
        return processor(target) if target else None

    def _code_targets(self) -> list[list[str]]:
        """Sets of targets. A GPU has to fit one target of each."""
        process, study = self.process, self.capture.study
        # Playback loads every code object before it starts, and stops at one that will not load.
        paths = code_paths(process, process.store.code_object_digests())
        if paths:
            return [
                targets
                for path in paths
                if (targets := read_code_file(process.folder, path).targets)
            ]
        # It skips a fat binary that does not fit, so those fail only when none does.
        paths = code_paths(process, list(study.code_files))
        each = [read_code_file(process.folder, path).targets for path in paths]
        is_certain = study.launches and each and all(each) and len(paths) == len(study.code_files)
        return [[target for targets in each for target in targets]] if is_certain else []

    def _block(self, fault_class: FaultClass, reason: str) -> None:
        if self._is_skipped:
            self.notes.append(f"HRR_SKIP_COMPAT let the replay go on, although {reason}.")
        else:
            self.obstacles.append(Obstacle(fault_class, reason))


def _may_run(code: list[list[str]], gpu: Gpu) -> bool:
    architecture = gpu.architecture
    return architecture is None or all(
        any(may_load(target, architecture) for target in targets) for targets in code
    )


def _differ(first: str, second: str) -> bool:
    """As far as both are given: a file named for 3.0.0 is comgr 3.0."""
    numbers = (re.findall(r"\d{1,9}", version) for version in (first, second))
    return any(int(a) != int(b) for a, b in zip(*numbers, strict=False))
