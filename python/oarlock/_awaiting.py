"""Waiting for an event in asyncio, without holding up the loop."""

from __future__ import annotations

import asyncio
import contextlib
from typing import TYPE_CHECKING

from ._errors import TimeoutError

if TYPE_CHECKING:
    from ._stream import Event


def _push(event: Event, seconds: float) -> None:
    """Raises what `synchronize` would, unless that is only that the time ran out."""
    try:
        event.synchronize(seconds)
    except TimeoutError as error:
        if not str(error).endswith("wait again"):
            raise


async def wait_for(event: Event, simulated: bool) -> None:
    loop = asyncio.get_running_loop()
    called_back = loop.create_future()

    def wake(error: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has been closed
            loop.call_soon_threadsafe(called_back.set_result, None)

    event.then(wake)
    # A seeded device works only while it is waited for, and stranded work never calls back.
    pause, push = (0.001, 0.0002) if simulated else (0.5, 0.0)
    while not (await asyncio.wait([called_back], timeout=pause))[0]:
        if not event.done():
            _push(event, push)
    event.synchronize()  # at once: it raises the failure, and tells the race checker
