"""These tests run on the fake CUDA driver, whose queued work runs only when a wait needs it."""

import ctypes

import pytest

import oarlock


class OtherLibrary:
    """Uses the driver directly, on one device."""

    def __init__(self, index):
        self.driver = ctypes.CDLL("libcuda.so.1")
        context = ctypes.c_void_p()
        assert self.driver.cuInit(0) == 0
        assert self.driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), index) == 0
        assert self.driver.cuCtxSetCurrent(context) == 0

    def stream(self):
        handle = ctypes.c_void_p()
        assert self.driver.cuStreamCreate(ctypes.byref(handle), 1) == 0
        return handle.value

    def write(self, stream, address, byte):
        arguments = ctypes.c_uint64(address), byte, ctypes.c_size_t(1), ctypes.c_void_p(stream)
        assert self.driver.cuMemsetD8Async(*arguments) == 0

    def read(self, stream, address):
        byte, queue = ctypes.c_ubyte(), ctypes.c_void_p(stream)
        arguments = ctypes.byref(byte), ctypes.c_uint64(address), ctypes.c_size_t(1), queue
        assert self.driver.cuMemcpyDtoHAsync_v2(*arguments) == 0
        assert self.driver.cuStreamSynchronize(queue) == 0
        return byte.value


@pytest.fixture
def other():
    return OtherLibrary(0)


@pytest.fixture
def pool():
    """A fresh default pool."""
    fresh = oarlock.Pool("cuda:0")
    fresh.device.set_pool(fresh)
    return fresh


@pytest.fixture
def small_pool(pool):
    """Holds two blocks of 2 MiB, so that the second allocation must reuse memory."""
    pool.device.set_pool(oarlock.Pool("cuda:0", limit="4 MiB"))
    yield
    pool.device.set_pool(pool)


@pytest.fixture
def reuse_waits(other):
    """The side stream still has a write to `address` queued, which must not land on a new owner."""

    def check(side, address, allocate):
        reused = [allocate() for _ in range(2)]
        assert address in reused
        other.write(0, address, 2)
        assert other.read(0, address) == 2
        assert other.read(side, address) == 2

    return check
