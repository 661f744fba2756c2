"""Looking incidents up gives what holding each message against all of them gives."""

import io
from random import Random

import pytest

from tests.support import logs, waves
from triage.analysis.verdict.incidents import incidents_of
from triage.analysis.verdict.lookup import IncidentIndex, IncidentsByLine
from triage.logs.scanner import scan

PREFIXES = (
    *("", "[rank1]: ", "[rank2]: ", "1: ", "1: [rank2]: ", "(W pid=5) ", "[rank1]: (W pid=6) "),
    ":1:a.cpp :1: 5 us: [pid:5 tid:0x7] ",
)


def iter_lines(random):
    prefixes = random.choice([[""], random.sample(PREFIXES, 4)])
    for _ in range(30):
        address, few = 0x7F30_0020_0000 + 4096 * random.randrange(4), random.randrange(3)
        said = (
            *(logs.fault(address, few), logs.bracket(f"k{few}", address, few)),
            logs.queue_abort(random.choice(("MEMORY_FAULT", "EXCEPTION")), queue=hex(few)),
            *("a.hip:1: f: Device-side assertion `x' failed.", "Kernel Name: k\nVGPU=0x1"),
            "RuntimeError: HIP error: an illegal memory access was encountered",
            "RuntimeError: HIP error: out of memory",
            "step\n" * random.choice((100, 198, 199, 200, 3000)),
        )
        yield random.choice(prefixes) + random.choice(said)


@pytest.mark.parametrize("seed", range(40))
def test_no_incident_that_fits_is_passed_over(monkeypatch, seed):
    runs = scan(io.BytesIO("\n".join(iter_lines(Random(seed))).encode()), "log").runs

    def group():
        found = (incident for run in runs for incident in incidents_of(run))
        return [(i.cause, i.accounts, i.consequences, i.doubtful_names) for i in found]

    def list_all_that_fit(by_line, _message, fits):
        return list(filter(fits, by_line._incidents))

    looked_up = group()
    monkeypatch.setattr(IncidentIndex, "list_for", lambda index, *_: index.all)
    monkeypatch.setattr(IncidentsByLine, "list_nearest", list_all_that_fit)

    assert looked_up == group()


def test_a_name_that_fits_one_of_the_few_kept_from_a_crowd_is_not_given_to_it():
    def tagged(pid, line):
        return f":1:a.cpp :1: 5 us: [pid:{pid} tid:0x7] {line}"

    log = [logs.fault(node=rank) for rank in range(99)]
    log = [line if n in (0, 50) else tagged(100 + n, line) for n, line in enumerate(log)]
    # Each of the others gets its own bracket, and so fits no second GPU.
    log += [
        tagged(100 + n, logs.bracket("<unknown>", gpu=n)) for n in range(99) if n not in (0, 50)
    ]

    assert logs.finding_of([*log, logs.bracket("gather", gpu=50)])["kernel_name"] is None


def test_failures_that_deaths_part_are_no_crowd():
    log = []
    for rank in range(72):
        log += [logs.fault(node=rank), logs.bracket("gather", gpu=rank)]
        log += [f"srun: error: n{rank}: task {rank}: Aborted (core dumped)", "srun: launching"]

    assert logs.finding_of(log)["kernel_name"] == "gather"


def test_a_bracket_with_no_name_gives_its_gpu_to_neither_of_two_faults():
    faults = [logs.fault(node=2), logs.fault(node=3)]

    finding = logs.finding_of([*faults, logs.bracket("<unknown>"), logs.bracket("gather", gpu=1)])

    assert (finding["kernel_name"], finding["origin"]["gpu"]) == (None, None)


def test_a_second_name_is_kept_past_the_limit_on_messages():
    dump = [waves.wave("gather", 4 * n) for n in range(1010)]

    assert logs.finding_of([logs.fault(), *dump, waves.wave("scale", 8)])["kernel_name"] is None


def test_in_a_crowd_the_first_failure_still_learns_of_a_name_that_may_be_its_own():
    log = [logs.fault(node=rank) for rank in range(100)]

    assert logs.suspects_of(logs.finding_of([*log, logs.bracket("gather")])) == ["gather"]
