import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import logs
from triage.analysis.verdict.lookup import labels_of
from triage.logs.wrappers import origin_of

DEVICE_ASSERT = "k.hip:5: void k(): Device-side assertion `0' failed."
WATCHDOG = "[Rank 1] Watchdog caught collective operation timeout"
MESSAGES = [
    logs.fault(),
    logs.fault("0x9000", 3, "Write access to a read-only page"),
    logs.fault(reason="DRAM ECC failure"),
    logs.bracket("first"),
    logs.bracket("second", "0x9000", 1),
    logs.queue_abort("EXCEPTION", "first"),
    logs.queue_abort("OUT_OF_RESOURCES"),
    "Kernel Name: third\nVGPU=0x1",
    DEVICE_ASSERT,
    "HW Exception by GPU node-2 (Agent handle: 0x1) reason :GPU Hang",
    "amdgpu:   in page starting at address 0x00007f3000200000 from client 10",
    "RuntimeError: HIP error: an illegal memory access was encountered",
    "RuntimeError: HIP error: out of memory",
    WATCHDOG,
    "Segmentation fault (core dumped)",
    "[HRR] Version mismatch: file=3 reader=4",
    logs.finished(2, "done"),
    logs.waiting(4, "stuck", 2),
    logs.fatal(logs.ILLEGAL),
    logs.summary(),
    logs.summary(1, 2, verdict="FAIL"),
    logs.ABORTED,
    logs.TIMED_OUT,
]
BENIGN = [
    "",
    "Epoch 3: loss 0.25",
    "GPU core dump created: gpucore.12",
    "For debugging consider passing AMD_SERIALIZE_KERNEL=3",
    "MIOpen(HIP): Info2 [PrepareInvoker] Preparing kernel: MIOpenConv",
    "[HRR] NOOP playback handler called for hipFuncGetAttribute — this API is not replayed",
    "/hsa-runtime/hsa.cpp:1077:30: runtime error: load of value 40961",
    "Warning: Ran out of memory when regular VAE decoding, retrying with tiled VAE decoding.",
]

one_log = st.lists(st.sampled_from(MESSAGES), max_size=6)


def verdict(*each):
    finding = logs.finding_of(*each)
    return (
        *logs.verdict_of(finding),
        finding["attribution"],
        finding["signature"],
        len(finding["failures"]),
    )


@given(st.lists(one_log, max_size=4), st.data())
def test_the_order_of_inputs_changes_nothing(each, data):
    assert verdict(*data.draw(st.permutations(each))) == verdict(*each)


def test_logs_that_differ_only_after_their_first_failure_can_come_in_any_order():
    short, long = [logs.fault()], [logs.fault(), logs.summary(), logs.bracket("first")]

    assert verdict(short, long) == verdict(long, short)


@given(one_log, st.data())
def test_benign_lines_change_nothing(log, data):
    noise = st.lists(st.sampled_from(BENIGN), max_size=3)

    noisy = [line for message in log for line in (*data.draw(noise), message)]

    assert verdict(noisy + data.draw(noise)) == verdict(log)


def test_a_line_of_playbacks_does_not_make_the_watchdog_a_scheduler():
    assert verdict([WATCHDOG, "[HRR] Mode    : single-threaded"])[1] == "hang"


@given(one_log, st.lists(st.sampled_from(logs.PREFIXES), max_size=3))
def test_line_prefixes_change_nothing(log, prefixes):
    # A rank or a pid rightly shows that an error came after that process's own timeout.
    if labels_of(origin_of("".join(prefixes))):
        log = [message for message in log if message != WATCHDOG]

    assert verdict(["".join(prefixes) + line for line in "\n".join(log).splitlines()]) == verdict(
        log
    )


@pytest.mark.parametrize("prefix", logs.PREFIXES)
def test_no_prefix_hides_a_message_or_its_kernel(prefix):
    for message in MESSAGES:
        lines = [logs.fault(), *message.splitlines()]
        assert verdict([prefix + line for line in lines]) == verdict(lines)


def test_a_rank_that_two_failures_share_does_not_say_which_one_a_kernel_caused():
    log = [logs.fault(), logs.queue_abort("EXCEPTION", "first"), DEVICE_ASSERT]

    assert logs.finding_of([f"[rank3]: {line}" for line in log])["kernel_name"] is None


@given(st.lists(one_log, max_size=3), st.booleans())
def test_a_kernel_comes_only_with_a_gpu_failure_a_ground_and_evidence(each, has_info):
    finding = logs.finding_of(*each, info=logs.info_text("only") if has_info else None)

    name = finding["kernel_name"]
    assert (name is None) == (finding["attribution"] is None)
    if name:
        assert finding["outcome"] != "PASS"
        assert finding["fault_class"] not in (
            "replay_crashed",
            "version_mismatch",
            "hardware_error",
            "unknown",
        )
        assert finding["evidence"]
        assert finding["attribution"] == "sole_kernel" or any(
            name in line["text"] for line in finding["evidence"]
        )
