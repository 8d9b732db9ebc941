import ast
import doctest
import inspect
import json
import os
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import oarlock


def fetch(buffer):
    array = np.empty(buffer.shape, buffer.dtype)
    buffer.stream.download(array, buffer)
    return array


def put(stream, array):
    buffer = stream.empty(array.shape, array.dtype)
    stream.upload(buffer, array)
    return buffer


def test_the_packages_example_runs():
    assert doctest.testmod(oarlock) == (0, 4)


def test_everything_public_has_a_docstring():
    public = [getattr(oarlock, name) for name in oarlock.__all__ if name != "FEATURES"]
    public += [oarlock.cpu.Topology, oarlock.cpu.ThreadPool]
    for kind in filter(inspect.isclass, list(public)):
        public += [getattr(kind, name) for name in vars(kind) if name[0] != "_"]
    described = [item for item in public if callable(item) or isinstance(item, property)]
    assert [item for item in described if not item.__doc__] == []


def test_every_public_class_has_a_repr():
    public = [getattr(module, name) for module in (oarlock, oarlock.cpu) for name in module.__all__]
    assert [k for k in filter(inspect.isclass, public) if k.__repr__ is object.__repr__] == []


def test_the_stub_declares_exactly_what_is_compiled():
    def compare(stub, compiled):
        nodes = [node for node in stub.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
        declared = {node.name for node in nodes if node.name[0] != "_"}
        found = {name for name in dir(compiled) if callable(getattr(compiled, name))}
        assert declared == {name for name in found - {"identity"} if name[0] != "_"}
        for node in nodes:
            if isinstance(node, ast.ClassDef) and node.name in declared:
                compare(node, getattr(compiled, node.name))

    stub = Path(oarlock.__file__).resolve().with_name("_core.pyi")
    compare(ast.parse(stub.read_text()), oarlock._core)


def test_objects_give_back_their_options():
    topology = oarlock.cpu.Topology()
    for index in range(len(topology.kinds)):
        topology = topology.with_kind(index, uarch="mine", caches=oarlock.cpu.Caches(1, 2, 3, 4))
    threads = oarlock.cpu.ThreadPool(scratch="1 MiB", topology=topology)
    stream = oarlock.Context("cpu", priority="low", threads=threads).transfer[1]
    assert (stream.priority, stream.threads) == ("low", threads)
    assert (threads.current_kind.uarch, threads.placement.caches.l2) == ("mine", 2)
    pool = oarlock.Pool("cpu", initial="2 MiB", growth="4 MiB", virtual_memory=False)
    assert (pool.initial, pool.growth, pool.virtual_memory) == (2 << 20, 4 << 20, False)


def test_devices_compare_hash_and_pickle_by_what_they_name():
    device = oarlock.Device("CPU")
    assert {device, oarlock.Device("cpu", 0), pickle.loads(pickle.dumps(device))} == {device}
    assert (repr(device), device.backend, device.index) == ("Device('cpu:0')", "cpu", 0)
    assert oarlock.devices("cpu") == [device]
    assert "openblas" in device.libraries()
    assert device.info.memory_bytes > 0 and not device.info.simulated


def test_a_simulated_device_has_the_memory_and_features_asked_for():
    device = oarlock.sim.add_device(memory="64 MiB", without=["pointers"])
    assert device.memory().driver_total_bytes == 64 << 20
    assert not device.supports("pointers") and device.support("streams") == "native"


def test_a_block_makes_a_device_and_a_context_current_and_restores_them():
    oarlock.set_current_device("cpu")
    device = oarlock.sim.add_device()
    context = oarlock.Context(device, compute_streams=2)
    with device.use(), context.use():
        assert (oarlock.Stream().device, oarlock.current_context()) == (device, context)
    assert oarlock.current_device().id == "cpu:0"
    assert oarlock.current_context(device) != context


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (oarlock.NotFoundError, lambda s: oarlock.Device("cpu:9")),
        (oarlock.InvalidArgumentError, lambda s: s.allocate(-1)),
        (oarlock.InvalidArgumentError, lambda s: s.allocate("lots")),
        (oarlock.InvalidArgumentError, lambda s: s.allocate(8).slice(4, 5)),
        (oarlock.InvalidArgumentError, lambda s: s.allocate(6).view("float32")),
        (oarlock.InvalidArgumentError, lambda s: s.empty((-2, -2))),
        (oarlock.InvalidArgumentError, lambda s: s.fill(s.allocate(4), 256)),
        (oarlock.InvalidArgumentError, lambda s: s.upload(s.allocate(4), b"12345")),
        (oarlock.InvalidArgumentError, lambda s: s.synchronize(float("nan"))),
        (oarlock.InvalidArgumentError, lambda s: s.zero(oarlock.Buffer())),
        (oarlock.InvalidArgumentError, lambda s: oarlock.Stream("cpu", priority="urgent")),
        (oarlock.OutOfMemoryError, lambda s: s.allocate(1 << 60)),
        (oarlock.UnsupportedError, lambda s: oarlock.Program.compile("cpu", "")),
        (BufferError, lambda s: s.download(b"1234", s.allocate(4))),
        (TypeError, lambda s: s.download(np.array([None]), s.allocate(8))),
        (TypeError, lambda s: s.zero(None)),
        (TypeError, lambda s: s.record().since(s)),
        (TypeError, lambda s: s.call(print, reads=[3])),
        (TypeError, lambda s: s.call(None)),
    ],
)
def test_bad_input_raises_and_leaves_the_stream_usable(cpu, error, call):
    with pytest.raises(error):
        call(cpu)
    cpu.synchronize()


