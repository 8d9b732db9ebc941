"""Streams, events and tasks."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from . import _core, _exchange
from ._arguments import SYMPTOMS, blame, blames_itself
from ._buffer import Buffer, Shape, extents_of
from ._callbacks import runnable
from ._device import Device, DeviceLike, device_handle
from ._dtypes import BYTE, PACKERS, DTypeLike, check_same, dtype_of
from ._errors import Error, InvalidArgumentError, UnsupportedError
from ._graph import Graph
from ._parts import Blocks, Strided, packed
from ._program import Access, Dim, Kernel, KernelArgument, launch_argument, three_extents
from ._support import MEMORY_KINDS, ArrayLike, Handle, MemoryKind, Size, choose, parse_bytes, unwrap
from ._ticket import Ticket, handle_of
from ._transfer import transfer
from .cpu import ThreadPool

Priority = Literal["low", "normal", "high"]
_PRIORITIES: tuple[Priority, ...] = ("low", "normal", "high")
Declared = Buffer | tuple[Buffer, Blocks | Strided]
"""A buffer, or a buffer and the only part of it that the work touches."""
_new = object.__new__


class Rows(NamedTuple):
    """The shape of a strided copy, in bytes. A pitch of 0 means dense."""

    rows: int
    row_bytes: int
    destination_pitch: int = 0
    source_pitch: int = 0


class Event(Handle[_core.Event]):
    """A fixed point on one stream, from `Stream.record`. `Event()` is complete.

    In asyncio, `await event` is `synchronize` that lets the loop go on.
    """

    __slots__ = ("_simulated",)
    _simulated: bool

    def __init__(self) -> None:
        self._handle, self._simulated = _core.Event(), False

    def __await__(self) -> Generator[Any, None, None]:
        from ._awaiting import wait_for

        return wait_for(self, self._simulated).__await__()

    @blames_itself
    def done(self) -> bool:
        """Whether the work before it has ended, well or not."""
        return self._handle.done()

    @blames_itself
    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for at most `timeout` seconds, and raises the failure of the work before it."""
        try:
            self._handle.synchronize(timeout)
        except TypeError as error:
            blame(Event.synchronize, error, self, timeout)
            raise

    def then(self, callback: Callable[[Error | None], object]) -> None:
        """Calls `callback` once on a library thread after this point, with the failure or None."""
        self._handle.then(runnable(callback))

    def since(self, start: Event) -> float:
        """Waits for both, and returns the seconds between. Record them with `timing=True`."""
        return self._handle.since(unwrap(start, Event))

    def share(self) -> Ticket:
        """For another process of this machine. `multiprocessing` calls this itself."""
        return Ticket._wrap(_core.Ticket.of_event(self._handle))

    @classmethod
    def open(cls, ticket: Ticket) -> Event:
        """It carries the other process's failure, and fails if that process ends first."""
        event = cls._wrap(handle_of(ticket).open_event())
        event._simulated = False
        return event

    def __repr__(self) -> str:
        place = self._handle.identity()
        return f"<Event at {place:#x}>" if place else "Event()"


