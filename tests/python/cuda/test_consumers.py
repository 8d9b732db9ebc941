"""Other libraries' streams and arrays, and torchrun's ranks."""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import oarlock
from oarlock import _torchrun

MIB = 1 << 20


def written_elsewhere(byte):
    buffer = oarlock.Stream("cuda:0").allocate(4)
    oarlock.Stream("cuda:0").fill(buffer, byte)
    return buffer


def test_dlpack_follows_another_streams_write(other):
    buffer, consumer = written_elsewhere(51), other.stream()
    buffer.__dlpack__(stream=consumer)
    assert other.read(consumer, buffer.address) == 51


def test_the_cuda_array_interface_names_a_stream_that_follows_every_write(other):
    buffer = written_elsewhere(52)
    interface = buffer.__cuda_array_interface__
    assert other.read(interface["stream"], interface["data"][0]) == 52


def test_the_cuda_array_interface_keeps_the_memory_past_close(pool):
    with oarlock.Stream("cuda:0").allocate(512) as buffer:
        assert buffer.__cuda_array_interface__["shape"] == (512,)
    assert pool.stats().in_use_bytes == 512 and not hasattr(buffer, "__cuda_array_interface__")
    del buffer
    assert pool.stats().in_use_bytes == 0
    assert not hasattr(oarlock.Stream("cuda:0").empty(1, "float8_e5m2"), "__cuda_array_interface__")


@pytest.mark.parametrize("closed_first", [False, True])
def test_reuse_follows_the_consumers_stream(other, small_pool, reuse_waits, closed_first):
    stream, side, kept = oarlock.Stream.from_native("cuda:0", 0), other.stream(), []
    buffer = stream.allocate(2 * MIB)
    capsule, address = buffer.__dlpack__(stream=side), buffer.address
    if closed_first:
        buffer.close()
    other.write(side, address, 1)
    del capsule, buffer
    reuse_waits(side, address, lambda: kept.append(stream.allocate(2 * MIB)) or kept[-1].address)


def test_a_consumer_may_destroy_its_stream_once_it_has_dropped_its_array(other):
    for byte in range(200):
        buffer, side = written_elsewhere(99), other.stream()
        capsule = buffer.__dlpack__(stream=side)
        other.write(side, buffer.address, byte)
        del capsule
        assert other.driver.cuStreamDestroy_v2(ctypes.c_void_p(side)) == 0
        assert buffer.tobytes()[0] == byte
        buffer.device.synchronize()


def test_a_failed_write_is_raised_and_spreads_to_no_other_export(other):
    default, broken = oarlock.Stream.from_native("cuda:0", 0), written_elsewhere(0)
    default.call(lambda: 1 / 0, writes=[broken])
    for export in (broken.__dlpack__, lambda: broken.__cuda_array_interface__):
        with pytest.raises(oarlock.TaskFailedError):
            export()
    sound = written_elsewhere(53)
    for _ in range(2):
        sound.__dlpack__()
    assert other.read(0, sound.address) == 53 == sound.numpy()[0]
    default.clear_error()


@pytest.mark.parametrize(
    ("protocol", "device"),
    [
        *((("__dlpack__", "__dlpack_device__"), device) for device in ("cuda:0", "cuda:1", "cpu")),
        (("__cuda_array_interface__",), "cuda:0"),
    ],
)
def test_upload_and_download_take_cuda_arrays(protocol, device):
    stream, source, back = oarlock.Stream(device), written_elsewhere(54), written_elsewhere(0)
    theirs = [SimpleNamespace(**{n: getattr(one, n) for n in protocol}) for one in (source, back)]
    stream.upload(buffer := stream.allocate(4), theirs[0])
    stream.download(theirs[1], buffer)
    assert back.numpy().tolist() == [54] * 4


def test_a_copy_to_the_host_ignores_the_stream_that_its_consumer_names():
    capsule = written_elsewhere(55).__dlpack__(stream=1, dl_device=(1, 0))
    producer = SimpleNamespace(__dlpack__=lambda **_: capsule, __dlpack_device__=lambda: (1, 0))
    assert np.from_dlpack(producer).tolist() == [55] * 4


def test_torchruns_ranks_join_the_vendors_library(monkeypatch, store):
    mine = threading.local()  # the fake library joins threads, not processes
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(_torchrun.Launch, "find", lambda: _torchrun.Launch(mine.rank, 2, store))

    def run(rank):
        mine.rank = rank
        world = oarlock.Communicator.world(f"cuda:{rank}", timeout=60)
        stream = oarlock.Stream(world.device)
        stream.fill(total := stream.empty(1), rank + 1)
        world.all_reduce(stream, total)
        return world.rank, world.size, world.engine, total.numpy()[0]

    with ThreadPoolExecutor(2) as ranks:
        assert list(ranks.map(run, range(2))) == [(0, 2, "nccl", 3), (1, 2, "nccl", 3)]
