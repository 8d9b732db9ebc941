"""The program's functions as stream work, and asyncio."""

import asyncio
import functools
import traceback

import numpy as np
import pytest

import oarlock


async def coroutine(*arguments):
    pass


def generator(*arguments):
    yield


class Awaiting:
    async def __call__(self, *arguments):
        yield


@pytest.mark.parametrize(
    "function",
    [coroutine, generator, functools.partial(coroutine), Awaiting(), Awaiting().__call__],
)
def test_a_function_whose_body_would_not_run_is_refused(cpu, function):
    loop = functools.partial(oarlock.cpu.ThreadPool().parallel_for, 1)
    for take in (cpu.call, cpu.submit, cpu.record().then, loop, oarlock.set_log_handler):
        with pytest.raises(TypeError, match="never run"):
            take(function)
    cpu.synchronize()


@pytest.mark.parametrize("method", [oarlock.Stream.call, oarlock.Stream.submit])
@pytest.mark.parametrize("function", [coroutine, generator, Awaiting()])
def test_returning_a_body_that_has_not_run_fails_the_stream(cpu, method, function):
    method(cpu, lambda *task: function())
    with pytest.raises(oarlock.TaskFailedError, match="never run"):
        cpu.synchronize()


def test_a_task_cannot_write_what_it_declared_as_read(stream):
    buffer, seen = stream.allocate(8), []

    def work(task):
        seen.extend(task.memory(part).readonly for part in (buffer, buffer[:4], buffer[5:7]))
        task.memory(buffer[1:3])[0] = 1

    stream.submit(work, reads=[buffer], writes=[buffer[4:]])
    with pytest.raises(oarlock.TaskFailedError, match="read-only"):
        stream.synchronize()
    assert seen == [True, True, False]


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, oarlock.Buffer.numpy])
def test_a_callback_gets_what_it_declared_as_read_read_only(cpu, export):
    buffers, seen = [cpu.allocate(4), cpu.allocate(4)], []
    with cpu:
        cpu.call(
            lambda: seen.extend(export(each).flags.writeable for each in buffers),
            reads=buffers,
            writes=buffers[1:],
        )
    assert seen == [False, True] and export(buffers[0]).flags.writeable


def test_a_callbacks_exception_is_the_cause_wherever_the_failure_goes(stream):
    mine, other, heard = ValueError("mine"), oarlock.Stream("cpu"), []

    def fail():
        raise mine

    stream.call(fail)
    (event := stream.record()).then(heard.append)
    other.wait(event)
    for waitable in (stream, stream, event, other):
        with pytest.raises(oarlock.TaskFailedError) as caught:
            waitable.synchronize()
        assert (caught.value.__cause__, caught.value.vendor_code) == (mine, 0)
    assert heard[0].__cause__ is mine
    assert "in fail\n    raise mine" in "".join(traceback.format_exception(mine))


def test_a_loops_exception_is_the_cause():
    with pytest.raises(oarlock.TaskFailedError) as caught:
        oarlock.cpu.ThreadPool().parallel_for(9, lambda begin, end: {}["mine"])
    assert isinstance(caught.value.__cause__, KeyError)


def test_a_cause_keeps_no_memory_alive(cpu):
    pool = oarlock.Pool("cpu")

    def fail(buffer):
        try:
            buffer.misspelt()
        except AttributeError as error:
            raise RuntimeError from error

    cpu.call(functools.partial(fail, pool.allocate(cpu, 512)))
    with pytest.raises(oarlock.TaskFailedError) as caught:
        cpu.synchronize()
    assert isinstance(caught.value.__cause__.__cause__, AttributeError)
    assert pool.stats().in_use_bytes == 0


def test_the_loop_goes_on_while_a_stream_is_awaited(cpu, gate):
    async def main():
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(cpu.record(), 0.01)
        asyncio.get_running_loop().call_soon(gate.set)
        await asyncio.gather(cpu, oarlock.Event(), oarlock.Context.from_streams([cpu]).join())
        assert gate.is_set()

    asyncio.run(main())


def test_awaiting_counts_as_a_wait_and_raises_the_failure(stream):
    other = oarlock.Stream(stream.device)

    async def main():
        buffer, ran = stream.allocate(4), []
        stream.zero(buffer)
        stream.record().then(ran.append)
        await stream
        assert ran == [None]
        other.zero(buffer)
        await other.record()
        stream.zero(buffer)
        stream.call(lambda: 1 / 0)
        with pytest.raises(oarlock.TaskFailedError):
            await stream

    with oarlock.check_races():
        asyncio.run(main())


def test_awaiting_simulated_work_outlasts_the_waits_that_drive_it(cpu, gate):
    stream = oarlock.Stream(oarlock.sim.add_device(seed=1))
    stream.wait(cpu)

    async def main():
        asyncio.get_running_loop().call_later(0.02, gate.set)
        await stream

    asyncio.run(main())
    assert gate.is_set()
