"""Lending a buffer to other libraries, after its work: DLPack, the CUDA array interface, copies."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from . import _core
from ._errors import Error, InvalidArgumentError
from ._exchange import CPU, CUDA, HOST, LEGACY, OPENCL, cuda_stream, dense_strides

if TYPE_CHECKING:
    from ._buffer import Buffer
    from ._stream import Stream

UNORDERED = -1  # DLPack's stream
READ_ONLY, COPIED = 1, 2  # and its flags
EXTENSION = 12  # and its device


def place_of(buffer: Buffer) -> tuple[int, int]:
    device = buffer.device
    if buffer.kind == "host" or device.backend == "cpu":
        return HOST
    return {"cuda": CUDA, "opencl": OPENCL}.get(device.backend, EXTENSION), device.index


def pytorch_wants_host() -> bool:
    """Whether the caller's caller is `torch.from_dlpack(..., device="cpu")`.

    It does not tell the producer of a change of device. It takes the memory where it is and moves
    it itself, which fails for a device that it lacks. So we say that the memory is on the host;
    it then asks for that, and gets a copy.
    """
    frame = sys._getframe(1).f_back
    if frame is None or frame.f_globals.get("__name__") != "torch.utils.dlpack":
        return False
    return str(frame.f_locals.get("device")).partition(":")[0] == "cpu"


def _is_default(stream: Stream) -> bool:
    """Whether code that knows nothing of each other shares it."""
    from ._context import current_context

    device = stream.device
    if device.backend == "cuda" and stream == cuda_stream(stream, LEGACY):
        return True
    return stream == current_context(device).compute[0]


def _finish_stream(stream: Stream) -> bool:
    """False for a default stream that a callback has failed. Raises any other failure."""
    try:
        if not _core.inside_callback():  # which may be holding it up
            stream.record().synchronize()
    except Error as error:
        if error.__cause__ is None or not _is_default(stream):
            raise
        return False
    return True


def settle(buffer: Buffer) -> None:
    """Waits for the buffer's work, and for all of its stream's, which may not have declared it."""
    _core.synchronize_uses(buffer)
    _finish_stream(buffer.stream)


def reader_of(buffer: Buffer) -> Stream:
    """As `settle`. Returns a stream that can copy the buffer."""
    _core.synchronize_uses(buffer)
    return buffer.stream if _finish_stream(buffer.stream) else type(buffer.stream)(buffer.device)


class _Loan:
    """Keeps exported memory from reuse until the consumer's stream is done with it too."""

    def __init__(self, buffer: Buffer, consumer: Stream | None) -> None:
        self.buffer, self.consumer = buffer.slice(0, buffer.nbytes), consumer

    def __del__(self) -> None:
        if self.consumer is not None:
            try:
                self.consumer.record_use(self.buffer)
            except Error:  # the device belongs to the parent process
                return


def _order_consumer(buffer: Buffer, place: int, number: int | None) -> Stream | None:
    """Returns the consumer's stream, if it has one."""
    if number == UNORDERED:
        return None
    if place == CUDA:
        consumer = cuda_stream(buffer.stream, number)
        _core.hand_over(buffer, buffer.stream._handle, consumer._handle)
        return consumer
    if number is not None:
        raise InvalidArgumentError(
            f"only CUDA memory is exported to a stream; stream must be None, not {number}"
        )
    settle(buffer)
    return None


def _copy_of(source: Buffer, to_host: bool) -> Buffer:
    stream = reader_of(source)
    copy = stream.empty(source.shape, source.dtype, kind="host" if to_host else source.kind)
    stream.copy(copy, source)
    if _core.inside_callback():
        stream.record().synchronize()  # an error, if the copy is behind the caller
    return copy


def to_dlpack(
    buffer: Buffer,
    stream: int | None,
    max_version: tuple[int, int] | None,
    wanted: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    place = place_of(buffer)
    moved = wanted is not None and tuple(wanted) != place
    if moved and (copy is False or tuple(wanted or ()) != HOST):
        raise BufferError(
            f"{buffer!r} is on DLPack's device {place}, and only a copy to the host can move it"
        )
    if moved or copy:
        buffer = _copy_of(buffer, moved)
    if moved:  # some consumers name a stream of the device that the memory came from
        place, stream = HOST, None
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
    flags = READ_ONLY * buffer._lent_read_only | COPIED * bool(moved or copy)
    element = buffer._dtype.dlpack_code, 8 * buffer._dtype.size
    extents = [*buffer.shape, *dense_strides(buffer.shape)]
    return _core.to_dlpack(
        loan, data, offset, *place, *element, extents, flags if versioned else None
    )


def cuda_array_interface(buffer: Buffer) -> dict[str, Any]:
    if buffer._closed or buffer._stream is None or place_of(buffer)[0] != CUDA:
        raise AttributeError(
            f"{buffer!r} has no __cuda_array_interface__, which is for CUDA memory of a stream"
        )
    if buffer.dtype.startswith("float8"):
        raise AttributeError(f"__cuda_array_interface__ has no {buffer.dtype}; use DLPack")
    stream = buffer.stream
    native = stream.native
    _core.hand_over(buffer, stream._handle, stream._handle)
    # The consumer holds only this object, so the memory must outlast its `close`.
    buffer.__dict__["_lent"] = buffer.slice(0, buffer.nbytes)
    return {
        "version": 3,
        "shape": buffer.shape,
        "strides": None,
        "typestr": buffer._dtype.typestr,
        "data": (buffer.address if buffer.nbytes else 0, buffer.read_only),
        "stream": native or LEGACY,
    }
