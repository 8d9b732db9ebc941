"""CuPy on oarlock's allocator. Experimental: it has not yet run on a GPU."""

from __future__ import annotations

import importlib
import itertools
from typing import Any

from ._device import Device
from ._pool import Pool
from ._stream import Stream

__all__ = ["record_stream", "use_allocator"]

_MOST_STREAMS = 64

# An adopted stream keeps CuPy's alive, so a handle here cannot come to name another.
_streams: dict[tuple[int, int], Stream] = {}
_pools: dict[int, Pool] = {}
_devices: set[Device] = set()


class _Owner:
    """Gives a stream of any CuPy release the protocol that `Stream.from_native` reads."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.stream.ptr


def _adopted(device: int, stream: Any) -> Stream:
    adopted = _streams.get((device, stream.ptr))
    if adopted is None:
        if len(_streams) >= _MOST_STREAMS:
            _streams.clear()
        adopted = Stream.from_native(Device("cuda", device), _Owner(stream), name="CuPy")
        _streams[device, stream.ptr] = adopted
        if adopted.device not in _devices:
            _devices.add(adopted.device)
            for owner, user in itertools.permutations(_devices, 2):
                _open_memory(owner, user)
    return adopted


def _open_memory(owner: Device, user: Device) -> None:
    """CuPy's own peer access does not cover virtual memory. Declaring any of it opens all."""
    if user.can_access(owner):
        Stream(user).submit(lambda task: None, reads=[Stream(owner).allocate(0)])


def use_allocator() -> None:
    """Makes CuPy take device memory from each device's default pool, from now on.

    Memory is ordered on the stream that is current when it is allocated. See `record_stream`.
    """
    cuda = importlib.import_module("cupy").cuda
    Device("cuda")  # says why, if there is none
    pools = _pools  # arrays are freed at exit too, when the module's names may be gone

    def allocate(size: int, device: int) -> int:
        stream = _adopted(device, cuda.get_current_stream())
        pool = stream.device.pool()
        address = pool.allocate_raw(stream, size)
        pools[address] = pool
        return address

    def free(address: int, device: int) -> None:
        if (pool := pools.pop(address, None)) is not None:
            pool._handle.free_raw(address)

    cuda.set_allocator(cuda.PythonFunctionAllocator(allocate, free).malloc)


def record_stream(array: Any, stream: Any) -> None:
    """Says that a CuPy stream other than the array's own uses it, so that reuse waits for it."""
    address = array.data.mem.ptr
    if (pool := _pools.get(address)) is not None:
        pool.record_stream(address, _adopted(pool.device.index, stream))
