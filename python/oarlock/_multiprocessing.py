"""How tickets, buffers and events pass through `multiprocessing`. Plain pickling refuses them."""

from __future__ import annotations

import contextlib
import os
from multiprocessing import context, reduction
from typing import Any

from ._buffer import Buffer
from ._context import current_context
from ._stream import Event
from ._ticket import Ticket, handle_of

Reduced = tuple[Any, tuple[Any, ...]]


def _reduce_ticket(ticket: Ticket) -> Reduced:
    starting: Any = context.get_spawning_popen()
    if starting is not None:  # it notes only the numbers, and passes them on after the pickling
        vars(starting).setdefault("_oarlock_tickets", []).append(handle_of(ticket))
    return _rebuild_ticket, (ticket.bytes, [reduction.DupFd(each) for each in ticket.descriptors])


def _rebuild_ticket(data: bytes, passed: list[Any]) -> Ticket:
    with contextlib.ExitStack() as cleanup:
        descriptors = []
        for each in passed:
            descriptors.append(each.detach())
            cleanup.callback(os.close, descriptors[-1])
        return Ticket(data, descriptors)


def _reduce_buffer(buffer: Buffer) -> Reduced:
    return _rebuild_buffer, (buffer.share(), buffer.dtype, buffer.shape)


def _rebuild_buffer(ticket: Ticket, dtype: str, shape: tuple[int, ...]) -> Buffer:
    return Buffer.open(current_context(ticket.device).compute[0], ticket).view(dtype, shape)


def _reduce_event(event: Event) -> Reduced:
    return _rebuild_event, (event.share(),)


def _rebuild_event(ticket: Ticket) -> Event:
    return Event.open(ticket)


def register() -> None:
    reduction.register(Ticket, _reduce_ticket)
    reduction.register(Buffer, _reduce_buffer)
    reduction.register(Event, _reduce_event)
