"""The streams and the communicator that an operator runs with."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from . import _core, _exchange
from ._buffer import Buffer
from ._communicator import Communicator
from ._device import Device, DeviceLike, device_handle
from ._stream import Event, Priority, Stream, stream_options
from ._support import ArrayLike, Handle, unwrap
from .cpu import ThreadPool


class Context(Handle[_core.Context]):
    """What an operator needs to run on one device: its streams and its communicator.

    `name`, `priority` and `threads` are given to each stream.
    """

    __slots__ = ()

    def __init__(
        self,
        device: DeviceLike | None = None,
        *,
        compute_streams: int = 1,
        transfer_streams: int = 2,
        name: str = "",
        priority: Priority = "normal",
        threads: ThreadPool | None = None,
    ) -> None:
        self._handle = _core.Context.make(
            device_handle(device),
            compute_streams,
            transfer_streams,
            *stream_options(name, priority, threads),
        )

    @classmethod
    def from_streams(cls, compute: Iterable[Stream], transfer: Iterable[Stream] = ()) -> Context:
        """All of one device, with at least one for compute."""
        groups = ([unwrap(stream, Stream) for stream in group] for group in (compute, transfer))
        return cls._wrap(_core.Context(*groups))

    @property
    def device(self) -> Device:
        """The device of every stream."""
        return self.compute[0].device

    @property
    def compute(self) -> list[Stream]:
        """The streams for kernels."""
        return [Stream._wrap(handle) for handle in self._handle.compute_streams()]

    @property
    def transfer(self) -> list[Stream]:
        """The streams for copies."""
        return [Stream._wrap(handle) for handle in self._handle.transfer_streams()]

    @property
    def communicator(self) -> Communicator | None:
        """A rank on this context's device. It can be assigned."""
        handle = self._handle.communicator()
        return None if handle is None else Communicator._wrap(handle)

    @communicator.setter
    def communicator(self, rank: Communicator | None) -> None:
        self._handle.set_communicator(None if rank is None else unwrap(rank, Communicator))

    def wait(self, event: Event) -> None:
        """Every stream waits."""
        self._handle.wait(unwrap(event, Event))

    def join(self) -> Event:
        """`compute[0]` waits for the other streams; the event follows them all."""
        event = Event._wrap(self._handle.join())
        event._simulated = self.compute[0]._simulated
        return event

    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for every stream, then raises the first failure."""
        self._handle.synchronize(timeout)

    @contextmanager
    def use(self) -> Iterator[Context]:
        """In a `with` block, makes this the thread's `current_context` for its device."""
        guard = _core.ContextGuard(self._handle)
        try:
            yield self
        finally:
            del guard

    def __repr__(self) -> str:
        streams = f"{len(self.compute)} compute and {len(self.transfer)} transfer streams"
        return f"<Context on {self.device}: {streams}>"


def current_context(device: DeviceLike | None = None) -> Context:
    """The one that this thread uses for `device`, else the device's default, made on first use."""
    return Context._wrap(_core.current_context(device_handle(device)))


def set_default_context(context: Context) -> None:
    """Replaces its device's default, for every thread."""
    _core.set_default_context(unwrap(context, Context))


def from_dlpack(array: ArrayLike, *, stream: Stream | None = None) -> Buffer:
    """As `stream.adopt(array)`; by default on the first compute stream of the array's device."""
    if stream is None:
        if not hasattr(array, "__dlpack_device__"):
            raise TypeError(
                f"from_dlpack: array must have DLPack, which {type(array).__name__} lacks; "
                "Stream.adopt takes other kinds"
            )
        ours = isinstance(array, Buffer)
        stream = array.stream if ours else current_context(_exchange.device_of(array)).compute[0]
    return stream.adopt(array)
