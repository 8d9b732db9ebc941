"""Races, each beside its fix: `oarlock races planted.py NAME [fixed]`.

A docstring has words that the report must contain. `earlier` and `now` mark its two lines.
"""

import io
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch


def missing_wait_for_a_producer(fixed):
    """[64, 32]; default_stream().wait_stream(stream1)"""
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        x = torch.randn(64, 32, device="cuda")  # earlier
    if fixed:
        torch.cuda.current_stream().wait_stream(side)
    print(x.sum())  # now


def missing_wait_for_an_input(fixed):
    """[8, 8]; stream1.wait_stream(torch.cuda.default_stream())"""
    x = torch.ones(8, 8).cuda()
    y = x @ x  # earlier
    side = torch.cuda.Stream()
    if fixed:
        side.wait_stream(torch.cuda.default_stream())
    with torch.cuda.stream(side):
        y.relu()  # now


def overwrite_under_a_reader(fixed):
    """[100]; reads it on stream 1"""
    x, side = torch.zeros(100).cuda(), torch.cuda.Stream()
    with torch.cuda.stream(side):
        x.sum()  # earlier
        done = side.record_event()
    if fixed:
        done.wait()
    x.add_(1)  # now


def event_recorded_too_early(fixed):
    """[16]"""
    x, side, event = torch.zeros(16).cuda(), torch.cuda.Stream(), torch.cuda.Event()
    with torch.cuda.stream(side):
        event.record()
        x += 1  # earlier
        if fixed:
            event.record()
    torch.cuda.current_stream().wait_event(event)
    x.cpu()  # now


def item_waits_for_its_own_stream_only(fixed):
    """[5]"""
    x, y, side = torch.zeros(5).cuda(), torch.ones(1).cuda(), torch.cuda.Stream()
    with torch.cuda.stream(side):
        x.fill_(1)  # earlier
    with torch.cuda.stream(side if fixed else None):
        y.item()
    x.mul(2)  # now


def sleeping_is_no_wait(fixed):
    """[3]"""
    x, side = torch.zeros(3).cuda(), torch.cuda.Stream()
    with torch.cuda.stream(side):
        x.fill_(1)  # earlier
    time.sleep(0.2)
    while fixed and not side.query():
        pass
    x.tolist()  # now


def overlapping_columns(fixed):
    """[6, 4, 3]"""
    x, side = torch.zeros(6, 5, 6).cuda(), torch.cuda.Stream()
    with torch.cuda.stream(side):
        x[:, :4, : 3 if fixed else 4].fill_(1)  # earlier
    x[:, 1:, 3:].fill_(2)  # now


def overlapping_indices(fixed):
    """[2, 6, 3]; index_copy"""
    cache, side = torch.zeros(2, 6, 3).cuda(), torch.cuda.Stream()
    new, old = torch.tensor([4, 1]).cuda(), torch.tensor([0, -1 if fixed else -2]).cuda()
    with torch.cuda.stream(side):
        cache.index_copy_(1, new, torch.ones(2, 2, 3, device="cuda"))  # earlier
    cache[:, old]  # now


def one_slot_of_a_paged_cache_written_twice(fixed):
    """[4, 8, 2]; index_put"""
    cache, side = torch.zeros(4, 8, 2).cuda(), torch.cuda.Stream()
    blocks, mine, other = torch.tensor([[0, 3], [1, 2], [2, 1 if fixed else 2]]).cuda()
    with torch.cuda.stream(side):
        cache[blocks, mine] = torch.ones(2, 2, device="cuda")  # earlier
    cache[blocks, other] = torch.ones(2, 2, device="cuda")  # now


def lazy_clone_made_real_too_early(fixed):
    """clone reads"""
    x, side = torch.zeros(5).cuda(), torch.cuda.Stream()
    with torch.cuda.stream(side):
        x.fill_(1)  # earlier
    if fixed:
        side.synchronize()
    x._lazy_clone().add_(1)  # now


def in_every_turn_of_a_loop(fixed):
    """[7]"""
    x, side = torch.zeros(7).cuda(), torch.cuda.Stream()
    for _ in range(20):
        if fixed:
            side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            x.add_(1)  # earlier
        if fixed:
            torch.cuda.current_stream().wait_stream(side)
        x.sum()  # now


def download_read_early(fixed):
    """[32]; pinned; default_stream().synchronize()"""
    host = torch.ones(32, device="cuda").to("cpu", non_blocking=True)  # earlier
    if fixed:
        torch.cuda.current_stream().synchronize()
    print(host)  # now


def download_listed_early(fixed):
    """[4]; tolist"""
    host = torch.empty(4, pin_memory=True)
    host.copy_(torch.ones(4, device="cuda"), non_blocking=True)  # earlier
    if fixed:
        torch.cuda.synchronize()
    host.tolist()  # now


def download_saved_early(fixed):
    """torch.save"""
    host = torch.ones(4, device="cuda").to("cpu", non_blocking=True)  # earlier
    if fixed:
        torch.cuda.synchronize()
    torch.save({"weight": host}, io.BytesIO())  # now


def download_read_by_numpy(fixed):
    """[2, 3]; NumPy"""
    host = torch.ones(2, 3, device="cuda").to("cpu", non_blocking=True)  # earlier
    array = host.numpy()
    if fixed:
        torch.cuda.synchronize()
    array.mean()  # now


def download_converted_by_numpy(fixed):
    """[2, 3]; NumPy"""
    host = torch.ones(2, 3, device="cuda").to("cpu", non_blocking=True)  # earlier
    if fixed:
        torch.cuda.synchronize()
    np.array(host.numpy())  # now


