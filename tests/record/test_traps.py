"""Healthy programs whose records look wrong. Most reuse freed memory, where a check could bite."""

import struct

import pytest

from tests.support.builder import HOST, MIB, Builder, holding
from tests.support.logs import finding_of

FREED = 0x7F10_0000_0000
A, B = 0xA0, 0xB0


def unrecorded_first_allocation(calls):
    calls.launch("k", 0x7F99_0000_0000)
    calls.free(0x7F99_0000_0000)


def ipc_import_of_no_size(calls):
    calls.call("hipIpcOpenMemHandle", "Q64sI", FREED - MIB, b"", 0)
    calls.launch("k", FREED + 64)


def device_variable(calls):
    fields = struct.pack("<4QiQii256sBQ", 1, 2, 3, 4, 0, 256, 0, 1, b"table", 1, FREED)
    calls.raw("__hipRegisterVar", fields)
    calls.launch("k", FREED + 8)


def pitched_allocation_wider_than_its_rows(calls):
    calls.call("hipMallocPitch", "4Q", FREED, HOST, 100, 100)
    calls.launch("k", FREED + 50_000)


def allocation_with_no_recorded_address(calls):
    calls.call("hipMalloc3D", "4Q", HOST, 8, 8, 8)
    calls.launch("k", FREED)


def host_memory(calls):
    pinned = calls.malloc(api="hipHostMalloc")
    calls.call("hipHostGetDevicePointer", "2QI", FREED, pinned, 0)
    calls.call("hipHostRegister", "2QI2Q", HOST, MIB, 0, 0, 0)
    calls.call("hipHostUnregister", "Q", HOST)
    calls.launch("k", pinned, FREED + 8, HOST, calls.malloc(api="hipMallocManaged"))


def adjacent_mappings_whose_handle_was_released(calls):
    calls.map(FREED, MIB)
    calls.map(FREED + MIB, MIB)
    calls.call("hipMemRelease", "Q", 0x77)
    calls.unmap(FREED + MIB, MIB)
    calls.map(FREED + MIB, MIB)
    calls.launch("k", FREED + MIB - 8, FREED + MIB + 8)


def stale_slot_null_and_one_past_the_end(calls):
    below = calls.malloc(MIB, at=FREED - MIB)
    calls.launch("k", holding(FREED, 12345), 0, below + MIB)


def reuse_recorded_before_the_free(calls):
    calls.malloc(MIB, at=FREED)
    calls.thread += 1
    calls.malloc(MIB, at=FREED)
    calls.thread -= 1
    calls.free(FREED)
    calls.free(0)
    calls.launch("k", FREED)


def reuse_twice_before_the_free_is_recorded(calls):
    calls.malloc(MIB, at=FREED)
    calls.thread += 1
    calls.free(calls.malloc(MIB, at=FREED))
    calls.malloc(MIB, at=FREED)
    calls.thread -= 1
    calls.free(FREED)
    calls.launch("k", FREED)


def remap_recorded_before_a_wider_unmap(calls):
    calls.map(FREED, MIB)
    calls.map(FREED + MIB, MIB)
    calls.thread += 1
    calls.map(FREED + MIB, MIB)
    calls.thread -= 1
    calls.unmap(FREED, 2 * MIB)
    calls.launch("k", FREED + MIB)


def graph_that_allocates_at_each_launch(calls):
    calls.begin_capture(A)
    buffer = calls.malloc(stream=A)
    calls.launch("k", buffer, stream=A)
    graph = calls.end_capture(A)
    for _ in range(2):
        calls.graph_launch(graph, A)
        calls.launch("use", buffer, stream=A)
        calls.free(buffer, stream=A)


def free_right_after_a_launch(calls):
    plain, pooled = calls.malloc(), calls.malloc(stream=A)
    calls.launch("k", plain, pooled, stream=A)
    calls.free(pooled, stream=A)
    calls.free(plain)