class Task:
    """What the function given to `Stream.submit` receives. Valid until that function returns."""

    __slots__ = ("_handle",)

    def __init__(self, handle: _core.Task) -> None:
        self._handle = handle

    @property
    def device(self) -> Device:
        """The stream's device, which is current while the task runs."""
        return Device._wrap(self._handle.device())

    @property
    def native_stream(self) -> int:
        """The vendor's stream, or 0 where the device has none."""
        return self._handle.native_stream()

    @property
    def threads(self) -> ThreadPool:
        """The stream's thread pool, for devices whose tasks do the work themselves."""
        return ThreadPool._wrap(self._handle.threads())

    def handle(self, library: str) -> int:
        """A vendor library's handle, such as that of "cublas", bound to this stream."""
        return self._handle.handle(library)

    def address(self, buffer: Buffer) -> int:
        """The address that this task may use for a buffer that it declared, or its workspace."""
        return self._handle.data(buffer)

    def native_memory(self, buffer: Buffer) -> tuple[int, int]:
        """The same, where memory is not a pointer: the vendor's allocation, and the offset."""
        return self._handle.native_of(buffer)

    def memory(self, buffer: Buffer) -> memoryview:
        """The bytes at `address(buffer)`, on cpu and sim. Do not keep them past the task.

        They are read-only if the task declared them as read.
        """
        if self.device.backend not in ("cpu", "sim"):
            raise UnsupportedError(f"a task of {self.device} cannot touch memory; use address()")
        address = self._handle.data(buffer)
        read_only = buffer.read_only or self._handle.only_reads(buffer)
        return _core.bytes_at(address, buffer.nbytes, not read_only)

    def workspace(self, size: Size) -> Buffer:
        """Scratch memory from the device's pool, which lasts until the task's work ends."""
        buffer = Buffer()
        buffer._stream, buffer._nbytes = None, parse_bytes(size)
        self._handle.workspace(buffer, buffer._nbytes)
        return buffer

    def __repr__(self) -> str:
        try:
            return f"<Task on {self.device}>"
        except InvalidArgumentError:
            return "<Task, ended>"


