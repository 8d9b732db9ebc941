"""The right to open a buffer or an event in another process."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Protocol

from . import _core
from ._device import Device
from ._errors import InvalidArgumentError
from ._support import BytesLike


class HasFileno(Protocol):
    def fileno(self) -> int: ...


def _number_of(socket: int | HasFileno) -> int:
    if hasattr(socket, "fileno"):
        return socket.fileno()
    if not hasattr(socket, "__index__"):
        raise TypeError(f"expected a socket or its descriptor, not {socket!r}")
    return operator.index(socket)


class Ticket:
    """The right to open one buffer or event, from their `share`.

    It holds descriptors, so only a process that is given them has that right. It passes through
    `multiprocessing`, or through `send`. For other ways, pass on `bytes` and `descriptors` and give
    them to the constructor, which duplicates the descriptors.
    """

    __slots__ = ("__weakref__", "_handle")
    _handle: _core.Ticket | None

    def __init__(self, data: BytesLike, descriptors: Sequence[int]) -> None:
        self._handle = _core.Ticket.make(data, list(descriptors))

    @classmethod
    def _wrap(cls, handle: _core.Ticket) -> Ticket:
        ticket = object.__new__(cls)
        ticket._handle = handle
        return ticket

    @classmethod
    def receive(cls, socket: int | HasFileno, timeout: float | None = None) -> Ticket:
        """Reads one ticket from a connected Unix socket, waiting at most `timeout` seconds."""
        return cls._wrap(_core.Ticket.receive(_number_of(socket), timeout))

    def send(self, socket: int | HasFileno, timeout: float | None = None) -> None:
        """Writes it to a connected Unix socket, any number of times."""
        handle_of(self).send(_number_of(socket), timeout)

    @property
    def bytes(self) -> BytesLike:
        """At most 1,024 of them."""
        return handle_of(self).data()

    @property
    def descriptors(self) -> list[int]:
        """They belong to the ticket, and close with it."""
        return handle_of(self).descriptors()

    @property
    def device(self) -> Device:
        """For a buffer's ticket: the device that has the memory, as this process numbers it."""
        return Device._wrap(handle_of(self).device())

    def close(self) -> None:
        """Closes its descriptors now, as the end of a `with` block does."""
        self._handle = None

    def __enter__(self) -> Ticket:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if self._handle is None:
            return "<Ticket, closed>"
        return f"<Ticket with descriptors {self.descriptors}>"


def handle_of(ticket: Ticket) -> _core.Ticket:
    if not isinstance(ticket, Ticket):
        raise TypeError(f"expected a Ticket, not {ticket!r}")
    if ticket._handle is None:
        raise InvalidArgumentError("the ticket is closed")
    return ticket._handle