def download_read_through_asarray(fixed):
    """[2, 3]; NumPy"""
    host = torch.empty(2, 3, pin_memory=True)
    array = np.asarray(host)
    host.copy_(torch.ones(2, 3, device="cuda"), non_blocking=True)  # earlier
    if fixed:
        torch.cuda.synchronize()
    np.array(array)  # now


def upload_source_overwritten(fixed):
    """[10]; writes it on the host"""
    staging, copied = torch.zeros(10).pin_memory(), torch.cuda.Event()
    staging.cuda(non_blocking=True)  # earlier
    copied.record()
    if fixed:
        copied.synchronize()
    staging.copy_(torch.ones(10))  # now


def upload_source_overwritten_by_numpy(fixed):
    """[8]; NumPy"""
    staging = torch.zeros(2, 8).pin_memory()
    array = staging.numpy()
    staging[0].cuda(non_blocking=True)  # earlier
    array[1 if fixed else 0] = 5  # now


def upload_source_overwritten_by_a_thread(fixed):
    """[10]"""
    staging = torch.zeros(10).pin_memory()
    staging.to("cuda", non_blocking=True)  # earlier
    if fixed:
        torch.cuda.synchronize()
    thread = threading.Thread(target=lambda: staging.normal_())  # now
    thread.start()
    thread.join()


def missing_record_stream(fixed):
    """[256]; record_stream(stream1); del x"""
    x, side = torch.ones(256, device="cuda"), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        x.sum()  # earlier
    if fixed:
        x.record_stream(side)
    del x
    torch.zeros(256, device="cuda")  # now


def prefetched_batch_not_recorded(fixed):
    """[4, 4]; record_stream(torch.cuda.default_stream())"""
    side, batches = torch.cuda.Stream(), torch.ones(5, 4, 4).pin_memory()
    for host in batches:
        with torch.cuda.stream(side):
            batch = host.cuda(non_blocking=True)  # now
        torch.cuda.current_stream().wait_stream(side)
        if fixed:
            batch.record_stream(torch.cuda.current_stream())
        batch.sum()  # earlier


def new_tensor_written_by_another_stream(fixed):
    """[300]; stream1.wait_stream"""
    side = torch.cuda.Stream()
    torch.ones(300, device="cuda")  # earlier
    out = torch.empty(300, device="cuda")
    if fixed:
        side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        out.normal_()  # now


def running_statistics(fixed):
    """[3]; batch_norm writes"""
    norm, x = torch.nn.BatchNorm1d(3).cuda(), torch.ones(4, 3).cuda()
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        norm.train(not fixed)(x)  # earlier
    norm.running_mean.clone()  # now


def gradients_read_beside_backward(fixed):
    """[2, 3]"""
    layer, side = torch.nn.Linear(3, 2).cuda(), torch.cuda.Stream()
    with torch.cuda.stream(side):
        loss = layer(torch.ones(4, 3, device="cuda")).sum()
        loss.backward()  # earlier
    if fixed:
        torch.cuda.current_stream().wait_stream(side)
    layer.weight.grad.norm()  # now


def optimizer_beside_a_snapshot(fixed):
    """[6]"""
    weight, side = torch.ones(6).cuda().requires_grad_(), torch.cuda.Stream()
    weight.grad = torch.ones(6).cuda()
    with torch.cuda.stream(side):
        weight.detach().to("cpu", non_blocking=True)  # earlier
    if fixed:
        torch.cuda.current_stream().wait_stream(side)
    torch.optim.AdamW([weight], fused=True).step()  # now


def only_one_device_synchronized(fixed):
    """cuda:1"""
    host = torch.ones(9, device="cuda:1").to("cpu", non_blocking=True)  # earlier
    torch.cuda.synchronize(1 if fixed else 0)
    host[0].item()  # now


def collective_not_awaited(fixed):
    """[12]; allreduce; work.wait()"""
    import torch.distributed as dist

    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    x = torch.ones(12, device="cuda")
    work = dist.all_reduce(x, async_op=True)  # earlier
    if fixed:
        work.wait()
    x.div(2)  # now
    dist.destroy_process_group()


def collective_on_an_unfinished_tensor(fixed):
    """[5]; torch.cuda.current_stream().wait_stream(stream1)"""
    import torch.distributed as dist

    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    with torch.cuda.stream(side := torch.cuda.Stream()):
        x = torch.ones(5, device="cuda")  # earlier
    if fixed:
        torch.cuda.current_stream().wait_stream(side)
    dist.all_reduce(x, async_op=True).wait()  # now
    dist.destroy_process_group()


def a_traced_model_in_a_thread_pool(fixed):
    """[7]"""
    model = torch.fx.symbolic_trace(torch.nn.Sequential(torch.nn.ReLU()))
    with torch.cuda.stream(side := torch.cuda.Stream()):
        x = torch.ones(7, device="cuda")  # earlier
    if fixed:
        side.synchronize()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int)
        pool.submit(model, x)  # now


def a_thread_with_no_code_of_the_scripts(fixed):
    """[7]"""
    with torch.cuda.stream(side := torch.cuda.Stream()):
        x = torch.ones(7, device="cuda")  # earlier
    if fixed:
        side.synchronize()
    (thread := threading.Thread(target=torch.nn.ReLU(), args=[x])).start()  # now
    thread.join()


def registered_memory_refilled(fixed):
    """[256]; in pinned memory"""
    host = torch.ones(256)
    torch.cuda.cudart().cudaHostRegister(host.data_ptr(), host.nbytes, 0)
    host.cuda(non_blocking=not fixed)  # earlier
    host.zero_()  # now


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2:] == ["fixed"])
