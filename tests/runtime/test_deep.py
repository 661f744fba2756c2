"""`trace --deep` and `run --deep`, with the real runtime."""

import json
import shlex
import subprocess

import pytest

from tests.support.builder import MIB
from tests.support.commands import COMMAND, validated
from tests.support.logs import notes_of
from tests.support.null_host import RUNTIME
from tests.support.programs import GATHER
from tests.support.waves import LOAD, after_a_load, install_agent, wave
from triage.wording.notes import Note
from triage.wording.reasons import WhyNotTried

LADDER = ["traced", "serialized", "caches-off"]


@pytest.fixture
def deep(host, lookup):
    """The failure is injected only while the shell condition `when` holds."""
    host.variables["LD_LIBRARY_PATH"] = RUNTIME / "lib"

    def run(*options, when="true", mode="plain"):
        script = f'{when} || unset NULLGPU_FAIL; exec "$@"'
        command = "/bin/sh", "-c", script, "sh", *lookup, mode, 1
        run.result = host.triage("trace", "--format", "json", *options, "--", *command)
        return validated("finding", json.loads(run.result.stdout))

    return run


@pytest.fixture
def overrun(host):
    host.inject("fault", "gather", address="arg2+0x400010")


def add_agent(host, folder, **dumps):
    variables = install_agent(folder, **dumps)
    host.variables |= variables | {"LD_LIBRARY_PATH": f"{RUNTIME}/lib:{folder}"}


def column(finding, key):
    return [trial[key] for trial in finding["trials"]]


def test_a_healthy_command_is_run_once(deep):
    finding = deep("--deep")

    assert (column(finding, "name"), finding["outcome"]) == (["traced"], "PASS")


@pytest.mark.parametrize("mode", ["plain", "graph"])
def test_each_run_adds_one_setting_and_the_best_one_leads(deep, overrun, mode):
    finding = deep("--deep", mode=mode)

    assert column(finding, "name") == LADDER
    assert column(finding, "kernel_name") == [None, GATHER, GATHER]
    assert (finding["sources"], finding["cause"]["id"]) == (
        [finding["trials"][2]["log"]],
        "overrun",
    )
    assert finding["fault_location"]["relation"] == "past_end"
    assert finding["not_tried"] == [{"name": "debug-agent", "reason": WhyNotTried.NO_AGENT.text}]


def test_a_trials_command_repeats_it(host, deep, overrun):
    for trial in deep("--deep")["trials"][1:]:
        ours = f"{shlex.join(COMMAND)} trace --format json"
        command = (
            trial["command"].replace("hrr-triage trace", ours).replace("env ", "/usr/bin/env ")
        )
        again = json.loads(subprocess.check_output([*host.prefix, "/bin/sh", "-c", command]))

        assert (again["outcome"], again["kernel_name"]) == (trial["outcome"], trial["kernel_name"])


@pytest.mark.parametrize(
    ("variable", "outcomes", "cause"),
    [
        ("AMD_SERIALIZE_KERNEL", ["MAF", *["PASS"] * 3, *["MAF"] * 3], "race"),
        (
            "PYTORCH_NO_HIP_MEMORY_CACHING",
            ["MAF", "MAF", *["PASS"] * 3, *["MAF"] * 2],
            "allocator_dependent",
        ),
    ],
)
def test_a_failure_that_vanishes_under_a_setting_is_reported_as_that(
    deep, overrun, variable, outcomes, cause
):
    finding = deep("--deep", when=f'[ -z "${variable}" ]')

    assert (column(finding, "outcome"), finding["outcome"]) == (outcomes, "MAF")
    assert (finding["cause"]["id"], finding["cause"]["certainty"]) == (cause, "likely")


def test_a_failure_that_never_comes_again_has_only_the_cause_that_its_address_gives(
    deep, overrun, tmp_path
):
    finding = deep("--deep", when=f"/bin/mkdir {tmp_path}/once")

    assert (finding["outcome"], finding["cause"]["id"]) == ("MAF", "overrun")
    assert Note.MAY_BE_CHANCE in notes_of(finding)


def test_a_null_pointer_under_a_setting_is_another_failure_than_an_overrun(deep, overrun):
    finding = deep("--deep", when='[ -z "$PYTORCH_NO_HIP_MEMORY_CACHING" ] || NULLGPU_ADDRESS=0x8')

    assert finding["fault_location"]["relation"] == "past_end"
    assert Note.ENDED_OTHERWISE in notes_of(finding)


def test_repeats_find_a_flaky_failure(deep, overrun, tmp_path):
    finding = deep("--repeat", 3, when=f"! /bin/mkdir {tmp_path}/once")

    assert (finding["outcome"], finding["trials"]) == ("MAF", [])
    assert (finding["repeat"]["runs"], finding["repeat"]["flaky"]) == (3, True)


def test_the_budget_lets_no_further_run_start(deep, overrun):
    finding = deep("--deep", "--budget", 0.01)

    assert (column(finding, "name"), finding["outcome"]) == (["traced"], "MAF")
    assert finding["not_tried"][0]["reason"] == WhyNotTried.BUDGET_SPENT.text


def test_the_runtime_loads_the_agent_and_its_dump_stays_off_the_terminal(
    host, deep, overrun, tmp_path
):
    add_agent(host, tmp_path / "lib", dump=after_a_load(GATHER, registers=500))

    finding = deep("--deep")

    assert column(finding, "name") == [*LADDER, "debug-agent"]
    assert (finding["instruction"]["text"], finding["instruction"]["exact"]) == (LOAD, True)
    assert (finding["kernel_name"], finding["fault_location"]["relation"]) == (GATHER, "past_end")
    assert "s0: d9800000" not in deep.result.stderr


def test_a_hang_is_dumped_before_it_is_ended(host, deep, tmp_path):
    host.inject("hang", "gather")
    add_agent(host, tmp_path / "lib", running=wave(GATHER, 64, (64, "s_sleep 1"), reason=None))

    finding = deep("--deep", "--stall-timeout", 1)

    assert column(finding, "name") == ["traced", "serialized", "debug-agent"]
    assert (finding["outcome"], finding["kernel_name"]) == ("HANG", GATHER)
    assert finding["instruction"]["text"] == "s_sleep 1"


def test_a_fault_behind_a_guarded_segment_is_mapped_back(host, one_step):
    host.inject("fault", "gather", address=f"arg2+{5 * MIB:#x}")

    finding = host.replay(one_step, "--playback-arg=--guard-segments")

    assert (finding["cause"]["id"], finding["fault_location"]["distance"]) == ("overrun", MIB)
    assert finding["fault_location"]["allocation"]["size"] == 4 * MIB
