"""Taking other libraries' arrays: DLPack, the CUDA array interface and the buffer protocol."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core, _dtypes
from ._device import Device
from ._errors import InvalidArgumentError
from ._producers import current_for_producer
from ._support import MEMORY_KINDS, MemoryKind

if TYPE_CHECKING:
    from ._buffer import Buffer
    from ._stream import Stream

# DLPack's numbers: devices and CUDA streams.
CPU, CUDA, CUDA_HOST, OPENCL, CUDA_MANAGED = 1, 2, 3, 4, 13
LEGACY, PER_THREAD = 1, 2
HOST = CPU, 0
BACKENDS = {CPU: "cpu", CUDA_HOST: "cpu", CUDA: "cuda", CUDA_MANAGED: "cuda", OPENCL: "opencl"}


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


def device_of(array: Any) -> Device:
    code, index = array.__dlpack_device__()
    backend = BACKENDS.get(code)
    if backend is None:
        raise BufferError(f"oarlock has no backend for DLPack's device type {int(code)}")
    return Device(backend, 0 if backend == "cpu" else index)


def cuda_stream(near: Stream, number: int | None) -> Stream:
    """The stream that the protocols call `number`, on the device of `near`."""
    if number is not None and number < 0:
        raise InvalidArgumentError(f"{number} names no CUDA stream")
    # Each thread's own default stream is ordered with the legacy one, which any thread can name.
    return near.from_native(near.device, 0 if number in (None, LEGACY, PER_THREAD) else number)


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
        stream.wait(cuda_stream(stream, interface["stream"]))
    data, read_only = interface["data"]
    return Foreign(array, "device", data, 0, dtype, tuple(interface["shape"]), bool(read_only))


def _from_bytes(array: Any, stream: Stream) -> Foreign:
    view = memoryview(array)
    dtype, shape = _dtypes.dtype_in(view), view.shape or ()
    if dtype is None:
        if "-endian" in (name := _dtypes.type_name(view)):  # as bytes it would go with any type
            raise BufferError(f"cannot adopt an array of {name}; convert it to native byte order")
        dtype, shape = _dtypes.BYTE, (view.nbytes,)
    data = _core.address_of_bytes(view)
    return Foreign(view, _host_kind(stream), data, 0, dtype, shape, view.readonly)


def describe(array: Any, stream: Stream) -> Foreign:
    """Takes `array` by the best protocol that it has, and orders `stream` after its producer."""
    if hasattr(array, "is_neg") and array.is_neg():  # which PyTorch's exports do not mention
        raise BufferError("the tensor's memory holds its negation; pass tensor.resolve_neg()")
    if hasattr(array, "__dlpack__"):
        return _from_dlpack(array, stream)
    if (interface := getattr(array, "__cuda_array_interface__", None)) is not None:
        return _from_cuda_interface(array, interface, stream)
    return _from_bytes(array, stream)


def adopt(buffer: Buffer, stream: Stream, array: Foreign, label: str, pin: bool = False) -> Buffer:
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
        bool(pin),
    )
    buffer._stream, buffer._read_only = stream, array.read_only
    return buffer.slice(array.offset, size)._shaped(array.dtype, array.shape)
