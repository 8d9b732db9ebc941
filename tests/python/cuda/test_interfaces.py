import ctypes
from types import SimpleNamespace

import numpy as np
import pytest

import oarlock


def filled(byte):
    stream = oarlock.Stream("cuda:0")
    buffer = stream.empty((2, 2), "uint8")
    stream.fill(buffer, byte)
    return buffer


@pytest.mark.parametrize("number", [None, 1, 2, "own"])
def test_dlpack_makes_the_consumers_stream_wait(other, number):
    buffer, consumer = filled(41), other.stream() if number == "own" else 0
    assert buffer.__dlpack_device__() == (2, 0)
    buffer.__dlpack__(stream=consumer or number)
    assert other.read(consumer, buffer.address) == 41


def test_dlpack_orders_nothing_when_told_not_to(other):
    buffer = filled(1)
    buffer.stream.synchronize()
    buffer.stream.fill(buffer, 2)
    buffer.__dlpack__(stream=-1)
    assert other.read(other.stream(), buffer.address) == 1


def test_exported_memory_is_reused_only_after_the_default_streams_work(other):
    buffer = filled(1)
    capsule = buffer.__dlpack__()
    other.write(0, buffer.address, 9)
    del capsule
    assert buffer.tobytes()[0] == 9


@pytest.mark.parametrize(
    "protocol", [("__dlpack__", "__dlpack_device__"), ("__cuda_array_interface__",)]
)
def test_an_imported_array_follows_its_producers_stream(protocol):
    source = filled(42)
    foreign = SimpleNamespace(**{name: getattr(source, name) for name in protocol})
    buffer = oarlock.Stream("cuda:0").adopt(foreign)
    assert (buffer.address, buffer.shape) == (source.address, (2, 2))
    assert list(buffer.tobytes()) == [42] * 4


def test_a_producer_is_asked_with_its_gpu_current(other):
    def current():
        device = ctypes.c_int(-1)
        assert other.driver.cuCtxGetDevice(ctypes.byref(device)) == 0
        return device.value

    def export(**options):
        assert current() == 1
        return source.__dlpack__(**options)

    source = oarlock.Stream("cuda:1").empty(1)
    foreign = SimpleNamespace(__dlpack__=export, __dlpack_device__=source.__dlpack_device__)
    assert oarlock.from_dlpack(foreign).address == source.address
    assert current() == 0


def test_an_array_of_another_device_is_refused():
    source = filled(0)
    foreign = SimpleNamespace(__dlpack__=source.__dlpack__, __dlpack_device__=lambda: (2, 0))
    with pytest.raises(oarlock.InvalidArgumentError, match="cuda:0"):
        oarlock.Stream("cuda:1").adopt(foreign)


def test_streams_cross_through_the_cuda_stream_protocol(other):
    handle = other.stream()
    stream = oarlock.Stream.from_native(
        "cuda:0", SimpleNamespace(__cuda_stream__=lambda: (0, handle))
    )
    assert stream.__cuda_stream__() == (0, handle)


def test_a_kernel_takes_buffers_and_scalars():
    stream = oarlock.Stream("cuda:0")
    kernel = oarlock.Program.load("cuda:0", b".version 7.0\n.entry saxpy(){}").kernel("saxpy")
    info = stream.device.info
    assert (kernel.max_group_size, info.warp_size) == (1024, 32)
    assert (info.shared_bytes_per_group, info.pci_address) == (227 << 10, "0000:10:00.0")
    x, y, shape = stream.empty(3), stream.empty(3), {"groups": 1, "group_size": 3}
    stream.fill(x, 2)
    stream.fill(y, 1)
    memory = oarlock.reads(x), oarlock.writes(y)
    stream.launch(kernel, np.int32(3), ctypes.c_float(4), *memory, **shape)
    assert np.frombuffer(y.tobytes(), np.float32).tolist() == [9, 9, 9]
    for unclear in (3, x):
        with pytest.raises(TypeError):
            stream.launch(kernel, unclear, **shape)


def test_ctrl_c_ends_a_call_on_an_adopted_stream_and_keeps_its_order(other, cpu, gate, interrupted):
    adopted = oarlock.Stream.from_native("cuda:0", native := other.stream())
    buffer = adopted.allocate(1)
    for call in (
        lambda: adopted.wait(cpu),
        lambda: adopted.fill(buffer, 7),
        adopted.record,
        lambda: adopted.native,
        lambda: adopted.allocate(1),  # or the owner could use memory ahead of that fill
    ):
        with interrupted():
            call()
    gate.set()
    assert adopted.native == native and other.read(native, buffer.address) == 7


def test_ctrl_c_ends_the_wait_for_the_vendors_other_ranks(interrupted):
    token = oarlock.Communicator.make_id("cuda:0")
    with interrupted():
        oarlock.Communicator.join("cuda:0", token, rank=0, size=2)
    assert len(oarlock.Communicator.local(["cuda:0", "cuda:1"])) == 2