@pytest.mark.parametrize("error", [oarlock.VendorError, oarlock.DeviceLostError])
def test_an_injected_fault_has_its_codes_class(error):
    device = oarlock.sim.add_device()
    device.memory()
    oarlock.sim.inject_fault(device, error)
    with pytest.raises(error):
        oarlock.Stream(device)


@pytest.mark.parametrize("dtype", ["int8", "float16", "uint32", "float64", "complex64", "bool"])
def test_fill_takes_a_number_of_the_buffers_type(stream, dtype):
    buffer = stream.empty((2, 3), dtype)
    stream.fill(buffer, 1)
    stream.zero(buffer[1])
    assert fetch(buffer).tolist() == [[1, 1, 1], [0, 0, 0]]


def test_copies_move_whole_buffers_and_rows(stream):
    source = put(stream, np.arange(12, dtype=np.uint8).reshape(3, 4))
    whole, corner = stream.allocate(4), stream.allocate(4)
    stream.copy(whole, source[-1:])
    stream.copy(corner, source, oarlock.Rows(2, 2, source_pitch=4))
    assert (list(whole.tobytes()), list(corner.tobytes())) == ([8, 9, 10, 11], [0, 1, 4, 5])


def test_a_task_works_on_declared_memory_and_expires(stream):
    buffer, kept = stream.allocate(3), []

    def work(task):
        scratch = task.workspace(3)
        task.memory(scratch)[:] = b"abc"
        task.memory(buffer)[:] = task.memory(scratch)
        kept.append(task)

    stream.submit(work, writes=[buffer])
    assert buffer.tobytes() == b"abc"
    with pytest.raises(oarlock.InvalidArgumentError):
        kept[0].address(buffer)


def test_an_exception_in_a_callback_fails_the_stream_until_cleared(stream):
    seen = []
    stream.call(lambda: 1 / 0)
    stream.record().then(seen.append)
    with pytest.raises(oarlock.TaskFailedError, match=r"(?s)ZeroDivisionError.*test_runtime\.py"):
        stream.synchronize()
    assert [type(error) for error in seen] == [oarlock.TaskFailedError]
    stream.clear_error()
    stream.synchronize()


def test_a_callback_that_waits_for_its_own_stream_is_a_deadlock_error(stream):
    stream.call(stream.synchronize)
    with pytest.raises(oarlock.DeadlockError):
        stream.synchronize()


def test_a_wait_times_out_and_the_work_goes_on(cpu, gate):
    start, other = cpu.record(timing=True), oarlock.Stream("cpu")
    other.wait(cpu)
    for waitable in (cpu, other, start, cpu.device):
        with pytest.raises(TimeoutError):
            waitable.synchronize(timeout=0.06)
    gate.set()
    assert cpu.record(timing=True).since(start) >= 0


def test_work_that_fails_with_a_timeout_ends_an_endless_wait(cpu):
    def work():
        raise oarlock.TimeoutError("no peer")

    cpu.call(work)
    with pytest.raises(oarlock.TimeoutError, match="no peer"):
        cpu.synchronize()


def test_a_pool_counts_memory_until_its_last_slice_goes(stream):
    pool = oarlock.Pool(stream.device, name="kv", limit="8 MiB")
    with pool.allocate(stream, "6 MiB") as buffer:
        part = buffer[:4]
    assert repr(buffer) == "<Buffer, closed>"
    with pytest.raises(MemoryError, match="kv"):
        pool.allocate(stream, "4 MiB")
    assert pool.stats().in_use_bytes == 6 << 20
    del part
    pool.trim()
    assert (pool.stats().in_use_bytes, pool.stats().reserved_bytes) == (0, 0)


def test_gemm_matches_numpy(stream):
    a, b, c = (np.random.default_rng(1).random(shape) for shape in [(5, 7), (6, 7), (5, 6)])
    result = put(stream, c)
    oarlock.gemm(stream, result, put(stream, a), put(stream, b), alpha=2, beta=3, transpose_b=True)
    np.testing.assert_allclose(fetch(result), 2 * a @ b.T + 3 * c)


