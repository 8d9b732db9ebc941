"""Recorded work, ready to replay."""

from __future__ import annotations

from typing import NamedTuple

from . import _core
from ._device import Device
from ._support import Handle


class GraphInfo(NamedTuple):
    """What a graph is made of. `memory_bytes` is for its temporaries, shared or not."""

    operations: int
    vendor_graphs: int
    memory_bytes: int


class Graph(Handle[_core.Graph]):
    """What a `Recording` wrote down, for `Stream.replay`.

    It keeps its kernels, tasks and communicators alive, but not the buffers that it names.
    """

    __slots__ = ()

    def __init__(self) -> None:
        raise TypeError("get a Graph from a Recording")

    @property
    def device(self) -> Device:
        """Where it was recorded, and can be replayed."""
        return Device._wrap(self._handle.device())

    @property
    def info(self) -> GraphInfo:
        """How many operations and vendor's graphs it has, and its memory."""
        return GraphInfo(*self._handle.info())

    def dot(self) -> str:
        """Its operations and their order, for Graphviz."""
        return self._handle.dot()

    def __repr__(self) -> str:
        return f"<Graph of {self.info.operations} operations on {self.device}>"
