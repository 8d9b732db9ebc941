"""An export follows the work that named the buffer, and fails only if that did."""

import threading

import numpy as np
import pytest

import oarlock

EXPORTS = {
    "asarray": np.asarray,
    "memoryview": lambda buffer: np.asarray(memoryview(buffer)),
    "dlpack": np.from_dlpack,
    "dlpack copy": lambda buffer: np.from_dlpack(buffer, copy=True),
    "numpy": oarlock.Buffer.numpy,
    "tobytes": lambda buffer: np.frombuffer(buffer.tobytes(), buffer.dtype),
    "adopt": lambda buffer: oarlock.Stream("cpu").adopt(buffer).numpy(),
}
each_export = pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)


def zeros(stream):
    return stream.adopt(np.zeros(4, np.int32))


def fail():
    raise KeyError("mine")


@each_export
@pytest.mark.parametrize("writer", ["own", "other", "dropped"])
def test_an_export_waits_for_the_last_writer(export, writer, cpu, gate, interrupted):
    buffer = zeros(cpu if writer == "own" else oarlock.Stream("cpu"))
    stream = oarlock.Stream("cpu") if writer == "dropped" else cpu
    stream.wait(cpu)
    stream.fill(buffer[2:], 7)
    del stream
    with interrupted():
        export(buffer)
    gate.set()
    assert export(buffer).tolist() == [0, 0, 7, 7]


@pytest.mark.parametrize("seed", range(4))
def test_a_copy_to_the_host_follows_every_stream(seed):
    device = oarlock.sim.add_device(seed=seed)
    for export in (oarlock.Buffer.numpy, lambda buffer: np.from_dlpack(buffer, device="cpu")):
        with oarlock.check_races():
            buffer = oarlock.Stream(device).empty(3, "int32")
            for index in range(3):
                oarlock.Stream(device).fill(buffer[index], index + 1)
            assert export(buffer).tolist() == [1, 2, 3]


def test_an_export_waits_for_readers_too(cpu, gate, interrupted):
    source, copy = zeros(oarlock.Stream("cpu")), zeros(cpu)
    cpu.copy(copy, source)
    with interrupted():
        np.asarray(source)


def test_the_buffer_protocol_waits_for_no_other_work():
    stream, opened = oarlock.Stream("cpu"), threading.Event()
    buffer = zeros(stream)
    stream.fill(buffer, 1)
    stream.call(lambda: opened.wait(60))
    assert np.asarray(buffer).tolist() == [1] * 4 and not stream.done()
    opened.set()


@each_export
def test_the_checker_counts_an_export_as_a_wait_for_just_that_work(export):
    owner, writer, reader = (oarlock.Stream("cpu") for _ in range(3))
    with oarlock.check_races():
        before, buffer, after = zeros(owner), zeros(owner), zeros(owner)
        for each in (before, buffer, after):
            writer.fill(each, 1)
        assert export(buffer).tolist() == [1] * 4
        reader.zero(buffer)
        reader.zero(before)
        with pytest.raises(oarlock.RaceError):
            reader.zero(after)


@each_export
def test_an_export_raises_the_failure_that_kept_a_write_from_running(export, cpu):
    buffer = zeros(oarlock.Stream("cpu"))
    cpu.call(fail)
    cpu.fill(buffer, 1)
    with pytest.raises(oarlock.TaskFailedError) as caught:
        export(buffer)
    assert isinstance(caught.value.__cause__, KeyError)
    cpu.clear_error()
    cpu.synchronize()
    assert export(buffer).tolist() == [0] * 4


def test_a_dropped_streams_failure_is_raised_once(cpu):
    buffer = zeros(cpu)
    oarlock.Stream("cpu").call(fail, writes=[buffer])
    with pytest.raises(oarlock.TaskFailedError):
        np.asarray(buffer)
    assert np.asarray(buffer).tolist() == [0] * 4


@each_export
def test_a_failure_on_the_default_stream_breaks_only_what_it_wrote(export):
    written, read = (oarlock.from_dlpack(np.ones(2)) for _ in range(2))
    written.stream.call(fail, reads=[read], writes=[written])
    try:
        with pytest.raises(oarlock.TaskFailedError):
            export(written)
        for unrelated in (read, oarlock.from_dlpack(np.ones(2))):
            assert export(unrelated).tolist() == [1, 1]
    finally:
        written.stream.clear_error()
        written.stream.synchronize()


def test_callbacks_that_read_one_buffer_do_not_wait_for_each_other(cpu):
    buffer, both, sums = zeros(cpu), threading.Barrier(2), []

    def read():
        both.wait(60)
        sums.append(np.asarray(buffer).sum())
        both.wait(60)

    with oarlock.Stream("cpu") as other, cpu:
        other.call(read, reads=[buffer])
        cpu.call(read, reads=[buffer])
    assert sums == [0, 0]


def test_a_callback_waits_for_its_own_work_and_not_for_what_follows_it(cpu, gate):
    shared, later, seen = zeros(cpu), oarlock.Stream("cpu"), []

    def look():
        inner = oarlock.Stream(oarlock.sim.add_device(seed=1))
        inner.fill(mine := zeros(inner), 5)
        seen.extend([np.asarray(mine)[0], np.asarray(shared)[0]])

    cpu.call(look)
    later.wait(cpu)
    later.fill(shared, 9)
    gate.set()
    later.synchronize()
    assert seen == [5, 0]


def test_a_tasks_parallel_loop_may_export_its_buffer():
    stream = oarlock.Stream("cpu", threads=oarlock.cpu.ThreadPool(threads=2))
    buffer = zeros(stream)

    def body(begin, end):
        np.asarray(buffer)[begin:end] = 3

    stream.submit(lambda task: task.threads.parallel_for(4, body), writes=[buffer])
    assert buffer.numpy().tolist() == [3] * 4


def test_a_recorded_use_holds_back_reuse_and_exports(cpu, gate):
    pool, owner = oarlock.Pool("cpu"), oarlock.Stream("cpu")
    with pool.allocate(owner, 256) as buffer:
        address = buffer.address
        cpu.record_use(buffer)
        with pytest.raises(TimeoutError):
            buffer.synchronize(timeout=0)
    assert pool.allocate(owner, 256).address != address
