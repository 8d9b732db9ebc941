"""Devices, and how to find them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal, NamedTuple

from . import _core
from ._support import (
    MEMORY_KINDS,
    Handle,
    MemoryKind,
    Size,
    choose,
    parse_bytes,
    unwrap,
)

if TYPE_CHECKING:
    from ._pool import Pool

FEATURES: tuple[str, ...] = tuple(_core.features)
"""The names that `Device.supports` takes."""

Support = Literal["none", "emulated", "native"]
Version = tuple[int, int, int]


class DeviceInfo(NamedTuple):
    """What the vendor does not report is empty or None."""

    name: str
    vendor: str
    architecture: str
    uuid: str
    memory_bytes: int
    compute_units: int | None
    compute_capability: Version | None
    driver_version: Version | None
    runtime_version: Version | None
    simulated: bool
    warp_size: int | None
    numa_node: int | None
    shared_bytes_per_group: int | None
    pci_address: str


class MemoryInfo(NamedTuple):
    """The first two are under the limit and the reserve; this process's pools hold the reserved."""

    total_bytes: int
    available_bytes: int
    driver_total_bytes: int
    driver_free_bytes: int
    reserved_bytes: int
    max_allocation_bytes: int
    granularity_bytes: int
    page_bytes: int


class BackendStatus(NamedTuple):
    """`library` is the file that was loaded; `problem` says why there are no devices."""

    name: str
    device_count: int
    library: str
    problem: str


class Device(Handle[_core.Device]):
    """Names one device: `Device("cuda:1")` or `Device("cuda", 1)`. That does not open it."""

    __slots__ = ()

    def __init__(self, id: str, index: int | None = None) -> None:
        self._handle = _core.Device.named(id if index is None else f"{id}:{index}")

    @property
    def id(self) -> str:
        """Canonical: "cambricon:0", "cpu:0"."""
        return self._handle.id()

    @property
    def backend(self) -> str:
        """The part of `id` before the colon."""
        return self.id.rpartition(":")[0]

    @property
    def index(self) -> int:
        """The part of `id` after the colon."""
        return int(self.id.rpartition(":")[2])

    @property
    def info(self) -> DeviceInfo:
        """What the device is."""
        return DeviceInfo(*self._handle.info())

    @property
    def native_context(self) -> int:
        """The vendor's context, or 0 where it has none."""
        return self._handle.native_context()

    def support(self, feature: str) -> Support:
        """How the device offers one of `FEATURES`. Emulation costs only speed."""
        return self._handle.supports(choose(feature, FEATURES, "feature"))

    def supports(self, feature: str) -> bool:
        """Whether the device has one of `FEATURES`, natively or emulated."""
        return self.support(feature) != "none"

    def libraries(self) -> list[str]:
        """The names that `library_version` knows, whether or not each is installed."""
        return self._handle.libraries()

    def library_version(self, library: str) -> Version | None:
        """Of a vendor library such as "cublas"; None if it is unknown or absent."""
        return self._handle.library_version(library)

    def can_access(self, peer: DeviceLike) -> bool:
        """Whether work here can use the peer's memory in place. Copies work either way."""
        return self._handle.can_access(device_handle(peer))

    def memory(self) -> MemoryInfo:
        """The device's memory now."""
        return MemoryInfo(*self._handle.memory())

    def set_memory_limit(self, size: Size | None) -> None:
        """Caps all that this process reserves on the device. None lifts the cap."""
        self._handle.set_memory_limit(None if size is None else parse_bytes(size))

    def set_memory_reserve(self, size: Size) -> None:
        """Keeps this much of the device free for vendor libraries and other processes."""
        self._handle.set_memory_reserve(parse_bytes(size))

    def pool(self, kind: MemoryKind = "device") -> Pool:
        """The pool that streams allocate from."""
        from ._pool import Pool

        return Pool._wrap(self._handle.pool(choose(kind, MEMORY_KINDS, "kind of memory")))

    def pools(self) -> list[Pool]:
        """Those of both kinds, oldest first. A default pool is made on first use."""
        from ._pool import Pool

        return [Pool._wrap(handle) for handle in self._handle.pools()]

    def set_pool(self, pool: Pool) -> None:
        """Replaces the default pool of `pool`'s kind. Buffers from the old one stay valid."""
        from ._pool import Pool

        self._handle.set_pool(unwrap(pool, Pool))

    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for every stream of the device, then raises the first failure."""
        self._handle.synchronize(timeout)

    def reset(self) -> None:
        """Gives back all that is held on the device. Raises while the program holds its objects."""
        self._handle.reset()

    @contextmanager
    def use(self) -> Iterator[Device]:
        """In a `with` block, makes this the thread's current device, for its vendor too."""
        guard = _core.DeviceGuard(self._handle)
        try:
            yield self
        finally:
            del guard

    def __reduce__(self) -> tuple[type[Device], tuple[str]]:
        return Device, (self.id,)

    def __str__(self) -> str:
        return self.id

    def __repr__(self) -> str:
        return f"Device({self.id!r})"


DeviceLike = Device | str


def device_handle(device: DeviceLike | None) -> _core.Device:
    if device is None:
        return _core.current_device()
    return _core.Device.named(device) if isinstance(device, str) else unwrap(device, Device)


def backends() -> list[BackendStatus]:
    """Every backend, with or without devices."""
    return [BackendStatus(*fields) for fields in _core.backends()]


def devices(backend: str | None = None) -> list[Device]:
    """All devices, best first, or one backend's. Opens none."""
    return [Device._wrap(handle) for handle in _core.devices(backend)]


def selected_devices() -> list[Device]:
    """Those that OARLOCK_DEVICES names, else those of a launcher's variable, else all."""
    return [Device._wrap(handle) for handle in _core.selected_devices()]


def default_device() -> Device:
    """The first of `selected_devices()`."""
    return Device._wrap(_core.default_device())


def current_device() -> Device:
    """What this thread gets where it names no device: `default_device()` until set."""
    return Device._wrap(_core.current_device())


def set_current_device(device: DeviceLike) -> None:
    """Sets this thread's `current_device()`. To tell the vendor's runtime too, see `Device.use`."""
    _core.set_current_device(device_handle(device))


def load_plugin(library: str | os.PathLike[str]) -> None:
    """Adds the backend of a library built against backend.h."""
    _core.load_plugin(os.fsencode(library))


def shutdown() -> None:
    """Waits for all work and gives every device back. Exiting without it is safe."""
    _core.shutdown()
