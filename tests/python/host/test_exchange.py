import array
import threading
import weakref

import numpy as np
import pytest

import oarlock


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "complex128", "bool"])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
@pytest.mark.parametrize("export", [np.from_dlpack, np.asarray])
def test_an_array_goes_there_and_back_without_a_copy(dtype, shape, export):
    original = np.ones(shape, dtype)
    back = export(oarlock.from_dlpack(original))
    assert (back.shape, back.dtype) == (shape, dtype)
    assert original.size == 0 or back.ctypes.data == original.ctypes.data


def test_dlpack_waits_for_the_buffers_stream(cpu, gate):
    buffer = cpu.empty(4, "int32")
    cpu.fill(buffer, 77)
    threading.Timer(0.01, gate.set).start()
    assert np.from_dlpack(buffer).tolist() == [77] * 4


def test_a_callback_may_export_its_streams_buffer(cpu):
    buffer = cpu.allocate(2)
    cpu.call(lambda: np.from_dlpack(buffer).fill(9), writes=[buffer])
    assert list(buffer.tobytes()) == [9, 9]


@pytest.mark.parametrize("export", [np.from_dlpack, memoryview, oarlock.Buffer.__dlpack__])
def test_an_export_holds_the_memory_exactly_as_long_as_it_lives(cpu, export):
    pool = oarlock.Pool("cpu")
    with pool.allocate(cpu, 512) as buffer:
        exported = export(buffer)
    assert pool.stats().in_use_bytes == 512
    del exported
    assert pool.stats().in_use_bytes == 0


def test_two_imports_of_one_array_are_the_same_memory_to_the_race_checker(cpu):
    array, other = np.zeros(8, "uint8"), oarlock.Stream("cpu")
    with oarlock.check_races():
        low, high = oarlock.from_dlpack(array[:5]), oarlock.from_dlpack(array[4:])
        cpu.zero(low)
        with pytest.raises(oarlock.RaceError, match="another buffer over the same memory"):
            other.zero(high)
        other.wait(cpu)
        other.zero(high)


def test_an_imported_array_is_released_once_after_the_work_that_names_it(cpu, gate):
    original, released = np.zeros(8), []
    weakref.finalize(original, lambda: released.append(threading.get_ident()))
    cpu.fill(cpu.adopt(original), 1.0)
    del original
    assert released == []
    gate.set()
    cpu.synchronize()
    assert len(released) == 1 and released != [threading.get_ident()]


def test_a_refused_array_is_not_leaked(cpu):
    strided = np.zeros((4, 4))[:, ::2]
    alive = weakref.ref(strided)
    with pytest.raises(BufferError, match="contiguous"):
        cpu.adopt(strided)
    del strided
    assert alive() is None


def test_read_only_memory_stays_read_only(cpu):
    for source in (b"abcd", np.frombuffer(b"abcd", np.uint8)):
        buffer = cpu.adopt(source)
        assert memoryview(buffer).readonly and not np.from_dlpack(buffer).flags.writeable
        with pytest.raises(oarlock.InvalidArgumentError):
            cpu.zero(buffer)
        with pytest.raises(BufferError):
            buffer.__dlpack__()


def test_the_buffer_protocol_brings_its_type_and_shares_its_memory(stream):
    numbers = array.array("l", [1, 2])
    with stream:
        source = stream.empty(2, "int64")
        stream.fill(source, 5)
        stream.copy(adopted := stream.adopt(numbers), source)
    assert (adopted.dtype, numbers.tolist()) == ("int64", [5, 5])


def test_a_producer_from_before_dlpack_1_is_understood():
    class Old:
        def __dlpack_device__(self):
            return 1, 0

        def __dlpack__(self, stream=None):
            return np.arange(3, dtype=np.uint8).__dlpack__()

    assert list(oarlock.from_dlpack(Old()).tobytes()) == [0, 1, 2]


def test_device_memory_reaches_numpy_only_as_a_copy():
    stream = oarlock.Stream(oarlock.sim.add_device())
    buffer = stream.empty(2)
    stream.fill(buffer, 1.5)
    with pytest.raises(oarlock.InvalidArgumentError):
        np.asarray(buffer)
    with pytest.raises(BufferError):
        np.from_dlpack(buffer, device="cpu", copy=False)
    assert np.from_dlpack(buffer, device="cpu").tolist() == [1.5, 1.5]
    assert not hasattr(buffer, "__cuda_array_interface__")


def test_a_pytorch_tensor_goes_there_and_back_without_a_copy(cpu):
    torch = pytest.importorskip("torch")
    tensor = torch.zeros(2, 3, dtype=torch.bfloat16)
    buffer = cpu.adopt(tensor)
    cpu.fill(buffer, 0.3)
    assert torch.from_dlpack(buffer).data_ptr() == tensor.data_ptr()
    assert torch.equal(tensor, torch.full((2, 3), 0.3, dtype=torch.bfloat16))


@pytest.mark.parametrize("name", [dtype.name for dtype in oarlock._dtypes.ALL])
def test_pytorch_agrees_on_every_type(cpu, name):
    torch = pytest.importorskip("torch")
    if not hasattr(torch, name):
        pytest.skip(f"this PyTorch has no {name}")
    tensor = torch.from_dlpack(cpu.empty((2, 3), getattr(torch, name)))
    assert (tensor.dtype, tensor.shape) == (getattr(torch, name), (2, 3))
    assert cpu.adopt(tensor[1]).dtype == name


def test_pytorch_without_a_gpu_is_refused_our_allocator():
    if pytest.importorskip("torch").cuda.device_count() > 0:
        pytest.skip("there is a GPU")
    with pytest.raises(RuntimeError, match="no CUDA"):
        oarlock.torch.use_allocator()
