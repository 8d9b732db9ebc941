import threading

import numpy as np
import pytest

import oarlock


def test_a_reservation_exports_what_is_committed(stream):
    page = stream.device.memory().page_bytes
    pool = oarlock.Pool(stream.device, limit=2 * page, guaranteed=page)
    cache = pool.reserve(stream, "8GiB", label="cache")
    part = cache.slice(page, 16).view("float32")
    for export in (part.numpy, part.tobytes, lambda: np.from_dlpack(part, device="cpu")):
        with pytest.raises(oarlock.InvalidArgumentError, match="not committed"):
            export()
    stream.commit(part)
    stream.fill(part, 3)
    assert part.numpy().tolist() == [3] * 4
    assert not stream.try_commit(cache)
    assert pool.usage() == [oarlock.LabelUsage("cache", page, 1)]
    assert pool.guaranteed == cache.committed_bytes == page
    assert pool in stream.device.pools()
    stream.decommit(cache)
    assert cache.committed_bytes == 0


def test_a_request_that_may_not_wait_fails_at_once(stream):
    pool, reader = oarlock.Pool(stream.device, limit="8MiB"), oarlock.Stream(stream.device)
    gate = threading.Event()
    reader.call(gate.wait, reads=[pool.allocate(stream, "6MiB")])
    try:
        assert pool.try_allocate(stream, "6MiB", wait=False) is None
        with pytest.raises(oarlock.OutOfMemoryError, match="`wait`"):
            pool.allocate(stream, "6MiB", wait=False)
    finally:
        gate.set()
    assert pool.try_allocate(stream, "6MiB").nbytes == 6 << 20


def test_an_array_that_may_not_wait_fails_at_once():
    device, gate = oarlock.sim.add_device(memory="64MiB"), threading.Event()
    stream, reader = oarlock.Stream(device), oarlock.Stream(device)
    reader.call(gate.wait, reads=[stream.allocate("40MiB")])
    try:
        with pytest.raises(oarlock.OutOfMemoryError, match="`wait`"):
            stream.empty(40 << 20, "uint8", wait=False)
    finally:
        gate.set()


def test_raw_memory_can_be_declared(stream):
    pool = oarlock.Pool(stream.device)
    address = pool.allocate_raw(stream, 64)
    found = pool.find_raw(address + 8, 4).on(stream)
    stream.fill(found, b"a")
    assert (found.address, found.tobytes()) == (address + 8, b"aaaa")
    assert pool.find_raw(address + 8, 57) is None
    pool.free_raw(address)
