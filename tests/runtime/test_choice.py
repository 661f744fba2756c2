"""Which GPU `run` takes. The driver's log says where the work really went."""

import pytest

from tests.support.builder import MIB
from tests.support.commands import started, wait_until
from tests.support.null_host import PCI, NullHost
from tests.support.programs import FILL, GATHER, SCALE, Program

ROCR, HIP, CUDA = (f"{layer}_VISIBLE_DEVICES" for layer in ("ROCR", "HIP", "CUDA"))


def one_step_on(gpu):
    return [(gpu, FILL), (gpu, GATHER), (gpu, SCALE)]


@pytest.mark.parametrize(
    ("masks", "gpu"),
    [
        ({}, 3),
        ({ROCR: "1,2,0"}, 2),
        ({ROCR: "0x3"}, 3),
        ({ROCR: "GPU-3333CCCC,gpu-1111"}, 0),
        ({HIP: "1,0"}, 0),
        ({HIP: "1,GPU-5555eeee6666ffff"}, 2),
        ({CUDA: "0,2"}, 2),
        ({ROCR: "3,1,0", HIP: "1,2"}, 0),
        ({ROCR: "3,2,1", CUDA: "2,1"}, 2),
        # As Slurm sets them. Left alone, they would hide every GPU.
        ({ROCR: "2", CUDA: "2"}, 2),
    ],
    ids=str,
)
def test_the_emptiest_gpu_that_the_masks_allow_gets_the_work(host, one_step, masks, gpu):
    finding = host.report("run", one_step, env=masks)

    assert host.dispatches == one_step_on(gpu)
    assert finding["outcome"] == "PASS"
    assert PCI[gpu] in finding["replay"]["gpu"]


def test_the_gpu_option_counts_within_an_inherited_rocr_mask(host, one_step):
    finding = host.report("run", one_step, "--gpu", 1, env={ROCR: "3,1"})

    assert host.dispatches == one_step_on(1)
    assert PCI[1] in finding["replay"]["gpu"]


def test_masks_that_leave_no_gpu_are_refused_as_the_runtime_would(host, one_step):
    masks = {ROCR: "1", HIP: "1"}

    refused = host.report("run", one_step, env=masks)
    tried = host.replay(one_step, "--replay", "native", env=masks)

    assert (refused["fault_class"], refused["replay"]) == ("no_device", None)
    assert (tried["fault_class"], tried["replay"]["exit_status"]) == ("no_device", 1)


def test_a_capture_too_large_for_the_gpu_is_refused_as_the_runtime_would(host, tmp_path):
    calls = Program()
    seq = calls.seq
    calls.malloc(3072 * MIB)
    archive, fullest = calls.write(tmp_path / "large"), {HIP: "1"}

    refused = host.report("run", archive, env=fullest)
    tried = host.replay(archive, env=fullest | {"HRR_SKIP_COMPAT": 1})

    assert (refused["fault_class"], refused["replay"]) == ("replay_oom", None)
    assert (tried["fault_class"], tried["failing_event_seq"]) == ("replay_oom", seq)


def test_a_capture_of_two_gpus_gets_the_two_emptiest(host, tmp_path):
    calls = Program()
    calls.step()
    calls.set_device(1)
    calls.allocate_buffers()
    calls.step()

    finding = host.report("run", calls.write(tmp_path / "two"))

    assert host.dispatches == one_step_on(3) + one_step_on(2)
    assert finding["outcome"] == "PASS"


def test_a_second_run_takes_the_next_emptiest_gpu(host, driver, one_step, tmp_path):
    holder = NullHost(driver, tmp_path / "holder")
    holder.inject("hang", GATHER)
    with started("run", one_step, prefix=holder.prefix):
        wait_until(lambda: holder.logged("inject"))

        host.report("run", one_step)

    assert (holder.dispatches, host.dispatches) == (one_step_on(3)[:2], one_step_on(2))