class Stream(Handle[_core.Stream]):
    """An ordered queue of work on one device, by default the current one.

    Bad input raises, and enqueues nothing. A failure of the work is raised by `synchronize`, by
    `download` and by later events, until `clear_error`. Dropping a stream neither blocks nor
    cancels. A `with` block that ends without an exception synchronizes, and so does
    `await stream` in asyncio.
    """

    __slots__ = ("_simulated",)

    def __init__(
        self,
        device: DeviceLike | None = None,
        *,
        name: str = "",
        priority: Priority = "normal",
        threads: ThreadPool | None = None,
    ) -> None:
        options = stream_options(name, priority, threads)
        self._handle = _core.Stream.make(device_handle(device), *options)
        self._simulated = self.device.backend == "sim"

    @classmethod
    def _wrap(cls, handle: Any) -> Stream:
        stream = super()._wrap(handle)
        stream._simulated = stream.device.backend == "sim"
        return stream

    @classmethod
    def from_native(cls, device: DeviceLike, native: Any, *, name: str = "") -> Stream:
        """Adopts another library's stream.

        `native` is an object with `__cuda_stream__` or `cuda_stream`, which is kept alive, or the
        vendor's handle, which must outlive the stream and its work. 0 is the default stream.
        """
        if hasattr(native, "__cuda_stream__"):
            address = native.__cuda_stream__()[1]
        else:
            address = getattr(native, "cuda_stream", native)
        if not hasattr(address, "__index__"):
            raise TypeError(
                "Stream.from_native: native must be a handle, or have __cuda_stream__ or "
                f"cuda_stream, not {native!r}"
            )
        owner = None if isinstance(native, int | Stream) else native
        return cls._wrap(_core.Stream.adopt(device_handle(device), address, name, owner))

    @property
    def device(self) -> Device:
        """Where the work runs."""
        return Device._wrap(self._handle.device())

    @property
    def id(self) -> int:
        """Never reused."""
        return self._handle.id()

    @property
    def name(self) -> str:
        """Shown in errors, traces and race reports."""
        return self._handle.options()[0]

    @property
    def priority(self) -> Priority:
        """A hint, which some devices ignore."""
        return _PRIORITIES[self._handle.options()[1] + 1]

    @property
    def threads(self) -> ThreadPool | None:
        """The pool that it was given, or None if it uses the shared one."""
        pool = self._handle.options()[2]
        return None if pool is None else ThreadPool._wrap(pool)

    @property
    def native(self) -> int:
        """The vendor's stream or 0, once all earlier work is in the vendor's queue."""
        return self._handle.native()

    def __cuda_stream__(self) -> tuple[int, int]:
        if self.device.backend != "cuda":
            raise UnsupportedError(f"{self!r} is not a CUDA stream")
        return 0, self.native

    def set_handle(self, library: str, handle: int) -> None:
        """Lends later work a library handle made elsewhere. 0 takes the loan back."""
        self._handle.set_handle(library, handle)

    @blames_itself
    def allocate(
        self,
        size: Size,
        *,
        alignment: int = 0,
        label: str = "",
        wait: bool = True,
        shareable: bool = False,
    ) -> Buffer:
        """Bytes from the device's default pool, with unspecified contents.

        A `shareable` buffer is zeroed memory of its own, which other processes can open.
        """
        try:
            if type(size) is not int or size >> 64:
                size = parse_bytes(size)
            buffer = _core.allocate(
                Buffer, self._handle, size, alignment, label, False, wait, shareable
            )
        except TypeError as error:
            blame(
                Stream.allocate,
                error,
                self,
                size,
                alignment=alignment,
                label=label,
                wait=wait,
                shareable=shareable,
            )
            raise
        buffer._stream = self
        buffer._nbytes = size
        return buffer

    def allocate_host(
        self, size: Size, *, alignment: int = 0, label: str = "", wait: bool = True
    ) -> Buffer:
        """Host memory for asynchronous copies. The caller may write to it at once."""
        size = parse_bytes(size)
        buffer = _core.allocate(Buffer, self._handle, size, alignment, label, True, wait, False)
        buffer._stream, buffer._nbytes = self, size
        return buffer

    def empty(
        self,
        shape: Shape,
        dtype: DTypeLike = "float32",
        *,
        kind: MemoryKind = "device",
        label: str = "",
        wait: bool = True,
        shareable: bool = False,
    ) -> Buffer:
        """As `allocate` or `allocate_host`, for an array."""
        element, extents = dtype_of(dtype), extents_of(shape)
        if min(extents, default=0) < 0:
            raise InvalidArgumentError(f"a shape has extents from 0 up, not {shape}")
        on_host = choose(kind, MEMORY_KINDS, "kind of memory") == 1
        size = parse_bytes(math.prod(extents) * element.size)
        buffer = _core.allocate(Buffer, self._handle, size, 0, label, on_host, wait, shareable)
        buffer._stream, buffer._nbytes = self, size
        return buffer._shaped(element, extents)

    @blames_itself
    def commit(self, buffer: Buffer) -> None:
        """Backs every page of a reservation that the buffer touches, for later work on any stream.

        It may wait for pending frees. After `OutOfMemoryError` nothing has changed.
        """
        try:
            _core.commit(self._handle, buffer)
        except TypeError as error:
            blame(Stream.commit, error, self, buffer)
            raise

    @blames_itself
    def try_commit(self, buffer: Buffer) -> bool:
        """As `commit`, but False where that would wait or be out of memory."""
        try:
            return _core.try_commit(self._handle, buffer)
        except TypeError as error:
            blame(Stream.try_commit, error, self, buffer)
            raise

    @blames_itself
    def decommit(self, buffer: Buffer) -> None:
        """Frees the pages that lie wholly inside the buffer, after earlier work. It never blocks.

        Arrays exported from them must not be touched until they are committed again.
        """
        try:
            _core.decommit(self._handle, buffer)
        except TypeError as error:
            blame(Stream.decommit, error, self, buffer)
            raise

    def adopt(self, array: ArrayLike, *, label: str = "", pin: bool = False) -> Buffer:
        """Shares a contiguous array's memory, and keeps it alive until the work on it has ended.

        It takes DLPack, the CUDA array interface and the buffer protocol. Later work on this
        stream follows the array's producer. With `pin`, host memory is pinned in place where the
        vendor can, so that copies with it are asynchronous. A Buffer is shared as it is.
        """
        if isinstance(array, Buffer):
            _core.hand_over(array, array.stream._handle, self._handle)
            return array.on(self)
        return _exchange.adopt(Buffer(), self, _exchange.describe(array, self), label, pin)

    def adopt_address(
        self,
        address: int,
        size: Size,
        *,
        owner: object,
        kind: MemoryKind = "device",
        read_only: bool = False,
        label: str = "",
        pin: bool = False,
    ) -> Buffer:
        """As `adopt`, for bare memory that lives as long as `owner`."""
        choose(kind, MEMORY_KINDS, "kind of memory")
        memory = _exchange.Foreign(owner, kind, address, 0, BYTE, (parse_bytes(size),), read_only)
        return _exchange.adopt(Buffer(), self, memory, label, pin)

    def record_use(self, buffer: Buffer) -> None:
        """Counts all work here so far, another library's too, as work that named the buffer."""
        _core.record_use(buffer, self._handle)

    @blames_itself
    def copy(self, destination: Buffer, source: Buffer, rows: Rows | None = None) -> None:
        """Between any two buffers of any devices that have one size and do not overlap.

        They must have one dtype, unless either is plain bytes.
        """
        try:
            if destination._dtype is not source._dtype:
                check_same("copy", destination.dtype, source.dtype)
            if rows is None:
                self._handle.copy(destination, source)
            else:
                self._handle.copy_rows(destination, source, *map(parse_bytes, Rows(*rows)))
        except SYMPTOMS as error:
            blame(Stream.copy, error, self, destination, source, rows)
            raise

    def copy_pieces(
        self, destination: Buffer, source: Buffer, pieces: Iterable[Sequence[int]]
    ) -> None:
        """Many copies as one operation, in no order, between any two buffers that `copy` takes.

        Each piece is a `Piece`, or its three numbers, as in a row of an array. None may write what
        another reads or writes.
        """
        if destination._dtype is not source._dtype:
            check_same("copy_pieces", destination.dtype, source.dtype)
        _core.copy_pieces(self._handle, destination, source, packed(pieces))

    @blames_itself
    def zero(self, destination: Buffer) -> None:
        """Sets every byte to 0."""
        try:
            self._handle.zero(destination)
        except SYMPTOMS as error:
            blame(Stream.zero, error, self, destination)
            raise

    @blames_itself
    def fill(self, destination: Buffer, value: complex | bytes) -> None:
        """Sets every element to a number, or repeats a pattern of 1, 2, 4 or 8 bytes."""
        try:
            pattern = value if type(value) is bytes else PACKERS[destination._dtype.name](value)
            self._handle.fill(destination, pattern)
        except (struct.error, OverflowError) as error:
            raise InvalidArgumentError(f"{value!r} is no value of {destination.dtype}") from error
        except KeyError:
            raise UnsupportedError(f"fill {destination.dtype} with bytes, not a number") from None
        except SYMPTOMS as error:
            blame(Stream.fill, error, self, destination, value)
            raise

    def upload(self, destination: Buffer, source: ArrayLike) -> None:
        """From an array of the same size and type, which may be changed or dropped on return.

        Plain bytes on either side go with any type.
        """
        transfer(self, destination, source, False)

    def download(self, destination: ArrayLike, source: Buffer) -> None:
        """To a writable array, as `upload` takes them. Blocks until it has arrived."""
        transfer(self, source, destination, True)

    def submit(
        self,
        work: Callable[[Task], object],
        *,
        reads: Iterable[Declared] = (),
        writes: Iterable[Declared] = (),
        label: str = "",
    ) -> None:
        """Runs `work` in order, on the caller or a library thread, with the device current.

        It enqueues on `task.native_stream`, or on cpu and sim does the work itself. An exception
        fails the stream with `TaskFailedError`. `reads` and `writes` list buffers, or pairs of a
        buffer and its `Blocks` or `Strided`.
        """
        runnable(work)
        self._handle.submit(lambda task: work(Task(task)), _listed(reads), _listed(writes), label)

    def run(
        self,
        work: Callable[[Task], object],
        *,
        reads: Iterable[Declared] = (),
        writes: Iterable[Declared] = (),
        label: str = "",
    ) -> None:
        """As `submit`, but returns once the work has ended, and raises the stream's failure.

        The race checker does not count this as a wait.
        """
        runnable(work)
        self._handle.run(lambda task: work(Task(task)), _listed(reads), _listed(writes), label)

    def call(
        self,
        callback: Callable[[], object],
        *,
        reads: Iterable[Declared] = (),
        writes: Iterable[Declared] = (),
        label: str = "",
    ) -> None:
        """Runs host code once earlier work has finished; later work waits for it."""
        self._handle.call(runnable(callback), _listed(reads), _listed(writes), label)

    def launch(
        self,
        kernel: Kernel,
        *arguments: KernelArgument,
        groups: Dim,
        group_size: Dim,
        shared_bytes: int = 0,
        reads: Iterable[Declared] = (),
        writes: Iterable[Declared] = (),
    ) -> None:
        """Each argument is `reads(buffer)`, `writes(buffer)` or a NumPy or ctypes scalar.

        The keywords `reads` and `writes` declare memory that the kernel reaches indirectly.
        """
        extents = [*three_extents(groups), *three_extents(group_size)]
        values = [launch_argument(argument) for argument in arguments]
        unwrap(kernel, Kernel).launch(
            self._handle, extents, shared_bytes, values, _listed(reads), _listed(writes)
        )

    def replay(self, graph: Graph, only: Iterable[Access] = ()) -> None:
        """Enqueues the graph's work as one operation. Its replays never overlap.

        `only` lists `reads(buffer)` and `writes(buffer)`, and promises that the graph's tasks,
        launches and calls touch just those parts of the buffers that they overlap.
        """
        entries = list(only)
        if not all(isinstance(entry, Access) for entry in entries):
            raise TypeError("only lists oarlock.reads(buffer) and oarlock.writes(buffer)")
        unwrap(graph, Graph).replay(
            self._handle,
            [_declared(entry) for entry in entries if not entry.write],
            [_declared(entry) for entry in entries if entry.write],
        )

    @blames_itself
    def record(self, *, timing: bool = False) -> Event:
        """An event that follows all work so far."""
        event: Event = _new(Event)
        event._handle = self._handle.record(True) if timing else self._handle.record(False)
        event._simulated = self._simulated
        return event

    @blames_itself
    def wait(self, other: Event | Stream) -> None:
        """Later work waits for an event, or for a stream's work so far. The caller does not."""
        if not isinstance(other, _WAITABLE):
            raise TypeError(f"a stream waits for an Event or a Stream, not {other!r}")
        self._handle.wait(other._handle)

    @blames_itself
    def done(self) -> bool:
        """Whether all work so far has ended, well or not."""
        return self._handle.done()

    @blames_itself
    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for all work so far and its callbacks, for at most `timeout` seconds."""
        try:
            self._handle.synchronize(timeout)
        except TypeError as error:
            blame(Stream.synchronize, error, self, timeout)
            raise

    def __await__(self) -> Generator[Any, None, None]:
        return self.record().__await__()

    def clear_error(self) -> None:
        """Lets later work run, and forgets the failure of earlier work."""
        self._handle.clear_error()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None:
            self.synchronize()

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        return f"<Stream {self.id}{name} on {self.device}>"


_WAITABLE = (Event, Stream)


def stream_options(
    name: str, priority: Priority, threads: ThreadPool | None
) -> tuple[str, int, _core.ThreadPool | None]:
    pool = None if threads is None else unwrap(threads, ThreadPool)
    return name, choose(priority, _PRIORITIES, "priority") - 1, pool


def _declared(access: Access) -> Declared:
    return access.buffer if access.part is None else (access.buffer, access.part)


def _listed(buffers: Iterable[Declared]) -> Iterable[Declared]:
    if isinstance(buffers, Buffer):  # which would be taken row by row
        raise InvalidArgumentError("reads and writes take a list of buffers: write [buffer]")
    return buffers
