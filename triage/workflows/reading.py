"""Reads archives for the other workflows."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from triage.analysis.finding.case import Capture, Snapshot
from triage.analysis.finding.memory_findings import locate_at_end
from triage.analysis.process_choice import Clue, Weighed, mark_likeliest, weigh
from triage.analysis.record.activity import Activity
from triage.analysis.record.history import History
from triage.analysis.record.study import Study, Watcher
from triage.analysis.verdict.position import Position
from triage.archive import tables
from triage.archive.code_objects import read_code_file
from triage.archive.discovery import choose_process, find_processes
from triage.archive.process import ProcessArchive
from triage.archive.regions import read_regions
from triage.errors import ArchiveError
from triage.model.finding import Fidelity, ProcessRow
from triage.model.kernels import KernelCode
from triage.model.operations import Transfer
from triage.workflows.options import Progress

_MAX_CODE_FILES = 64
_MAX_CODE_BYTES = 1 << 30


def open_process(folder: Path, progress: Progress) -> ProcessArchive:
    return ProcessArchive(folder, partial(progress.update, f"Reading {folder.name}"))


def open_one_process(
    archive: Path, wanted: str | None, progress: Progress, clue: Clue | None = None
) -> ProcessArchive:
    """The named process, or else the likeliest to have failed. It has to be readable."""
    folders = find_processes(archive)
    folder = choose_process(folders, wanted) if wanted else folders[0]
    if len(folders) > 1 and not wanted:
        row = rank_processes(folders, clue or Clue(), progress)[0]
        folder = choose_process(folders, row.process)
        progress.say(f"Of {len(folders)} processes, taking {row.process}: {row.reason}.")
    process = open_process(folder, progress)
    if process.unreadable:
        raise ArchiveError(f"Nothing in {folder} can be read: {process.unreadable}. Capture again.")
    return process


def rank_processes(folders: Sequence[Path], clue: Clue, progress: Progress) -> list[ProcessRow]:
    return mark_likeliest([_weigh(open_process(folder, progress), clue) for folder in folders])


def read_activity(process: ProcessArchive) -> Activity:
    activity = Activity()
    activity.follow(process.iter_operations(with_pointers=False))
    return activity


def read_capture(process: ProcessArchive) -> Capture:
    regions, warnings = read_regions(process.folder)
    study = Study(process.store, regions)
    study.follow(process.iter_operations())
    census = process.get_census()
    census.warnings += warnings
    return Capture(
        path=str(process.folder),
        name=process.name,
        manifest=process.manifest,
        census=census,
        study=study,
        fidelity=read_fidelity(process),
        read_code=partial(_read_code, process, study),
    )


def read_fidelity(process: ProcessArchive) -> Fidelity:
    counts = process.get_census().api_counts
    told = process.manifest.unreplayable if process.manifest else ()
    classes = {api: tables.replay_class(api) for api in counts} | dict.fromkeys(
        told, "unreplayable"
    )
    return Fidelity(
        skipped={api: counts[api] for api, kind in classes.items() if kind == "noop"},
        refused={
            api: counts.get(api)
            for api, kind in classes.items()
            if kind in ("unreplayable", "error_stub")
        },
    )


def new_study(process: ProcessArchive, watcher: Watcher | None = None) -> Study:
    return Study(process.store, read_regions(process.folder)[0], watcher)


def take_snapshot(process: ProcessArchive, position: Position, of_read_back: bool) -> Snapshot:
    def study_until(history: History | None) -> Study:
        study = new_study(process, history)
        study.follow_until(process.iter_operations(), position.seq, position.exact)
        return study

    study = study_until(None)
    copy, history = study.stopped_at, None
    if of_read_back and isinstance(copy, Transfer) and copy.source is not None:
        # Which buffer to watch is known only once the copy has been read.
        history = History(copy.source, copy.source + (copy.size or 1))
        study = study_until(history)
    return Snapshot(position, study, history)


def code_paths(process: ProcessArchive, digests: Sequence[str]) -> list[Path]:
    """Those that exist, in the order given, up to what can be read in a few seconds."""
    store, paths, room = process.store, [], _MAX_CODE_BYTES
    for digest in dict.fromkeys(digests):
        if store.has_code_object(digest):
            paths.append(store.code_object_path(digest))
        elif store.has_blob(digest):
            paths.append(store.blob_path(digest))
        else:
            continue
        room -= paths[-1].lstat().st_size
        if room < 0 or len(paths) == _MAX_CODE_FILES:
            break
    return paths


def _weigh(process: ProcessArchive, clue: Clue) -> Weighed:
    activity: Activity
    if clue.address is None:
        activity, location = read_activity(process), None
    else:
        capture = read_capture(process)
        activity, location = capture.study, locate_at_end(clue.address, capture)
    census = process.get_census()
    return weigh(process.name, process.manifest, census, activity, location, clue.kernel)


def _read_code(
    process: ProcessArchive, study: Study, names: Sequence[str]
) -> tuple[list[KernelCode], list[str]]:
    """A launch usually names its code object. Where it does not, all loaded code is searched."""
    own = [
        digest for name in names for known, digest, _ in study.variants if known == name and digest
    ]
    lacking = set(names)
    found: list[KernelCode] = []
    unread = []
    for path in code_paths(
        process, [*own, *study.code_files, *process.store.code_object_digests()]
    ):
        if not lacking and path.stem not in own:
            break
        code = read_code_file(process.folder, path, names if path.stem in own else lacking)
        found += [kernel for kernel in code.kernels if kernel not in found]
        lacking -= {kernel.kernel_name for kernel in code.kernels}
        if code.unreadable:
            unread.append(f"Kernel code: {path.name} was not read: {code.unreadable}.")
    found.sort(key=lambda kernel: names.index(kernel.kernel_name))
    return found, unread[:1] if lacking else []
