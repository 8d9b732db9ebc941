"""A CUDA build of PyTorch on our allocator and the fake driver, with cuda_runtime.c preloaded."""

import pytest

import oarlock

torch = pytest.importorskip("torch")
if not torch.backends.cuda.is_built():
    pytest.skip("this PyTorch has no CUDA", allow_module_level=True)
oarlock.torch.use_allocator()

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of the fake's compute capability
MIB = 1 << 20


def empty(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def test_tensors_come_from_the_default_pool_which_empty_cache_trims(pool):
    tensors = empty(MIB), empty(0)
    assert pool.stats().in_use_bytes == MIB
    del tensors
    torch.cuda.empty_cache()
    assert pool.stats().reserved_bytes == 0


def test_record_stream_holds_back_reuse(other, small_pool, reuse_waits):
    side, tensor, kept = torch.cuda.Stream(), empty(2 * MIB), []
    other.write(side.cuda_stream, address := tensor.data_ptr(), 1)
    tensor.record_stream(side)
    del tensor
    reuse_waits(
        side.cuda_stream, address, lambda: kept.append(empty(2 * MIB)) or kept[-1].data_ptr()
    )


def test_a_full_pool_raises_its_report(small_pool):
    with pytest.raises(RuntimeError, match="cannot allocate 5 MiB"):
        empty(5 * MIB)


def test_dlpack_orders_streams_in_both_directions(other):
    stream, side, tensor = oarlock.Stream("cuda:0"), torch.cuda.Stream(), empty(1)
    with torch.cuda.stream(side):
        other.write(side.cuda_stream, tensor.data_ptr(), 5)
        buffer = stream.adopt(tensor)
        assert buffer.tobytes() == bytes([5])
        stream.fill(buffer, 6)
        assert other.read(side.cuda_stream, torch.from_dlpack(buffer).data_ptr()) == 6
