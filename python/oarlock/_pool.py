"""Memory pools."""

from __future__ import annotations

from typing import NamedTuple

from . import _core
from ._buffer import Buffer
from ._device import Device, DeviceLike, device_handle
from ._stream import Stream
from ._support import (
    MEMORY_KINDS,
    Handle,
    MemoryKind,
    Size,
    choose,
    format_bytes,
    parse_bytes,
    unwrap,
)


class PoolStats(NamedTuple):
    """Bytes in use are as requested; reserved bytes are what the driver has given."""

    in_use_bytes: int
    peak_in_use_bytes: int
    reserved_bytes: int
    peak_reserved_bytes: int
    largest_free_bytes: int
    allocations: int
    driver_allocations: int
    pending_bytes: int
    refusals: int
    driver_pieces: int


class LabelUsage(NamedTuple):
    """A pool's live buffers with one label."""

    label: str
    bytes: int
    buffers: int


class Pool(Handle[_core.Pool]):
    """A caching, stream-ordered allocator for one device and one kind of memory.

    A `growth` of 0 lets the pool choose. Virtual memory is used where the device has it. The
    `guaranteed` bytes are reserved at once, and kept from other pools and from `trim`.
    """

    __slots__ = ()

    def __init__(
        self,
        device: DeviceLike | None = None,
        *,
        name: str = "",
        kind: MemoryKind = "device",
        limit: Size | None = None,
        initial: Size = 0,
        growth: Size = 0,
        virtual_memory: bool = True,
        guaranteed: Size = 0,
    ) -> None:
        self._handle = _core.Pool.make(
            device_handle(device),
            name,
            choose(kind, MEMORY_KINDS, "kind of memory"),
            None if limit is None else parse_bytes(limit),
            parse_bytes(initial),
            parse_bytes(growth),
            virtual_memory,
            parse_bytes(guaranteed),
        )

    @property
    def device(self) -> Device:
        """Whose memory it is."""
        return Device._wrap(self._handle.device())

    @property
    def name(self) -> str:
        """Shown in memory reports and traces."""
        return self._handle.options()[0]

    @property
    def kind(self) -> MemoryKind:
        """Either "device" or "host"."""
        return MEMORY_KINDS[self._handle.options()[1]]

    @property
    def limit(self) -> int | None:
        """The most bytes that it reserves."""
        return self._handle.options()[2]

    @property
    def initial(self) -> int:
        """The bytes that it reserved when it was made."""
        return self._handle.options()[3]

    @property
    def growth(self) -> int:
        """The bytes that it grows by, or 0 if it chooses."""
        return self._handle.options()[4]

    @property
    def virtual_memory(self) -> bool:
        """Whether it uses virtual memory where the device has it."""
        return self._handle.options()[5]

    @property
    def guaranteed(self) -> int:
        """The bytes that it keeps for as long as it lives."""
        return self._handle.options()[6]

    def allocate(
        self,
        stream: Stream,
        size: Size,
        *,
        alignment: int = 0,
        label: str = "",
        wait: bool = True,
        shareable: bool = False,
    ) -> Buffer:
        """Usable at once by work on `stream`, and by work on any stream that declares it.

        Without `wait`, it raises `OutOfMemoryError` where it would have waited for other work.
        """
        buffer = Buffer()
        buffer._stream, buffer._nbytes = stream, parse_bytes(size)
        self._handle.allocate(
            buffer, unwrap(stream, Stream), buffer._nbytes, alignment, label, wait, shareable
        )
        return buffer

    def try_allocate(
        self,
        stream: Stream,
        size: Size,
        *,
        alignment: int = 0,
        label: str = "",
        wait: bool = True,
        shareable: bool = False,
    ) -> Buffer | None:
        """As `allocate`, but None in place of `OutOfMemoryError`."""
        buffer = Buffer()
        buffer._stream, buffer._nbytes = stream, parse_bytes(size)
        handle = unwrap(stream, Stream)
        made = self._handle.try_allocate(
            buffer, handle, buffer._nbytes, alignment, label, wait, shareable
        )
        return buffer if made else None

    def reserve(
        self, stream: Stream, size: Size, *, label: str = "", page_bytes: Size = 0
    ) -> Buffer:
        """Addresses with no memory behind them until `Stream.commit`.

        Without virtual memory it is an ordinary allocation, wholly committed for ever.
        """
        buffer = Buffer()
        buffer._stream, buffer._nbytes = stream, parse_bytes(size)
        handle = unwrap(stream, Stream)
        self._handle.reserve(buffer, handle, buffer._nbytes, label, parse_bytes(page_bytes))
        return buffer

    def allocate_raw(
        self, stream: Stream, size: Size, *, alignment: int = 0, label: str = "", wait: bool = True
    ) -> int:
        """For other libraries' allocator hooks: an address that is live until `free_raw`."""
        return self._handle.allocate_raw(
            unwrap(stream, Stream), parse_bytes(size), alignment, label, wait
        )

    def record_stream(self, address: int, stream: Stream) -> None:
        """Says that `stream` uses raw memory too, so that its reuse waits for that stream."""
        self._handle.record_stream(address, unwrap(stream, Stream))

    def free_raw(self, address: int) -> None:
        """Frees what `allocate_raw` gave. It never blocks."""
        self._handle.free_raw(address)

    def find_raw(self, address: int, size: Size) -> Buffer | None:
        """A range inside memory from `allocate_raw`, so that work can declare it.

        It does not keep the memory, and has no `stream` but through `Buffer.on`.
        """
        buffer = Buffer()
        buffer._stream, buffer._nbytes = None, parse_bytes(size)
        return buffer if self._handle.find_raw(buffer, address, buffer._nbytes) else None

    def usage(self) -> list[LabelUsage]:
        """Live buffers, largest label first. A reservation counts with its committed pages."""
        return [
            LabelUsage(label.decode(errors="replace"), size, buffers)
            for label, size, buffers in self._handle.usage()
        ]

    def stats(self) -> PoolStats:
        """The pool's use now, and its peaks."""
        return PoolStats(*self._handle.stats())

    def reset_peaks(self) -> None:
        """Lowers each peak to the present value."""
        self._handle.reset_peaks()

    def trim(self, keep: Size = 0) -> None:
        """Waits for pending frees, then returns unused memory beyond `keep` to the driver."""
        self._handle.trim(parse_bytes(keep))

    def __repr__(self) -> str:
        stats = self.stats()
        use = f"{format_bytes(stats.in_use_bytes)} in use of {format_bytes(stats.reserved_bytes)}"
        return f"<Pool {self.name!r} of {self.kind} memory on {self.device}: {use}>"