def test_gemm_takes_batches_and_narrow_weights(stream):
    random = np.random.default_rng(2)
    a = random.integers(-3, 4, (3, 5, 7)).astype(np.float32)
    weights = random.integers(-3, 4, (7, 6)).astype(np.float16)
    result = stream.empty((3, 5, 6))
    oarlock.gemm(stream, result, put(stream, a), put(stream, weights), label="projection")
    np.testing.assert_array_equal(fetch(result), a @ weights)

    rows = random.integers(-3, 4, (5, 3 * 4)).astype(np.float32)
    heads = oarlock.Matrix(put(stream, rows), 5, 4, row_stride=12, batch=3, batch_stride=4)
    scores = stream.empty((3, 5, 5))
    oarlock.gemm(stream, scores, heads, heads, transpose_b=True)
    split = rows.reshape(5, 3, 4).transpose(1, 0, 2)
    np.testing.assert_array_equal(fetch(scores), split @ split.transpose(0, 2, 1))

    with pytest.raises(oarlock.InvalidArgumentError, match="batch of 3"):
        oarlock.gemm(stream, stream.empty((2, 5, 6)), put(stream, a), put(stream, weights))


def test_gemm_support_answers_for_any_type():
    assert oarlock.gemm_support("cpu", np.float32, "f32", "f32") == "native"
    assert oarlock.gemm_support("cpu", "f32", "f32", "bfloat16") == "emulated"
    assert oarlock.gemm_support("cpu", "i8", "i8", "i8") == "none"
    assert oarlock.gemm_support("cpu", "complex64", "complex64", "complex64") == "none"
    assert "kernels" in oarlock.gemm_provider("cpu", "f64", "f64", "f64")
    assert oarlock.gemm_provider("cpu", "i64", "i64", "i64") == ""
    with pytest.raises(oarlock.InvalidArgumentError, match="tiny"):
        oarlock.gemm_support("cpu", "tiny", "tiny", "tiny")


def test_one_thread_drives_the_collectives_of_local_ranks():
    ranks = oarlock.Communicator.local(["cpu", oarlock.sim.add_device()])
    results = []
    for rank in ranks:
        stream, peer = oarlock.Stream(rank.device), 1 - rank.rank
        mine = put(stream, np.array([1, 5] if peer else [3, 2], np.int32))
        outputs = [stream.empty(count, "i32") for count in (2, 1, 4, 2)]
        rank.all_reduce(stream, outputs[0], mine, op="max")
        rank.reduce_scatter(stream, outputs[1], mine)
        rank.all_gather(stream, outputs[2], mine)
        rank.exchange(stream, outputs[3], mine, receive_from=peer, send_to=peer)
        rank.broadcast(stream, mine, root=1)
        results.append([*outputs, mine])
    assert [[fetch(output).tolist() for output in outputs] for outputs in results] == [
        [[3, 5], [4], [1, 5, 3, 2], [3, 2], [3, 2]],
        [[3, 5], [7], [1, 5, 3, 2], [1, 5], [3, 2]],
    ]


def test_a_race_report_names_both_lines_of_python(stream):
    other = oarlock.Stream(stream.device)
    with oarlock.check_races():
        buffer, line = stream.allocate(4), sys._getframe().f_lineno
        stream.zero(buffer)
        with pytest.raises(oarlock.RaceError) as caught:
            other.zero(buffer)
    assert all(f"test_runtime.py:{line + below}" in str(caught.value) for below in (1, 3))


def test_a_trace_holds_the_blocks_work(cpu, tmp_path):
    with oarlock.trace(tmp_path / "trace.json"), cpu:
        cpu.call(int, label='my "step"')
    trace = json.loads((tmp_path / "trace.json").read_text())
    events = trace["traceEvents"] if isinstance(trace, dict) else trace
    assert 'my "step"' in [event.get("name") for event in events]


def test_the_log_handler_hears_what_an_events_callback_raises(cpu):
    heard = []
    oarlock.set_log_handler(lambda level, text: heard.append(text))
    cpu.record().then(lambda error: {}["missing"])
    cpu.synchronize()
    oarlock.set_log_handler(None)
    assert any("KeyError" in text for text in heard)


def test_the_topology_and_a_placement_describe_this_machine():
    topology = oarlock.cpu.Topology()
    allowed = {one.id for one in topology.cpus if one.allowed}
    placement = topology.place("full", 1)
    assert allowed == os.sched_getaffinity(0)
    assert placement.threads == 1 and len(allowed.intersection(placement.cpus)) == 1
    assert sum(len(kind.cpus) for kind in topology.kinds) == len(topology.cpus)


def test_a_thread_pool_covers_a_range_once():
    seen = []
    oarlock.cpu.ThreadPool(threads=2).parallel_for(99, lambda *ends: seen.extend(range(*ends)))
    assert sorted(seen) == list(range(99))
