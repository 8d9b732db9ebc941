"""Two spawned ranks over "nccl": `ranks.py FILE [racy]`, where they meet through FILE."""

import copy
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard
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
