"""Memory, with the shape and type that other libraries see."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _core, _exchange, _export
from ._device import Device
from ._dtypes import BYTE, DType, DTypeLike, dtype_of
from ._errors import Error, InvalidArgumentError, UnsupportedError
from ._support import MEMORY_KINDS, MemoryKind, Size, format_bytes, parse_bytes
from ._ticket import Ticket, handle_of

if TYPE_CHECKING:
    from ._stream import Stream

Shape = int | Sequence[int]


def extents_of(shape: Shape) -> tuple[int, ...]:
    return tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))


class Buffer(_core.Memory):
    """A range of memory, from `Stream.allocate`, `Stream.empty` or `Stream.adopt`.

    It may be dropped at any time: the memory is reused only after the work that named it. Slices,
    views and exported arrays keep the memory alive.

    Every export follows the work so far that named the buffer, on any stream. All but `memoryview`
    and `numpy.asarray` also follow the rest of the work of its `stream`.
    """

    # Every buffer sets the slots. Plain bytes set nothing else, and so make no dictionary.
    __slots__ = ("__dict__", "__weakref__", "_nbytes", "_stream")
    _stream: Stream | None
    _nbytes: int
    _dtype: DType = BYTE
    _shape: tuple[int, ...] | None = None
    _read_only = False

    @property
    def stream(self) -> Stream:
        """The allocation's stream, or the one given to `on`."""
        if self._stream is None:
            raise InvalidArgumentError(
                "the buffer is closed, or is a task's workspace or raw memory; "
                "name a stream with on(stream)"
            )
        return self._stream

    @property
    def device(self) -> Device:
        """The device that the memory, of either kind, belongs to."""
        return Device._wrap(_core.device_of(self))

    @property
    def kind(self) -> MemoryKind:
        """Either "device" or "host"."""
        return MEMORY_KINDS[_core.kind_of(self)]

    @property
    def nbytes(self) -> int:
        """The size in bytes."""
        return self._nbytes

    @property
    def committed_bytes(self) -> int:
        """Of this range: all of it, unless it is from `Pool.reserve`."""
        return _core.committed_bytes(self)

    @property
    def dtype(self) -> str:
        """The name of the elements' type: "uint8" for plain bytes."""
        return self._dtype.name

    @property
    def shape(self) -> tuple[int, ...]:
        """In elements, in C order."""
        return (self._nbytes,) if self._shape is None else self._shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def read_only(self) -> bool:
        """Whether this is adopted memory that may only be read."""
        return self._read_only

    @property
    def address(self) -> int:
        """On the device, or on the host for host memory. Needs the feature "pointers"."""
        return _core.address_of(self)

    @property
    def native_memory(self) -> tuple[int, int]:
        """The vendor's allocation, and where this range starts in it."""
        return _core.native_of(self)

    def slice(self, offset: Size, size: Size) -> Buffer:
        """A range of bytes of the same memory."""
        part = Buffer()
        part._nbytes = parse_bytes(size)
        _core.share(part, self, parse_bytes(offset), part._nbytes)
        part._stream, part._read_only = self._stream, self._read_only
        return part

    def view(self, dtype: DTypeLike, shape: Shape = -1) -> Buffer:
        """The same bytes as an array of `dtype`. One extent may be -1."""
        return self.slice(0, self._nbytes)._shaped(dtype_of(dtype), extents_of(shape))

    def on(self, stream: Stream) -> Buffer:
        """The same array with another `stream`, for exports to follow its undeclared work."""
        if not isinstance(getattr(stream, "_handle", None), _core.Stream):
            raise TypeError(f"expected a Stream, not {stream!r}")
        same = self.view(self.dtype, self.shape)
        same._stream = stream
        return same

    def share(self) -> Ticket:
        """For a whole buffer that is shareable or opened. `multiprocessing` calls this itself.

        It waits for no work: share an `Event` for that.
        """
        return Ticket._wrap(_core.Ticket.of_buffer(self))

    @classmethod
    def open(cls, stream: Stream, ticket: Ticket) -> Buffer:
        """The shared memory as bytes, on a stream of the same physical device or of its peer."""
        buffer = cls()
        buffer._nbytes = handle_of(ticket).open_buffer(buffer, stream._handle)
        buffer._stream = stream
        return buffer

    def tobytes(self) -> bytes:
        """Downloads the contents, after the buffer's work."""
        contents = bytearray(self._nbytes)
        _export.reader_of(self).download(contents, self)
        return bytes(contents)

    def numpy(self) -> Any:
        """The contents after the buffer's work: host memory in place, a device's as a copy."""
        numpy = __import__("numpy")
        if not self._dtype.format:
            raise UnsupportedError(
                f"NumPy has no {self.dtype}; use torch.from_dlpack, or view another dtype"
            )
        if _export.place_of(self) == _exchange.HOST:
            _export.settle(self)
            return numpy.asarray(self)
        array = numpy.empty(self.shape, self.dtype)
        _export.reader_of(self).download(array, self)
        return array

    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for the work so far that named the buffer, and raises the failure of a write."""
        _core.synchronize_uses(self, timeout)

    def close(self) -> None:
        """Drops this reference now, as the end of a `with` block does. It never blocks."""
        _core.close(self)
        self._stream = None

    def __enter__(self) -> Buffer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a buffer with no axes has no length")
        return self.shape[0]

    def __getitem__(self, index: int | builtins.slice) -> Buffer:
        """Indexes the first axis, with a step of 1."""
        if not self.shape:
            raise TypeError(f"{self!r} has no axis to index")
        try:
            rows, inner = range(len(self))[index], self.shape[1:]
        except IndexError:
            raise IndexError(f"index {index} is out of range for the shape {self.shape}") from None
        except (TypeError, ValueError) as error:
            raise type(error)(
                "a Buffer's index is an integer or a slice of integers with a step of 1, on the "
                f"first axis, not {index!r}"
            ) from None
        row_bytes = math.prod(inner) * self._dtype.size
        if isinstance(rows, int):
            return self.slice(rows * row_bytes, row_bytes)._shaped(self._dtype, inner)
        if rows.step != 1:
            raise InvalidArgumentError(f"a Buffer is contiguous: use a step of 1, not {rows.step}")
        part = self.slice(rows.start * row_bytes, len(rows) * row_bytes)
        return part._shaped(self._dtype, (len(rows), *inner))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        # NumPy hides a failure of the buffer protocol, even Ctrl-C, and then comes here.
        if "_hidden" in self.__dict__:
            raise self.__dict__.pop("_hidden")
        return __import__("numpy").array(memoryview(self), dtype, copy=bool(copy))

    def __dlpack_device__(self) -> tuple[int, int]:
        return _exchange.HOST if _export.pytorch_wants_host() else _export.place_of(self)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        return _export.to_dlpack(self, stream, max_version, dl_device, copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return _export.cuda_array_interface(self)

    def __repr__(self) -> str:
        if self._closed:
            return "<Buffer, closed>"
        place = f"{self.kind} memory of {self.device}"
        return f"<Buffer {self.dtype}{list(self.shape)}, {format_bytes(self._nbytes)} in {place}>"

    @property
    def _closed(self) -> bool:
        try:
            _core.kind_of(self)
        except Error as error:
            return isinstance(error, InvalidArgumentError)
        return False

    @property
    def _lent_read_only(self) -> bool:
        """Also to a task or callback that declared it as read."""
        return self._read_only or _core.only_read_here(self)

    def _shaped(self, dtype: DType, shape: tuple[int, ...]) -> Buffer:
        known = math.prod(extent for extent in shape if extent != -1) * dtype.size
        extents = shape
        if shape.count(-1) == 1 and known > 0:
            extents = tuple(self._nbytes // known if extent == -1 else extent for extent in shape)
        if min(extents, default=0) < 0 or math.prod(extents) * dtype.size != self._nbytes:
            raise InvalidArgumentError(
                f"{self._nbytes} bytes are not an array of {dtype.name} with the shape {shape}"
            )
        self._dtype, self._shape = dtype, extents
        return self

    def _layout(self, write: bool) -> tuple[int, bool, str, int, tuple[int, ...], list[int]]:
        """For the buffer protocol."""
        code, size = self._dtype.format, self._dtype.size
        if not code:
            raise BufferError(
                f"the buffer protocol has no {self.dtype}; use DLPack or view('uint8')"
            )
        self.__dict__.pop("_hidden", None)
        read_only = self._lent_read_only
        try:
            if _export.place_of(self) == _exchange.HOST:
                _core.synchronize_uses(self)
            address = _core.host_address(self, write and not read_only)
        except BaseException as error:  # a copy has no traceback to keep us
            hidden = self.__dict__["_hidden"] = __import__("copy").copy(error)
            if error.__cause__ is not None:
                hidden.__cause__ = error.__cause__
            raise
        strides = _exchange.dense_strides(self.shape, size)
        return address, read_only, code, size, self.shape, strides
