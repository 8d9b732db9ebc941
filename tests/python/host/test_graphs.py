"""Recordings, graphs and host kernels."""

import ctypes

import numpy as np
import pytest

import oarlock


def scale(launch):
    count = launch.groups[0] * launch.group_size[0]
    factor = np.frombuffer(launch.memory(0, 4), np.float32)[0]
    source = np.frombuffer(launch.memory(1, 4 * count), np.float32)
    np.frombuffer(launch.memory(2, 4 * count, write=True), np.float32)[:] = factor * source


def test_a_block_records_and_each_replay_reads_the_buffers_anew(stream):
    kernel = oarlock.Kernel.host("scale", scale)
    given, result = stream.empty(4), stream.empty(4)
    with oarlock.Recording(stream.device, name="step") as recording:
        inside = recording.stream()
        between = inside.empty(4)
        arguments = ctypes.c_float(3), oarlock.reads(given), oarlock.writes(between)
        inside.launch(kernel, *arguments, groups=2, group_size=2)
        inside.copy(result, between)
    graph = recording.graph
    assert graph == recording.finish()
    assert (graph.device, graph.info.operations) == (stream.device, 2)
    assert "scale" in graph.dot()
    for value in (1, 2):
        stream.fill(given, value)
        stream.replay(graph)
        assert list(result.numpy()) == [3 * value] * 4


def test_temporaries_that_recorded_functions_hold_still_share_memory(cpu):
    with oarlock.Recording("cpu") as recording:
        inside = recording.stream()
        for _ in range(8):
            scratch = inside.allocate("1 MiB")
            inside.submit(lambda task, held=scratch: task.memory(held), writes=[scratch])
    assert recording.graph.info.memory_bytes == 1 << 20
    cpu.replay(recording.graph)
    cpu.synchronize()


def test_a_temporary_cannot_leave_its_graph(stream):
    with oarlock.Recording(stream.device) as recording:
        inside = recording.stream()
        temporary = inside.empty(4, label="scratch")
        inside.zero(temporary)
        for escape in (
            temporary.tobytes,
            temporary.numpy,
            lambda: stream.zero(temporary),
            lambda: stream.adopt(temporary),
            inside.synchronize,
            inside.record().synchronize,
        ):
            with pytest.raises(oarlock.InvalidArgumentError, match="live stream"):
                escape()
        with pytest.raises((oarlock.InvalidArgumentError, BufferError)):
            np.from_dlpack(temporary)
    assert recording.graph.info.operations == 1


def test_an_exception_discards_the_recording():
    with pytest.raises(KeyError), oarlock.Recording("cpu") as recording:
        inside = recording.stream()
        raise KeyError
    with pytest.raises(oarlock.InvalidArgumentError, match="discarded"):
        recording.finish()
    with pytest.raises(oarlock.InvalidArgumentError, match="dropped"):
        inside.allocate(1)


def test_a_failure_names_the_line_of_python_that_recorded_it(cpu):
    with oarlock.Recording("cpu", name="step") as recording:
        recording.stream().call(lambda: 1 / 0, label="divide")
    cpu.replay(recording.graph)
    with pytest.raises(oarlock.TaskFailedError, match=r"divide.*step.*test_graphs\.py") as failure:
        cpu.synchronize()
    assert isinstance(failure.value.__cause__, ZeroDivisionError)


def test_only_cannot_promise_more_than_was_recorded(cpu):
    cache = cpu.allocate(64)
    with oarlock.Recording("cpu") as recording:
        recording.stream().call(lambda: None, reads=[cache])
    cpu.replay(recording.graph, [oarlock.reads(cache.slice(0, 8))])
    with pytest.raises(oarlock.InvalidArgumentError, match="only reads"):
        cpu.replay(recording.graph, [oarlock.writes(cache.slice(0, 8))])
