"""Spreads a batch over a Slurm job array. Each task runs this module, with a plan and its index."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from playback_wrapper.interrupts import Interrupt
from playback_wrapper.slurm import MAX_TASKS, run_array
from triage.analysis.known_issues import Rule
from triage.model.finding import KnownIssue
from triage.model.results import InputError
from triage.workflows.batch.inputs import Input
from triage.workflows.batch.store import Result, Store
from triage.workflows.batch.worker import Worker
from triage.workflows.options import Progress, ReplayMode, ReplayOptions, SlurmOptions
from triage.workflows.storage import make_private_folder, stamp, write_text

_TASKS_FOR_LOGS = 16
"""Logs take milliseconds, and do not each deserve a GPU's place in the queue."""


def iter_results(
    worker: Worker,
    inputs: Sequence[Input],
    slurm: SlurmOptions,
    interrupt: Interrupt,
    progress: Progress,
) -> Iterator[Result]:
    if not inputs:
        return
    ordered = sorted(inputs, key=lambda item: not item.is_archive)
    archives = sum(item.is_archive for item in inputs)
    count = min(len(inputs), max(archives, _TASKS_FOR_LOGS), MAX_TASKS)
    tasks = [ordered[index::count] for index in range(count)]
    folder = make_private_folder(worker.store.folder / "slurm" / stamp())
    plan = {"worker": asdict(worker), "tasks": [[asdict(item) for item in task] for task in tasks]}
    write_text(folder / "plan.json", json.dumps(plan, default=lambda path: str(path.absolute())))
    progress.say(f"Submitting {count} Slurm task(s). Their output goes to {folder}")
    states = run_array(
        [sys.executable, "-P", "-m", __name__, str(folder / "plan.json")],
        count,
        folder,
        asdict(slurm),
        os.environ,
        interrupt,
        lambda ended: progress.update("Slurm tasks", ended, count),
    )
    for index, task in enumerate(tasks):
        for item in task:
            if result := worker.store.load(item):
                yield result
            elif not interrupt:
                state = states.get(index, "state unknown")
                output = folder / f"task-{index}.out"
                yield InputError(item.path, f"Slurm task {index} died ({state}). See {output}.")


def run_task(plan_path: Path, index: int) -> None:
    plan = json.loads(plan_path.read_bytes())
    worker, interrupt = _as_worker(plan["worker"]), Interrupt()
    with interrupt.catching():
        for item in plan["tasks"][index]:
            if not interrupt:
                worker.triage(Input(**item), interrupt)


def _as_worker(plain: dict[str, Any]) -> Worker:
    store, options = plain["store"], plain["options"]
    options["mode"] = options["mode"] and ReplayMode(options["mode"])
    options["playbacks"] = tuple(map(Path, options["playbacks"]))
    options["workdir"] = Path(options["workdir"])
    return Worker(
        Store(**store | {"folder": Path(store["folder"])}),
        ReplayOptions(**options),
        [Rule(**rule | {"issue": KnownIssue(**rule["issue"])}) for rule in plain["rules"]],
    )


if __name__ == "__main__":
    run_task(Path(sys.argv[1]), int(sys.argv[2]))
