"""Collectives."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from . import _core
from ._buffer import Buffer
from ._device import Device, DeviceLike, device_handle
from ._dtypes import check_same
from ._errors import InvalidArgumentError, NotFoundError, UnsupportedError
from ._stream import Stream
from ._support import Handle, choose, unwrap

Reduction = Literal["sum", "product", "min", "max"]


class Communicator(Handle[_core.Communicator]):
    """One rank of a group of devices.

    Operations are stream work, so one thread can drive many ranks. Every rank makes the same
    collective calls in the same order. Waiting longer than `timeout` seconds for a peer aborts the
    communicator and fails the stream.
    """

    __slots__ = ()

    def __init__(self) -> None:
        raise TypeError("make a Communicator with Communicator.local, world, join or from_native")

    @classmethod
    def local(
        cls, devices: Iterable[DeviceLike], *, timeout: float | None = 600
    ) -> list[Communicator]:
        """One rank for each device, all in this process. The devices may be of any vendors."""
        if isinstance(devices, str):
            raise TypeError(f"devices must be a list, not {devices!r}")
        handles = [device_handle(device) for device in devices]
        return [cls._wrap(rank) for rank in _core.Communicator.local(handles, timeout)]

    @classmethod
    def world(
        cls, device: DeviceLike | None = None, *, timeout: float | None = 600
    ) -> Communicator:
        """The ranks that mpirun, srun or torchrun started, each of which must call it.

        Without a launcher it is a single rank. Under torchrun the device needs its vendor's
        collectives library. Other launchers without MPI are an error: see `make_id`.
        """
        from . import _torchrun

        own = Device._wrap(device_handle(device))
        try:
            return cls._wrap(_core.Communicator.world(own._handle, timeout))
        except (UnsupportedError, NotFoundError):  # MPI does not reach the ranks
            if (launch := _torchrun.Launch.find()) is None:
                raise
        if own.support("collectives") != "native":
            raise UnsupportedError(
                f"world: RANK={launch.rank} WORLD_SIZE={launch.size} are torchrun's variables, and "
                f"under it only a vendor's collectives library joins ranks, which {own} lacks; "
                "start the ranks with mpirun or srun"
            )
        id = _torchrun.share_id(launch, lambda: cls.make_id(own), timeout)
        return cls.join(own, id, rank=launch.rank, size=launch.size, timeout=timeout)

    @staticmethod
    def make_id(device: DeviceLike) -> bytes:
        """For other launchers: one rank makes the id, and hands it to all for `join`."""
        return _core.Communicator.make_id(device_handle(device))

    @classmethod
    def join(
        cls, device: DeviceLike, id: bytes, *, rank: int, size: int, timeout: float | None = 600
    ) -> Communicator:
        """May block until every rank has joined."""
        return cls._wrap(_core.Communicator.join(device_handle(device), id, rank, size, timeout))

    @classmethod
    def from_native(cls, device: DeviceLike, native: int) -> Communicator:
        """Borrows a vendor's communicator, such as an ncclComm_t, which must outlive its work."""
        return cls._wrap(_core.Communicator.adopt(device_handle(device), native))

    @property
    def device(self) -> Device:
        """The device of this rank's streams and memory."""
        return Device._wrap(self._handle.device())

    @property
    def rank(self) -> int:
        """From 0."""
        return self._handle.rank()

    @property
    def size(self) -> int:
        """How many ranks there are."""
        return self._handle.size()

    @property
    def engine(self) -> str:
        """What carries the data: "local", "mpi", or the vendor's library, such as "nccl"."""
        return self._handle.engine()

    @property
    def native(self) -> int:
        """The vendor's communicator, or 0 where none carries the data."""
        return self._handle.native()

    def all_reduce(
        self,
        stream: Stream,
        destination: Buffer,
        source: Buffer | None = None,
        *,
        op: Reduction = "sum",
    ) -> None:
        """Reduces elements of the buffers' dtype. In place without a `source`."""
        source = destination if source is None else source
        self._handle.all_reduce(unwrap(stream, Stream), *_reduction(destination, source, op))

    def reduce_scatter(
        self, stream: Stream, destination: Buffer, source: Buffer, *, op: Reduction = "sum"
    ) -> None:
        """`source` is `size` parts, and rank r gets the reduction of part r."""
        self._handle.reduce_scatter(unwrap(stream, Stream), *_reduction(destination, source, op))

    def all_gather(self, stream: Stream, destination: Buffer, source: Buffer) -> None:
        """`destination` is `size` parts, and part r gets the `source` of rank r."""
        check_same("all_gather", destination.dtype, source.dtype)
        self._handle.all_gather(unwrap(stream, Stream), destination, source)

    def broadcast(self, stream: Stream, data: Buffer, *, root: int = 0) -> None:
        """Every rank's `data` becomes that of `root`."""
        self._handle.broadcast(unwrap(stream, Stream), data, root)

    def send(self, stream: Stream, source: Buffer, peer: int) -> None:
        """May hold up the stream until `peer` receives the same number of bytes."""
        self._handle.send(unwrap(stream, Stream), source, peer)

    def receive(self, stream: Stream, destination: Buffer, peer: int) -> None:
        """Takes what `peer` sends."""
        self._handle.receive(unwrap(stream, Stream), destination, peer)

    def exchange(
        self,
        stream: Stream,
        destination: Buffer,
        source: Buffer,
        *,
        receive_from: int,
        send_to: int,
    ) -> None:
        """A send and a receive at once, so that a ring of them cannot deadlock."""
        if receive_from == send_to == self.rank:  # otherwise each buffer answers to its peer's
            check_same("exchange", destination.dtype, source.dtype)
        self._handle.exchange(unwrap(stream, Stream), destination, receive_from, source, send_to)

    def abort(self) -> None:
        """Fails this rank's unfinished and later operations, and releases its waiting peers."""
        self._handle.abort()

    def __repr__(self) -> str:
        return f"<Communicator rank {self.rank} of {self.size} on {self.device}, {self.engine}>"


def _reduction(destination: Buffer, source: Buffer, op: str) -> tuple[Buffer, Buffer, int, int]:
    if destination.dtype != source.dtype:
        raise InvalidArgumentError(f"cannot reduce {source.dtype} into {destination.dtype}")
    number = choose(op, ("sum", "product", "min", "max"), "reduction")
    return destination, source, source._dtype.number, number
