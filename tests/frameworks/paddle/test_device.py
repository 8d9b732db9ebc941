"""Devices, memory, streams, events and copies."""

import threading

import numpy as np
import pytest
from support import DTYPES, arrays, paddle, run

import oarlock


def test_the_devices_are_the_selected_ones():
    assert paddle.device.get_available_custom_device() == ["oarlock:0", "oarlock:1"]
    for index, device in enumerate(oarlock.selected_devices()):
        properties = paddle.device.get_device_properties(index)
        assert (properties.name, properties.total_memory) == (
            device.info.name,
            device.info.memory_bytes,
        )


def test_a_result_is_on_its_operands_device():
    x = paddle.arange(4.0).to("oarlock:1")
    x.stop_gradient = False
    y = x[1:] * paddle.full([3], 2.0)
    y.sum().backward()
    assert str(y.place) == str(x.grad.place) == "Place(oarlock:1)"
    assert x.grad.to("oarlock:0").tolist() == [0, 2, 2, 2]


def test_a_cpu_tensors_gradient_stays_on_the_cpu():
    x, y = paddle.to_tensor([1.0, 2], place="cpu", stop_gradient=False), paddle.full([2], 3.0)
    for result in x * y, x * x, y + x, paddle.concat([y, x]), x * x:
        result.sum().backward()
    assert x.grad.tolist() == [9, 13]
    assert x.grad.place.is_cpu_place()


def test_a_model_trains_on_the_second_device_alone():
    first = oarlock.Device("sim:0").pool().stats().allocations
    paddle.set_device("oarlock:1")
    model = paddle.nn.Linear(300, 300)
    for _ in range(2):
        model(paddle.ones([1, 300])).sum().backward()
    paddle.optimizer.SGD(0.5, model.parameters()).step()
    assert model.bias.tolist() == [-1] * 300
    assert oarlock.Device("sim:0").pool().stats().allocations == first


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_goes_there_and_back(dtype):
    for shape in [], [0, 3], [2, 3]:
        host = paddle.to_tensor(np.arange(np.prod(shape)).reshape(shape), dtype, "cpu")
        moved = host.to("oarlock:0").clone().to("oarlock:1")
        assert moved.dtype == host.dtype
        np.testing.assert_array_equal(arrays(moved.cpu()), arrays(host), strict=True)
    assert moved[0, 1].item() == 1
    assert "oarlock:1" in str(moved.T)


def test_memory_is_counted_by_both_and_given_back():
    pool, size = oarlock.Device("sim:0").pool(), 48 << 20
    paddle.device.empty_cache()
    counted, held = paddle.device.memory_allocated(), pool.stats().in_use_bytes
    x = paddle.empty([size], "uint8")
    assert paddle.device.memory_allocated() - counted == pytest.approx(size, abs=4096)
    assert pool.stats().in_use_bytes - held == pytest.approx(size, abs=4096)
    del x
    paddle.device.empty_cache()
    assert (paddle.device.memory_allocated(), pool.stats().in_use_bytes) == (counted, held)
    assert paddle.device.max_memory_allocated() >= size


def test_lack_of_memory_is_a_memory_error_that_leaves_the_device_usable():
    run(
        """
        import pytest
        from support import paddle
        x = paddle.ones([5 << 20])
        for too_much in lambda: paddle.empty([1 << 30]), lambda: x + x:
            with pytest.raises(MemoryError, match="oarlock: sim:0: cannot allocate"):
                too_much()
        assert x.scale_(2)[-1].item() == 2
        del x, too_much
        assert paddle.ones([6 << 20]).sum().item() == 6 << 20  # only if Paddle frees its cache
        """,
        OARLOCK_SIM="memory=32MiB",
    )


def test_events_order_streams_and_time_them():
    side = paddle.device.Stream()
    start, end = (paddle.device.Event(enable_timing=True) for _ in range(2))
    x = paddle.ones([1000])
    start.record()
    side.wait_event(start)
    with paddle.device.stream_guard(side):
        y = x * 3
        end.record()
    paddle.device.current_stream().wait_stream(side)
    assert y.sum().item() == 3000
    end.synchronize()
    side.synchronize()
    assert end.query()
    assert side.query()
    assert 0 < start.elapsed_time(end) < 600_000
    with pytest.raises(oarlock.InvalidArgumentError):
        start.elapsed_time(paddle.device.Event(enable_timing=True))
    paddle.device.synchronize()


STREAMS = """
    import numpy as np
    from support import paddle
    total = paddle.zeros([2, 500])
    for step in range(20):
        with paddle.device.stream_guard(paddle.device.Stream()):
            part = paddle.to_tensor(np.full(500, step, "float32"), place="cpu")
            part = part.to("oarlock", blocking=False)
        total[step % 2].add_(part.clone())
    assert total.to("cpu", blocking=False).numpy()[:, -1].tolist() == [90, 100]
    paddle.ones([9]) + 1  # and it exits with work queued
"""


@pytest.mark.parametrize(
    "environment",
    [
        {"OARLOCK_SIM": "seed=3"},
        {"OARLOCK_SIM": "without=pointers+streams"},
        {"OARLOCK_DEVICES": "cpu", "FLAGS_use_system_allocator": "1"},
    ],
    ids=str,
)
def test_streams_that_share_a_tensor_are_ordered_on_every_kind_of_device(environment):
    assert "oarlock: " not in run(STREAMS, **environment)


def test_threads_write_to_their_own_columns():
    x = paddle.zeros([50, 4])

    def count(column):
        for _ in range(100):
            x[:, column].add_(paddle.ones([50]))

    threads = [threading.Thread(target=count, args=[column]) for column in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (x.numpy() == 100).all()


def test_a_lost_device_is_an_error_with_our_message():
    output = run(
        """
        import oarlock
        from support import paddle
        x = paddle.ones([4])
        with paddle.device.stream_guard(paddle.device.Stream()):
            y = x + x
        oarlock.sim.inject_fault("sim:0", oarlock.DeviceLostError)
        print((x + y).numpy())
        """,
        status=1,
    )
    assert "RuntimeError: (Unavailable) oarlock: sim:0" in output


def test_a_forked_child_is_refused_the_device():
    run(
        """
        import os, pytest
        from support import paddle
        x = paddle.ones([4, 2])
        if os.fork() == 0:
            with pytest.raises(RuntimeError, match="oarlock: a forked process"):
                x.numpy()
            del x
            os._exit(0)
        assert os.wait()[1] == 0 and x.sum().item() == 8
        """
    )


def test_the_check_for_nan_that_would_read_the_device_is_refused():
    with pytest.raises(oarlock.UnsupportedError, match="check_numerics"):
        paddle.set_flags({"FLAGS_check_nan_inf": True})
    with pytest.raises(RuntimeError, match="NAN"):
        paddle.amp.debugging.check_numerics(paddle.zeros([3]) / 0, "divide", "x")


def test_the_profiler_runs():
    with paddle.profiler.Profiler(on_trace_ready=lambda _: None):
        assert paddle.ones([3]).sum().item() == 3
