"""Types, and the arrays that upload and download take."""

import ctypes
import functools

import numpy as np
import pytest

import oarlock


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize(
    ("array", "name"),
    [
        (np.zeros(4, np.int32), "int32"),
        (np.zeros(2, np.float64), "float64"),
        (np.zeros(4, ">f4"), "big-endian float32"),
        (np.zeros(2, "f4,f4"), "f0"),
        (np.zeros(16, bool), "bool"),
        (np.zeros(2, "M8[s]"), "datetime64"),
        ((ctypes.c_long * 2)(), "int64"),
        (OnlyDLPack(np.zeros(8, np.float16)), "float16"),
    ],
)
def test_another_type_of_the_same_size_is_refused_both_ways(stream, array, name):
    buffer = stream.empty(4, "float32")
    stream.fill(buffer, 1)
    with pytest.raises(oarlock.InvalidArgumentError, match=f"{name}.*destination float32"):
        stream.upload(buffer, array)
    with pytest.raises(oarlock.InvalidArgumentError, match=f"holds float32.*{name}"):
        stream.download(array, buffer)
    assert buffer.numpy().tolist() == [1] * 4


def test_buffers_of_two_types_are_refused(stream):
    floats, integers = stream.empty(4, "float32"), stream.empty(4, "int32")
    [rank] = oarlock.Communicator.local([stream.device])
    for move in (
        stream.copy,
        stream.upload,
        stream.download,
        lambda *both: rank.all_gather(stream, *both),
    ):
        with pytest.raises(oarlock.InvalidArgumentError, match=r"int32.*float32"):
            move(floats, integers)


@pytest.mark.parametrize(
    "plain",
    [bytearray(8), np.zeros(8, np.uint8), ctypes.create_string_buffer(8), np.zeros(1, "V8")],
)
def test_plain_bytes_go_with_any_type(stream, plain):
    values, typed, raw = np.array([1.5, 2], np.float32), stream.empty(2), stream.allocate(8)
    stream.upload(raw, values)
    stream.copy(typed, raw)
    stream.download(plain, typed)
    stream.zero(typed)
    stream.upload(typed, plain)
    assert typed.numpy().tolist() == [1.5, 2]


def test_a_type_that_no_protocol_describes_goes_through_plain_bytes(stream):
    dates, back = np.array([[3, 4], [5, 6]], "M8[s]"), np.zeros((2, 2), "M8[s]")
    raw = stream.allocate(dates.nbytes)
    stream.upload(raw, dates)
    stream.download(back, raw)
    assert (back == dates).all()
    with pytest.raises(ValueError, match="contiguous"):
        stream.download(back.T, raw)


def test_numbers_in_the_other_byte_order_are_not_adopted_as_bytes(cpu):
    with pytest.raises(BufferError, match="big-endian float32"):
        cpu.adopt(memoryview(np.zeros(4, ">f4")))


def test_a_matrix_has_its_buffers_type(cpu):
    a, c = cpu.adopt(np.full(4, 3.0)), cpu.empty(4, float)
    oarlock.gemm(cpu, *(oarlock.Matrix(each, 2, 2) for each in (c, a, a)))
    assert c.numpy().tolist() == [18] * 4


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_upload_and_download_take_dlpack(stream, shape):
    source, back = np.full(shape, 7, np.int16), np.zeros(shape, np.int16)
    buffer = stream.empty(shape, np.int16)
    stream.upload(buffer, OnlyDLPack(source))
    source[...] = 0
    stream.download(OnlyDLPack(back), buffer)
    assert (back == 7).all() and (buffer.ndim, buffer.numpy().shape) == (len(shape), shape)


def test_upload_and_download_take_buffers_of_any_device(stream):
    other = oarlock.Stream(oarlock.sim.add_device(seed=2))
    source, back, buffer = other.empty(2), other.empty(2), stream.empty(2)
    for wrap, value in ((lambda same: same, 1), (OnlyDLPack, 2)):
        other.fill(source, value)
        stream.upload(buffer, wrap(source))
        other.zero(source)
        stream.download(back, buffer)
        assert back.numpy().tolist() == [value] * 2


def test_download_refuses_what_it_cannot_write(cpu):
    with pytest.raises(BufferError, match="read-only"):
        cpu.download(OnlyDLPack(np.frombuffer(b"1234", np.uint8)), cpu.allocate(4))
    with pytest.raises(BufferError, match="contiguous"):
        cpu.download(OnlyDLPack(np.zeros(8, np.uint8)[::2]), cpu.allocate(4))


def test_pytorchs_tensors_go_up_and_come_down_from_any_device(stream):
    torch = pytest.importorskip("torch")
    weights = torch.nn.Parameter(torch.arange(6, dtype=torch.bfloat16).reshape(2, 3))
    buffer, back = stream.empty(weights.shape, weights.dtype), torch.empty_like(weights)
    stream.upload(buffer, weights)
    stream.download(back, buffer)
    assert torch.equal(back, weights)
    for host in ("cpu", torch.device("cpu")):
        assert torch.equal(torch.from_dlpack(buffer, device=host), weights)
    with pytest.raises(oarlock.InvalidArgumentError, match=r"float16.*bfloat16"):
        stream.upload(buffer, weights.half())


def test_a_sign_that_pytorch_keeps_beside_the_memory_is_not_lost(cpu):
    conjugate = pytest.importorskip("torch").tensor([1 + 2j]).conj()
    for tensor, value in ((conjugate, 1 - 2j), (conjugate.imag, -2)):
        buffer = cpu.empty(1, tensor.dtype)
        cpu.upload(buffer, tensor)
        assert buffer.numpy().tolist() == [value]
        for share in (cpu.adopt, functools.partial(cpu.download, source=buffer)):
            with pytest.raises(BufferError, match=r"conjugate|negation"):
                share(tensor)


@pytest.mark.parametrize(
    "like",
    [
        *(float, int, bool, complex, "float", "int", "double", "half", "f4", "=f4", "<i8", "i4"),
        *("u1", "d", "?", "c8", np.longlong, np.intc, np.dtype("f2"), ctypes.c_float),
    ],
)
def test_a_type_is_what_numpy_makes_of_it(cpu, like):
    assert cpu.empty(1, like).dtype == np.dtype(like).name


def test_our_short_names_count_bits(cpu):
    names = [cpu.empty(1, name).dtype for name in ("i8", "u8", "f16")]
    assert names == ["int8", "uint8", "float16"]


@pytest.mark.parametrize(
    "like", [">f4", np.dtype(">i2"), object, str, "U3", "f4,f4", None, "f3", 4]
)
def test_other_types_are_refused(cpu, like):
    with pytest.raises(oarlock.InvalidArgumentError, match="not a dtype"):
        cpu.empty(1, like)


def test_numpy_shares_host_memory_and_names_a_type_that_it_lacks(cpu):
    array = np.zeros(2)
    assert np.shares_memory(cpu.adopt(array).numpy(), array)
    with pytest.raises(oarlock.UnsupportedError, match="bfloat16"):
        cpu.empty(2, "bfloat16").numpy()


def test_the_cuda_array_interface_is_absent_from_other_buffers(cpu):
    with cpu.empty(2) as closed:
        pass
    for buffer in (cpu.empty(2), closed, oarlock.Buffer()):
        assert not hasattr(buffer, "__cuda_array_interface__")
