"""Streams whose work is written down instead of run."""

from __future__ import annotations

from . import _core
from ._device import DeviceLike, device_handle
from ._errors import InvalidArgumentError
from ._graph import Graph
from ._pool import Pool
from ._stream import Stream
from ._support import unwrap


class Recording:
    """Streams whose work becomes a `Graph`. No live stream changes its behaviour.

    A `with` block finishes it, unless that has been done, and `graph` is then the result. An
    exception discards it.

    Device memory that is allocated on its streams is a temporary of the graph, and has an address
    only inside a task or a launch. `share_memory` puts those in the same memory as another graph's.
    A recorded function keeps its buffers for as long as the graph lives, so by default a temporary
    is free after the last work that declares it.
    """

    __slots__ = ("_graph", "_handle", "_returned")

    def __init__(
        self,
        device: DeviceLike | None = None,
        *,
        name: str = "",
        share_memory: Graph | None = None,
        native: bool = True,
        pool: Pool | None = None,
        free_after_last_use: bool = True,
    ) -> None:
        self._graph: Graph | None = None
        self._returned = False
        self._handle: _core.Recording | None = _core.Recording(
            device_handle(device),
            name,
            None if share_memory is None else unwrap(share_memory, Graph),
            native,
            None if pool is None else unwrap(pool, Pool),
            free_after_last_use,
        )

    def _kept(self) -> _core.Recording:
        if self._handle is None:
            raise InvalidArgumentError(
                "the recording was discarded when its block raised; start another Recording"
            )
        return self._handle

    def stream(self, index: int = 0) -> Stream:
        """Made on first use. `record` and `wait` order these among themselves, and nothing else."""
        return Stream._wrap(self._kept().stream(index))

    def finish(self) -> Graph:
        """Ends the recording, or returns the graph that the end of its `with` block made.

        It takes the graph's memory, and after an `OutOfMemoryError` it can be tried again.
        """
        if self._graph is None or self._returned:
            self._graph = Graph._wrap(self._kept().finish())
        self._returned = True
        return self._graph

    @property
    def graph(self) -> Graph:
        """The result, once it is finished."""
        if self._graph is None:
            self._kept()
            raise InvalidArgumentError("the recording is open; finish it, or leave its with block")
        return self._graph

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if self._graph is not None:
            return
        if kind is None:
            self._graph = Graph._wrap(self._kept().finish())
        else:
            self._handle = None

    def __repr__(self) -> str:
        state = "discarded" if self._handle is None else "finished" if self._graph else "open"
        return f"<Recording, {state}>"
