"""Sharing memory with other libraries: DLPack, the CUDA array interface and the buffer protocol."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core, _dtypes
from ._device import Device
from ._errors import Error, InvalidArgumentError
from ._producers import current_for_producer
from ._support import MEMORY_KINDS, MemoryKind

if TYPE_CHECKING:
    from ._buffer import Buffer
    from ._stream import Stream

# DLPack's numbers: devices, CUDA streams and flags.
CPU, CUDA, CUDA_HOST, OPENCL, EXTENSION, CUDA_MANAGED = 1, 2, 3, 4, 12, 13
UNORDERED, LEGACY, PER_THREAD = -1, 1, 2
READ_ONLY, COPIED = 1, 2


class Foreign(NamedTuple):
    """Another library's dense array, which lives as long as `owner`."""

    owner: object
    kind: MemoryKind
    data: int
    offset: int
    dtype: _dtypes.DType
    shape: tuple[int, ...]
    read_only: bool


def dense_strides(shape: Sequence[int], element: int = 1) -> list[int]:
    return [math.prod(shape[axis + 1 :]) * element for axis in range(len(shape))]


def dlpack_device(device: Device, kind: MemoryKind) -> tuple[int, int]:
    if kind == "host" or device.backend == "cpu":
        return CPU, 0
    return {"cuda": CUDA, "opencl": OPENCL}.get(device.backend, EXTENSION), device.index


def device_of(array: Any) -> Device:
    code, index = array.__dlpack_device__()
    if code in (CPU, CUDA_HOST):
        return Device("cpu")
    backend = {CUDA: "cuda", CUDA_MANAGED: "cuda", OPENCL: "opencl"}.get(code)
    if backend is None:
        raise BufferError(f"oarlock has no backend for DLPack's device type {int(code)}")
    return Device(backend, index)


def _cuda_stream(near: Stream, number: int | None) -> Stream:
    """The stream that the protocols call `number`, on the device of `near`."""
    if number is not None and number < 0:
        raise InvalidArgumentError(f"{number} names no CUDA stream")
    return near.from_native(near.device, 0 if number in (None, LEGACY) else number or 0)


class _Loan:
    """Keeps exported memory from reuse until the consumer's stream is done with it too."""

    def __init__(self, buffer: Buffer, consumer: Stream | None) -> None:
        self.buffer, self.consumer = buffer.slice(0, buffer.nbytes), consumer

    def __del__(self) -> None:
        if self.consumer is not None:
            try:
                self.buffer.stream.wait(self.consumer)
            except Error:  # the device is lost, or belongs to the parent process
                return


def _order_consumer(buffer: Buffer, place: int, number: int | None) -> Stream | None:
    """Returns the consumer's stream if it is sure to outlive the array."""
    if number == UNORDERED:
        return None
    if place == CUDA and number != PER_THREAD:
        consumer = _cuda_stream(buffer.stream, number)
        consumer.wait(buffer.stream)
        return consumer if (number or LEGACY) == LEGACY else None
    if place != CUDA and number is not None:
        raise InvalidArgumentError(
            f"only CUDA memory is exported to a stream; {number} must be None"
        )
    if not _core.inside_callback():  # there, the work that came before has ended already
        buffer.stream.record().synchronize()
    return None