def graph_that_owns_its_memory_and_uses_deleted_blocks(calls):
    segment = calls.malloc(2 * MIB)
    calls.region(segment, 2 * MIB, segment=True)
    calls.region(segment, 512)
    calls.begin_capture(A)
    temporary = calls.malloc(stream=A)
    calls.launch("k", segment, temporary, stream=A)
    calls.free(temporary, stream=A)
    graph = calls.end_capture(A)
    calls.region(segment)
    calls.graph_launch(graph, A)
    calls.graph_launch(graph, A)
    calls.region(segment + MIB, 512)


def graph_whose_arguments_were_updated(calls):
    buffer = calls.malloc()
    calls.begin_capture(A)
    calls.launch("k", buffer, stream=A)
    graph = calls.end_capture(A)
    calls.call("hipGraphExecKernelNodeSetParams", "3Q", graph, 1, HOST)
    calls.free(buffer)
    calls.graph_launch(graph, A)


def copies_and_fills_with_host_sides_and_element_counts(calls):
    buffer = calls.malloc(MIB)
    calls.copy(FREED, buffer, 64, 4)
    calls.call("hipMemsetD32", "QiQ", buffer, 0, MIB // 4)
    calls.call("hipMemset2D", "2Qi2Q", buffer, 1024, 0, 1000, 1024)


def symbol_copy(calls):
    calls.call("hipMemcpyToSymbol", "4Qi", HOST, HOST + 64, 8, 0, 1)
    calls.upload(FREED, b"inner copy")


def caching_allocator_without_regions(calls):
    segment = calls.malloc(20 * MIB)
    for offset in range(0, 20 * MIB, MIB):
        calls.launch("k", segment + offset)


def resumed_file(calls):
    calls.fat_binary()
    calls.launch("k", FREED)


def resumed_file_known_only_by_its_clock(calls):
    calls.time += 3600 * 10**9
    calls.launch("k", FREED)


def errors_after(program, tmp_path):
    calls = Builder()
    calls.fat_binary()
    calls.stream(A)
    calls.free(calls.malloc(2 * MIB, at=FREED))
    program(calls)
    problems = finding_of(archive=calls.write(tmp_path, "clean"))["problems"]
    return [problem["message"] for problem in problems if problem["severity"] == "error"]


@pytest.mark.parametrize(
    "program",
    [
        unrecorded_first_allocation,
        ipc_import_of_no_size,
        device_variable,
        pitched_allocation_wider_than_its_rows,
        allocation_with_no_recorded_address,
        host_memory,
        adjacent_mappings_whose_handle_was_released,
        stale_slot_null_and_one_past_the_end,
        reuse_recorded_before_the_free,
        reuse_twice_before_the_free_is_recorded,
        remap_recorded_before_a_wider_unmap,
        graph_that_allocates_at_each_launch,
        free_right_after_a_launch,
        graph_that_owns_its_memory_and_uses_deleted_blocks,
        graph_whose_arguments_were_updated,
        copies_and_fills_with_host_sides_and_element_counts,
        symbol_copy,
        caching_allocator_without_regions,
        resumed_file,
        resumed_file_known_only_by_its_clock,
    ],
)
def test_a_healthy_program_gives_no_error(program, tmp_path):
    assert errors_after(program, tmp_path) == []


def test_the_same_setting_does_catch_a_real_use_after_free(tmp_path):
    assert len(errors_after(lambda calls: calls.launch("k", FREED), tmp_path)) == 1


def test_the_late_free_of_the_unrecorded_first_allocation_gives_no_error(tmp_path):
    calls = Builder()
    calls.launch("k", FREED)
    calls.thread += 1
    calls.malloc(MIB, at=FREED)
    calls.thread -= 1
    calls.free(FREED)
    calls.launch("k", FREED)

    assert [p["severity"] for p in finding_of(archive=calls.write(tmp_path))["problems"]] == [
        "warning"
    ]
