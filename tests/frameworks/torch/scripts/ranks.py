"""Two spawned ranks over "nccl": `ranks.py FILE [racy]`, where they meet through FILE."""

import copy
import datetime
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
from torch.testing import assert_close


def collectives(rank):
    x = torch.full((2,), rank + 1.0, device="cuda")
    gathered, part = torch.empty(4, device="cuda"), torch.empty(2, device="cuda")
    dist.all_gather_into_tensor(gathered, x, async_op=True).wait()
    dist.reduce_scatter_tensor(part, gathered, dist.ReduceOp.AVG)
    assert gathered.tolist() == [1, 1, 2, 2] and part.tolist() == x.tolist()
    transfers = [dist.P2POp(dist.irecv, part, 1 - rank), dist.P2POp(dist.isend, x, 1 - rank)]
    for work in dist.batch_isend_irecv(transfers):
        work.wait()
    dist.broadcast(x, 1)
    assert part.tolist() == [2 - rank] * 2 and x.tolist() == [2, 2]
    dist.all_gather_object(names := [None, None], f"rank {rank}")
    assert names == ["rank 0", "rank 1"] and dist.get_backend() == "nccl"
    dist.barrier(device_ids=[rank])


def rooted_and_coalesced(rank):
    x = torch.full((2,), rank + 1.0, device="cuda")
    parts = [torch.empty_like(x) for _ in range(2)] if rank == 0 else None
    dist.gather(x, parts)
    dist.scatter(x, parts and parts[::-1])
    assert x.tolist() == [2 - rank] * 2
    one, other = x.clone(), x * 2
    with dist._coalescing_manager(device=x.device, async_ops=True) as batch:
        dist.all_reduce(one)
        dist.all_reduce(other)
    batch.wait()
    assert (one + other).tolist() == [9, 9]
    with dist._coalescing_manager(device=x.device, async_ops=True) as batch:
        dist.irecv(one, 1 - rank)
        dist.isend(x, 1 - rank)
    batch.wait()
    assert one.tolist() == [rank + 1] * 2


def ways_to_wait():
    def poll(work):
        while not work.is_completed():
            pass

    for wait in (poll, dist.Work.synchronize, lambda work: work.wait(datetime.timedelta(days=1))):
        for x in (torch.ones(2, device="cuda"), torch.ones(2)):
            wait(work := dist.all_reduce(x, async_op=True))
            if not x.is_cuda:
                work.wait()
            assert x.tolist() == [2, 2]


def random_shards():
    mesh, drawn = init_device_mesh("cuda", (2,)), []
    torch.manual_seed(0)
    for placement in (Shard(0), Shard(0), Replicate()):
        x = nn.init.normal_(distribute_tensor(torch.empty(8, device="cuda"), mesh, [placement]))
        dist.all_gather_object(both := [None, None], x.to_local().tolist())
        assert (both[0] == both[1]) == placement.is_replicate() and both not in drawn
        drawn.append(both)


def shared_batch_norm(rank):
    torch.manual_seed(0)
    batch, target = torch.randn(2, 5, 3, 4)
    alone = nn.BatchNorm1d(3)
    nn.init.normal_(alone.weight), nn.init.normal_(alone.bias)
    shared = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(alone)).cuda()
    rows = slice(2) if rank == 0 else slice(2, 5)
    mine = batch[rows].cuda().requires_grad_()
    expected, found = alone(batch.requires_grad_()), shared(mine)
    expected.backward(target)
    found.backward(target[rows].cuda())
    for parameter, whole in zip(shared.parameters(), alone.parameters(), strict=True):
        dist.all_reduce(parameter.grad)
        assert_close(parameter.grad.cpu(), whole.grad)
    assert_close((found, mine.grad), (expected[rows], batch.grad[rows]), check_device=False)
    assert_close(shared.state_dict(), alone.state_dict(), check_device=False)


def training(rank):
    torch.manual_seed(0)
    alone, batches = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2)), torch.randn(2, 3, 4)
    replicated = nn.parallel.DistributedDataParallel(copy.deepcopy(alone).cuda(), device_ids=[rank])
    sharded = fully_shard(copy.deepcopy(alone).cuda())
    mine = batches[rank].cuda()
    for model, batch in ((alone, batches), (replicated, mine), (sharded, mine)):
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
    assert_close(replicated.module[0].weight.cpu(), alone[0].weight)
    assert_close(sharded[0].weight.full_tensor().cpu(), alone[0].weight)


def main(rank, file, racy):
    torch.cuda.set_device(rank)
    dist.init_process_group(
        "nccl", f"file://{file}", rank=rank, world_size=2, device_id=torch.device(rank)
    )
    if racy:
        x = torch.ones(3, device="cuda")
        work = dist.all_reduce(x, async_op=True)
        if rank == 0:
            work.wait()
        x.sum()
    else:
        collectives(rank)
        rooted_and_coalesced(rank)
        ways_to_wait()
        random_shards()
        shared_batch_norm(rank)
        training(rank)
    dist.destroy_process_group()


if __name__ == "__main__":
    context = torch.multiprocessing.get_context("spawn")
    ranks = [
        context.Process(target=main, args=(rank, sys.argv[1], sys.argv[2:])) for rank in (0, 1)
    ]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    print(*(process.exitcode for process in ranks))
