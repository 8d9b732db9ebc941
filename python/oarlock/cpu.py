"""The host's processors, and threads placed on them."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from . import _core
from ._callbacks import runnable
from ._errors import InterruptedError, InvalidArgumentError
from ._support import Handle, Size, interruptibly, parse_bytes

__all__ = ["Caches", "Cpu", "Kind", "Placement", "PowerMode", "ThreadPool", "Topology"]

PowerMode = Literal["no_bind", "high", "low", "full", "rotate_high", "rotate_low"]
_CACHES = ("last_level_cache", "l2_cache")


class Caches(NamedTuple):
    """Bytes in one instance of each cache; 0 where the level is absent or unknown."""

    l1d: int
    l2: int
    l3: int
    l1i: int


class Cpu(NamedTuple):
    """One logical processor. `id` and `numa_node` are the operating system's numbers."""

    id: int
    core: int | None
    cluster: int | None
    package: int | None
    numa_node: int | None
    online: bool
    allowed: bool
    l2_domain: int | None
    l3_domain: int | None
    max_khz: int | None
    capacity: int | None


class Kind(NamedTuple):
    """Processors of one design and top speed."""

    cpus: list[int]
    uarch: str
    min_khz: int | None
    max_khz: int | None
    features: list[str]
    caches: Caches


class Placement(NamedTuple):
    """`cpus` has one for each thread, or none; `note` says why it differs from the request."""

    mode: PowerMode
    threads: int
    cpus: list[int]
    note: str
    caches: Caches


def _with_caches(fields: tuple[Any, ...]) -> list[Any]:
    return [*fields[:-1], Caches(*fields[-1])]


class Topology:
    """This machine, or the one recorded in a folder that holds its proc/ and sys/."""

    name: str
    architecture: str
    cpus: list[Cpu]
    """By ascending id, offline ones included."""
    kinds: list[Kind]
    """Fastest first."""
    features: list[str]
    """Those of every core."""
    quirks: list[str]
    """Known faults of this chip that a kernel should avoid."""
    quota: float | None
    """The cgroup's limit, in processors."""
    memory_bytes: int
    core_count: int
    package_count: int
    numa_node_count: int

    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        native = _core.Topology
        self._describe(native.host() if root is None else native.read(os.fsencode(root)))

    def _describe(self, handle: _core.Topology) -> None:
        self._handle = handle
        name, self.architecture, cpus, kinds, *rest = handle.fields()
        self.name = name.decode(errors="replace")
        self.cpus = [Cpu(*fields) for fields in cpus]
        self.kinds = [Kind(*_with_caches(fields)) for fields in kinds]
        self.features, self.quirks, self.quota, self.memory_bytes, *counts = rest
        self.core_count, self.package_count, self.numa_node_count = counts

    def has(self, feature: str) -> bool:
        """Whether every core has `feature`, in any letter case."""
        return feature.lower() in self.features

    def with_kind(
        self, index: int, *, uarch: str | None = None, caches: Caches | None = None
    ) -> Topology:
        """A copy in which one kind has another name or other caches than were detected."""
        if not 0 <= index < len(self.kinds):
            raise InvalidArgumentError(f"there is no kind at index {index} among {len(self.kinds)}")
        kind, changed = self.kinds[index], object.__new__(Topology)
        name = kind.uarch if uarch is None else uarch
        changed._describe(self._handle.with_kind(index, name, *(caches or kind.caches)))
        return changed

    def place(self, mode: PowerMode, threads: int = 0, *, turn: int = 0) -> Placement:
        """Chooses processors. 0 threads takes what the mode and the quota allow."""
        return Placement(*_with_caches(self._handle.place(mode, threads, turn)))

    def __repr__(self) -> str:
        kinds = " + ".join(f"{len(kind.cpus)} {kind.uarch or 'CPUs'}" for kind in self.kinds)
        return f"<Topology {self.name!r}: {kinds}>"


class ThreadPool(Handle[_core.ThreadPool]):
    """Threads for a stream's copies and gemm. An idle one polls for `spin` seconds, then sleeps.

    Each keeps `scratch` for native kernels: "last_level_cache", "l2_cache" or a size.
    """

    __slots__ = ()

    def __init__(
        self,
        mode: PowerMode = "no_bind",
        threads: int = 0,
        *,
        spin: float | None = None,
        scratch: Size = "last_level_cache",
        topology: Topology | None = None,
    ) -> None:
        if spin is not None and not 0 <= spin < 1e9:
            raise InvalidArgumentError(f"spin is seconds from 0 up, or None, not {spin}")
        microseconds = None if spin is None else round(spin * 1e6)
        machine = None if topology is None else topology._handle
        size = (_CACHES.index(scratch), 0) if scratch in _CACHES else (2, parse_bytes(scratch))
        self._handle = _core.ThreadPool.make(mode, threads, microseconds, machine, *size)

    @property
    def placement(self) -> Placement:
        """Where the threads are. If the system refused to bind them, the note says so."""
        return Placement(*_with_caches(self._handle.placement()))

    @property
    def worker_index(self) -> int:
        """In a body: a number below `placement.threads` that no concurrent range has. Else 0."""
        return self._handle.worker_index()

    @property
    def current_kind(self) -> Kind:
        """The kind of the core that the calling thread is on."""
        return Kind(*_with_caches(self._handle.current_kind()))

    def set_mode(self, mode: PowerMode, threads: int = 0) -> Placement:
        """Takes effect from the next loop. Each call is the next turn of a rotating mode."""
        return Placement(*_with_caches(self._handle.set_mode(mode, threads)))

    def parallel_for(
        self, count: int, body: Callable[[int, int], object], *, grain: int = 1
    ) -> None:
        """Calls `body(begin, end)` on disjoint ranges that cover `range(count)`.

        Ranges overlap in time only while `body` releases the interpreter lock, as NumPy does. The
        first exception is raised as a `TaskFailedError`. After Ctrl-C, ranges that have started
        end in the background, and the rest are skipped.
        """
        runnable(body)
        awaited = True

        def run(begin: int, end: int) -> object:
            if not awaited:
                raise InterruptedError("the loop was given up")
            return body(begin, end)

        try:
            interruptibly(lambda: self._handle.parallel_for(count, run, grain))
        finally:
            awaited = False

    def __repr__(self) -> str:
        placement = self.placement
        return f"ThreadPool({placement.mode!r}, {placement.threads})"
