"""Simulated accelerators, for testing without hardware."""

from __future__ import annotations

from collections.abc import Iterable

from . import _core
from ._device import FEATURES, Device, DeviceLike, device_handle
from ._errors import Error, number_of
from ._support import Size, choose, parse_bytes

__all__ = ["add_device", "inject_fault"]


def add_device(
    *, memory: Size = "4 GiB", seed: int | None = None, without: Iterable[str] = ()
) -> Device:
    """A new device that lacks the features in `without`.

    With a seed, work runs late, in a hostile order that repeats, and only inside oarlock calls.
    """
    if isinstance(without, str):
        raise TypeError(f"without must be a list, not {without!r}")
    lacking = [choose(feature, FEATURES, "feature") for feature in without]
    return Device._wrap(_core.add_device(parse_bytes(memory), seed, lacking))


def inject_fault(device: DeviceLike, error: type[Error], *, after: int = 0) -> None:
    """Lets `after` driver calls succeed, then fails the next with a subclass of `Error`."""
    _core.inject_fault(device_handle(device), number_of(error), after)
