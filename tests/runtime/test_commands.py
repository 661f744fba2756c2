"""`doctor` and `minimize` on the real runtime."""

import re

from tests.support.null_host import PCI, RUNTIME
from tests.support.programs import GATHER, TABLE_SIZE, Program


def checks_of(doctor):
    return {check["id"]: check for check in doctor["checks"]}


def test_doctor_finds_the_host_fit_to_replay_but_not_to_capture(host, one_step):
    checks = checks_of(host.report("doctor", "--archive", one_step, "--exit-code"))

    assert {key for key, check in checks.items() if check["status"] != "ok"} == {"capture"}
    assert {"kfd", "render_nodes", "playback", "archive_format"} <= set(checks)
    assert re.findall(r"HIP device (\d) \(([\w:.]+)", checks["gpu"]["message"]) == [
        (str(ordinal), address) for ordinal, address in enumerate(PCI)
    ]


def test_doctor_names_the_libraries_that_a_replay_then_maps(host, one_step):
    copies = host.report("doctor")["libraries"]

    mapped = host.report("run", one_step)["loaded_libraries"]

    assert sorted(copy["real_path"] for copy in copies if copy["would_load"]) == sorted(mapped)
    assert [path.startswith(str(RUNTIME.resolve())) for path in mapped] == [True] * 3


def test_doctor_accepts_a_hex_mask_and_sees_that_masks_stack(host):
    hex_mask = {"ROCR_VISIBLE_DEVICES": "0x3"}
    stacked = hex_mask | {"HIP_VISIBLE_DEVICES": "3"}

    fit = checks_of(host.report("doctor", "--exit-code", env=hex_mask))
    unfit = checks_of(host.report("doctor", "--exit-code", env=stacked, status=10))

    assert [address for address in PCI if address in fit["gpu"]["message"]] == [PCI[3]]
    assert (fit["masks"]["status"], unfit["masks"]["status"]) == ("ok", "error")


def test_minimize_keeps_one_launch_and_the_runtime_still_faults_there(host, tmp_path):
    calls = Program()
    side, event = calls.stream(0x50), calls.event(0x70)
    calls.upload(calls.rows, b"rows")
    for _ in range(10):
        calls.fill_table(side)
        calls.record(event, side)
        calls.wait_event(0, event)
        calls.scale()
    calls.step()
    source, small = calls.write(tmp_path / "big"), tmp_path / "small"
    host.inject("fault", GATHER, address=f"arg2+{TABLE_SIZE}")

    found = host.report("minimize", source, "-o", small)
    host.log.unlink()
    finding = host.replay(small)

    assert (found["launches_before"], found["launches_after"], found["verified"]) == (23, 1, True)
    assert host.dispatches == [(3, GATHER)]
    assert finding["signature"] == found["signature"]
    assert finding["fault_location"]["recorded_address"] == hex(calls.table + TABLE_SIZE)
