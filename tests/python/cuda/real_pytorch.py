"""A CUDA build of PyTorch on our allocator and the fake driver, with cuda_runtime.c preloaded."""

import pytest
import torch

import oarlock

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


def test_a_full_pool_raises_pytorchs_error_with_our_report(small_pool):
    torch.cuda.reset_accumulated_memory_stats()
    with pytest.raises(torch.OutOfMemoryError, match=r"^CUDA out of memory\. .*allocate 5 MiB"):
        empty(5 * MIB)
    assert torch.cuda.memory_stats()["num_ooms"] == 1
    assert empty(MIB).data_ptr() != 0


@pytest.mark.parametrize("module", [torch.cuda, torch.accelerator])
def test_statistics_describe_the_pool(module, pool):
    kept = empty(MIB)
    empty(3 * MIB)
    assert (module.memory_allocated(), module.max_memory_allocated()) == (kept.nbytes, 4 * MIB)
    assert module.memory_reserved(0) == pool.stats().reserved_bytes >= 4 * MIB
    assert module.max_memory_reserved() == pool.stats().peak_reserved_bytes
    module.reset_peak_memory_stats()
    module.reset_accumulated_memory_stats()
    empty(MIB)
    stats = module.memory_stats()
    assert stats["allocated_bytes.all.peak"] == 2 * MIB
    assert (stats["allocated_bytes.all.freed"], stats["allocation.all.allocated"]) == (MIB, 1)
    assert "2048 KiB" in torch.cuda.memory_summary()


def test_a_program_that_uses_only_the_second_gpu_leaves_the_first_closed(run_python):
    run_python("""
        import warnings
        warnings.simplefilter("ignore")
        from torch.cuda import memory_reserved
        import oarlock, torch
        oarlock.torch.use_allocator()
        kept = torch.empty(1, device="cuda:1")
        assert [memory_reserved(index) > 0 for index in range(2)] == [False, True]
        assert not torch._C._cuda_hasPrimaryContext(0)
        # PyTorch now remembers cuda:0 as current, whatever the driver says.
        assert oarlock.from_dlpack(kept).address == kept.data_ptr()
        assert torch.cuda.current_device() == 0
    """)


def test_a_tensor_of_the_second_gpu_is_adopted(other):
    tensor = torch.empty(1, dtype=torch.uint8, device="cuda:1")
    assert oarlock.Stream("cuda:1").adopt(tensor).address == tensor.data_ptr()
    assert torch.cuda.current_device() == 0


def test_dlpack_orders_streams_in_both_directions(other):
    stream, side, tensor = oarlock.Stream("cuda:0"), torch.cuda.Stream(), empty(1)
    with torch.cuda.stream(side):
        other.write(side.cuda_stream, tensor.data_ptr(), 5)
        buffer = stream.adopt(tensor)
        assert buffer.tobytes() == bytes([5])
        stream.fill(buffer, 6)
        assert other.read(side.cuda_stream, torch.from_dlpack(buffer).data_ptr()) == 6


def test_a_graph_keeps_its_memory_until_it_is_released(other, pool):
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.graph(graph, stream=stream):
        scratch = empty(2 * MIB).data_ptr()
        other.write(stream.cuda_stream, scratch, 1)
        result = empty(MIB)
        assert result.data_ptr() == scratch  # the capture itself may reuse it
        other.write(stream.cuda_stream, scratch, 7)
    graph.replay()
    assert other.read(0, result.data_ptr()) == 7
    del result
    torch.cuda.empty_cache()
    later = empty(2 * MIB)
    other.write(0, later.data_ptr(), 2)
    graph.replay()
    assert other.read(0, later.data_ptr()) == 2
    assert pool.stats().in_use_bytes == 4 * MIB
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.replay()  # still queued, on a stream that the allocator has never seen
    del graph, later
    torch.cuda.empty_cache()
    torch.cuda.synchronize()
    assert pool.stats().reserved_bytes == 0


def test_graphs_share_a_pool_and_a_tensor_outlives_them(pool):
    first, second = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(first):
        address = empty(2 * MIB).data_ptr()
    with torch.cuda.graph(second, pool=first.pool()):
        halves = [empty(MIB), empty(MIB)]
        assert [half.data_ptr() for half in halves] == [address, address + MIB]
        del halves
        kept = empty(2 * MIB)
    assert kept.data_ptr() == address
    del first, second
    torch.cuda.empty_cache()
    assert pool.stats().in_use_bytes == 2 * MIB
    del kept
    torch.cuda.empty_cache()
    assert pool.stats().reserved_bytes == 0


def test_a_capture_takes_frees_and_other_streams(other, pool):
    graph, main, side = torch.cuda.CUDAGraph(), torch.cuda.Stream(), torch.cuda.Stream()
    with torch.cuda.stream(main):
        dropped = empty(2 * MIB)
    kept = empty(MIB)
    with torch.cuda.graph(graph, stream=main):
        side.wait_stream(main)
        kept.record_stream(side)
        dropped.record_stream(side)
        del dropped
        shared = empty(2 * MIB)
        address = shared.data_ptr()
        shared.record_stream(side)
        other.write(side.cuda_stream, address, 3)
        del shared
        with torch.cuda.stream(side):
            of_side = empty(2 * MIB).data_ptr()
        assert len({address, of_side, empty(2 * MIB).data_ptr()}) == 3
        main.wait_stream(side)
    graph.replay()
    assert other.read(0, address) == 3


def test_a_full_pool_takes_back_what_released_graphs_had(small_pool):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        empty(2 * MIB)
        with pytest.raises(torch.OutOfMemoryError):
            empty(6 * MIB)
    with pytest.raises(torch.OutOfMemoryError):
        empty(4 * MIB)
    del graph
    assert empty(4 * MIB).data_ptr() != 0
