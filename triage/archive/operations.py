"""Turns records into operations."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from struct import Struct

from msgspec.structs import replace

from triage.archive import launches
from triage.archive.api_ids import ApiIds
from triage.archive.framing import HEADER_SIZE, ID_COUNT, RECORD_HEADER, Record
from triage.archive.launches import LAUNCH_APIS, LAUNCH_BODY, LAUNCH_HEAD
from triage.archive.pointer_forms import PointerForms
from triage.archive.tables import layout_for, layouts
from triage.hip.calls import Effect, Fields, effect_of
from triage.model import operations as ops

_SET_DEVICE = Struct("<18xQ6xii")
_CODE_OBJECT_SIZE = 16
_LEADING_FIELDS = Struct("<iQQ")
"""Every record starts with its result and its parameters in order. For an API with no known
layout, that gives `ret`, `first` and `second`."""

_Decode = Callable[[bytes, int, int], ops.Operation | None]


class OperationDecoder:
    """Decodes records in order. It follows `hipSetDevice`, as no other record names a device."""

    def __init__(
        self,
        ids: ApiIds,
        version: int,
        with_pointers: bool,
        on_one_thread: bool,
        with_bytes: bool = False,
    ) -> None:
        self._version = version
        self._with_pointers, self._with_bytes = with_pointers, with_bytes
        self._read_pointers = PointerForms().read
        self._devices: dict[int, int] = {}
        self._thread_mask = 0 if on_one_thread else -1
        self._set_device_id = ids.names.index("hipSetDevice") if "hipSetDevice" in ids.names else -1
        self.by_id: list[_Decode | None] = [None] * ID_COUNT
        for api_id, api in enumerate(ids.names):
            self.by_id[api_id] = self._decoder_for(api) if api else None

    def list_operations(self, records: Iterable[Record]) -> list[ops.Operation]:
        operations = []
        by_id, devices, set_device_id = self.by_id, self._devices, self._set_device_id
        unpack_set_device, set_device_size = _SET_DEVICE.unpack_from, _SET_DEVICE.size
        for api_id, buffer, start, end in records:
            # Frameworks make this call for a quarter of all events.
            if api_id == set_device_id:
                if end - start >= set_device_size:
                    thread, result, device = unpack_set_device(buffer, start)
                    if not result:
                        devices[thread & self._thread_mask] = device
            elif (decode := by_id[api_id]) and (operation := decode(buffer, start, end)):
                operations.append(operation)
        return operations

    def _decoder_for(self, api: str) -> _Decode | None:
        if api == "hipSetDevice":
            return lambda *_: None
        if api in LAUNCH_APIS:
            return partial(self._launch, api, api.endswith("_spt"), bool(layouts(api)))
        effect = effect_of(api)
        if effect and api == "hipGraphAddKernelNode":
            return partial(self._kernel_node, api, effect)
        return partial(self._fixed, api, effect) if effect else None

    def _fixed(
        self, api: str, effect: Effect, buffer: bytes, start: int, end: int
    ) -> ops.Operation | None:
        if layout := _cached_layout(api, end - start):
            fields = layout.read(buffer, start)
        elif layouts(api):
            return None
        else:
            leading = buffer[start + HEADER_SIZE : end][: _LEADING_FIELDS.size]
            values = _LEADING_FIELDS.unpack(leading.ljust(_LEADING_FIELDS.size, b"\0"))
            fields = dict(zip(("ret", "first", "second"), values, strict=True))
            if "Capture" in api:
                fields["stream"] = fields["first"]
        if fields.get("ret"):
            if api.startswith("hipStreamEndCapture"):
                fields["pGraph"] = 0
            elif api != "__hipRegisterFatBinary":
                return None
        _, seq, time, thread, _ = RECORD_HEADER.unpack_from(buffer, start)
        stream = fields.get("stream") or fields.get("hStream") or 0
        if not stream and api.endswith("_spt"):
            stream = ops.PER_THREAD_STREAM
        device = self._devices.get(thread & self._thread_mask, 0)
        return effect((seq, time, thread, device, api, stream), fields)

    def _launch(
        self, api: str, per_thread: bool, was_fixed: bool, buffer: bytes, start: int, end: int
    ) -> ops.Operation | None:
        if was_fixed and not launches.has_launch_format(api, end - start, self._version):
            return self._fixed(api, lambda head, _: ops.Launch(*head, None), buffer, start, end)
        name_start = start + LAUNCH_HEAD.size
        if name_start > end:
            return None
        seq, time, thread, stream, name_length = LAUNCH_HEAD.unpack_from(buffer, start)
        if per_thread and not stream:
            stream = ops.PER_THREAD_STREAM
        device = self._devices.get(thread & self._thread_mask, 0)
        body = name_start + name_length
        arguments = body + LAUNCH_BODY.size
        if arguments > end:
            return ops.Launch(seq, time, thread, device, api, stream, None)
        name, code_object = _identity(buffer[name_start : body + _CODE_OBJECT_SIZE])
        if not self._with_pointers:
            return ops.Launch(seq, time, thread, device, api, stream, name, code_object)
        fields = LAUNCH_BODY.unpack_from(buffer, body)
        shape, argument_count, snapshot_count = fields[2:-2], fields[-2], fields[-1]
        pointers, after = self._read_pointers(name, buffer, arguments, end, argument_count)
        snapshots: tuple[ops.Snapshot, ...] = ()
        if snapshot_count:
            snapshots = tuple(launches.read_snapshots(buffer, after, end, snapshot_count))
        launch = ops.Launch(
            seq, time, thread, device, api, stream, name, code_object, shape, pointers, snapshots
        )
        if not self._with_bytes:
            return launch
        given, _ = launches.read_arguments(buffer, arguments, end, argument_count)
        return replace(launch, arguments=tuple(each.data for each in given))

    def _kernel_node(
        self, api: str, edit: Effect, buffer: bytes, start: int, end: int
    ) -> ops.Operation | None:
        node = launches.find_kernel_node(buffer[start:end])

        def effect(head: ops.Head, fields: Fields) -> ops.Operation | None:
            if node is None:
                return edit(head, fields)
            data = tuple(each.data for each in node.arguments) if self._with_bytes else ()
            named = (node.name, node.code_object)
            launch = ops.Launch(*head, *named, pointers=tuple(node.pointers), arguments=data)
            return ops.GraphKernel(*head, fields["second"], launch)

        return self._fixed(api, effect, buffer, start, end)


_cached_layout = lru_cache(maxsize=4096)(layout_for)


@lru_cache(maxsize=1 << 14)
def _identity(name_and_hash: bytes) -> tuple[str | None, str | None]:
    name, digest = name_and_hash[:-_CODE_OBJECT_SIZE], name_and_hash[-_CODE_OBJECT_SIZE:]
    halves = (int.from_bytes(digest[:8], "little"), int.from_bytes(digest[8:], "little"))
    return name.decode(errors="replace") or None, ops.digest_of(*halves)