def to_dlpack(
    buffer: Buffer,
    stream: int | None,
    max_version: tuple[int, int] | None,
    wanted: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    place = buffer.__dlpack_device__()
    moved = wanted is not None and tuple(wanted) != place
    if moved and (copy is False or tuple(wanted or ()) != (CPU, 0)):
        raise BufferError(
            f"{buffer!r} is on DLPack's device {place}, and only a copy to the host can move it"
        )
    if moved or copy:
        source, queue = buffer, buffer.stream
        buffer = queue.empty(source.shape, source.dtype, kind="host" if moved else source.kind)
        queue.copy(buffer, source)
        place = buffer.__dlpack_device__()
    versioned = max_version is not None and max_version[0] >= 1
    if buffer.read_only and not versioned:
        raise BufferError("only DLPack 1 can mark memory read-only; pass max_version=(1, 0)")
    loan = _Loan(buffer, _order_consumer(buffer, place[0], stream))
    if buffer.nbytes == 0:
        data, offset = 0, 0
    elif place[0] == CPU:
        data, offset = _core.host_address(buffer, False), 0
    elif place[0] != OPENCL and buffer.device.supports("pointers"):
        data, offset = buffer.address, 0
    else:
        data, offset = buffer.native_memory
    flags = READ_ONLY * buffer.read_only | COPIED * bool(moved or copy)
    element = buffer._dtype.dlpack_code, 8 * buffer._dtype.size
    extents = [*buffer.shape, *dense_strides(buffer.shape)]
    return _core.to_dlpack(
        loan, data, offset, *place, *element, extents, flags if versioned else None
    )


def cuda_array_interface(buffer: Buffer) -> dict[str, Any]:
    if buffer.__dlpack_device__()[0] != CUDA:
        raise AttributeError(f"{buffer!r} is not CUDA memory, so it has no CUDA array interface")
    return {
        "version": 3,
        "shape": buffer.shape,
        "strides": None,
        "typestr": buffer._dtype.typestr,
        "data": (buffer.address if buffer.nbytes else 0, buffer.read_only),
        "stream": buffer.stream.native or LEGACY,
    }


def _require_dense(shape: Sequence[int], strides: Sequence[int] | None, element: int) -> None:
    axes = zip(shape, strides or (), dense_strides(shape, element), strict=False)
    if 0 not in shape and any(extent > 1 and stride != dense for extent, stride, dense in axes):
        raise BufferError(
            f"an array of shape {tuple(shape)} and strides {tuple(strides or ())} is not "
            "contiguous in C order; make a contiguous copy"
        )


def _host_kind(stream: Stream) -> MemoryKind:
    return "device" if stream.device.backend == "cpu" else "host"


def _from_dlpack(array: Any, stream: Stream) -> Foreign:
    device = device_of(array)
    if device.backend != "cpu" and device != stream.device:
        raise InvalidArgumentError(
            f"the array is on {device}, but the stream is of {stream.device}"
        )
    ordering = {"stream": stream.native or LEGACY} if device.backend == "cuda" else {}
    with current_for_producer(device):
        try:
            capsule = array.__dlpack__(max_version=(1, 0), **ordering)
        except TypeError:  # a producer from before DLPack 1
            capsule = array.__dlpack__(**ordering)
    owner, data, offset, element, shape, strides, read_only = _core.from_dlpack(capsule)
    dtype = next((t for t in _dtypes.ALL if (t.dlpack_code, 8 * t.size, 1) == element), None)
    if dtype is None:
        raise BufferError(f"oarlock has no type for DLPack's code, bits and lanes {element}")
    _require_dense(shape, strides, 1)
    if device.backend != "opencl":
        data, offset = data + offset, 0
    kind = _host_kind(stream) if device.backend == "cpu" else "device"
    return Foreign(owner, kind, data, offset, dtype, tuple(shape), read_only)


def _from_cuda_interface(array: object, interface: dict[str, Any], stream: Stream) -> Foreign:
    if stream.device.backend != "cuda":
        raise InvalidArgumentError(f"a CUDA array needs a cuda stream, not one of {stream.device}")
    dtype = next((t for t in _dtypes.ALL if t.typestr == interface["typestr"]), None)
    if dtype is None or interface.get("mask") is not None:
        raise BufferError(f"cannot adopt a CUDA array that is masked or of {interface['typestr']}")
    _require_dense(interface["shape"], interface.get("strides"), dtype.size)
    if interface.get("stream") is not None:
        stream.wait(_cuda_stream(stream, interface["stream"]))
    data, read_only = interface["data"]
    return Foreign(array, "device", data, 0, dtype, tuple(interface["shape"]), bool(read_only))


def _from_bytes(array: Any, stream: Stream) -> Foreign:
    view = memoryview(array)
    dtype, shape = _dtypes.dtype_in(view), view.shape or ()
    if dtype is None:
        dtype, shape = _dtypes.BYTE, (view.nbytes,)
    data = _core.address_of_bytes(view)
    return Foreign(view, _host_kind(stream), data, 0, dtype, shape, view.readonly)


def describe(array: Any, stream: Stream) -> Foreign:
    """Takes `array` by the best protocol that it has, and orders `stream` after its producer."""
    if hasattr(array, "__dlpack__"):
        return _from_dlpack(array, stream)
    if (interface := getattr(array, "__cuda_array_interface__", None)) is not None:
        return _from_cuda_interface(array, interface, stream)
    return _from_bytes(array, stream)


def adopt(buffer: Buffer, stream: Stream, array: Foreign, label: str) -> Buffer:
    size = math.prod(array.shape) * array.dtype.size
    kind = MEMORY_KINDS.index(array.kind)
    _core.adopt(
        buffer,
        stream._handle,
        array.data,
        array.offset + size,
        kind,
        array.read_only,
        label,
        array.owner,
    )
    buffer._stream, buffer._read_only = stream, array.read_only
    return buffer.slice(array.offset, size)._shaped(array.dtype, array.shape)
