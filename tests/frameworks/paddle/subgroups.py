"""What each of four ranks checks of groups that leave some out."""

import numpy as np
import pytest
from support import arrays, assert_same, on, paddle

import oarlock

dist, Op, nn = paddle.distributed, paddle.distributed.ReduceOp, paddle.nn
dist.init_parallel_env()
rank, size = dist.get_rank(), dist.get_world_size()
device = paddle.get_device()
everyone = np.arange(size * size * 2, dtype="float32").reshape(size, size, 2) + 1


def expect(actual, expected):
    np.testing.assert_array_equal(np.squeeze(arrays(actual)), np.squeeze(expected))


def collectives(group):
    ranks, me, count = group.ranks, group.rank, group.nranks
    values = everyone[ranks, :count]

    def mine(dtype="float32"):
        return paddle.to_tensor(values[me]).astype(dtype)

    for op, combine in {Op.SUM: np.sum, Op.MAX: np.max, Op.PROD: np.prod, Op.AVG: np.mean}.items():
        dist.all_reduce(x := mine(), op, group)
        expect(x, combine(values, 0))
    for dtype in "float16", "int64":
        dist.all_reduce(x := mine(dtype), group=group, sync_op=False)
        expect(x, values.sum(0))
    dist.reduce(x := mine(), ranks[-1], group=group)
    expect(x, values.sum(0) if rank == ranks[-1] else values[me])
    dist.reduce_scatter(x := paddle.zeros([2]), list(mine()), group=group)
    expect(x, values.sum(0)[me])
    dist.all_gather(parts := [], mine(), group)
    expect(parts, values)
    dist.broadcast(x := mine(), ranks[1], group)
    expect(x, values[1])
    dist.scatter(x := paddle.zeros([2]), list(mine()), ranks[1], group)
    expect(x, values[1, me])
    dist.alltoall(parts := [], list(mine()), group)
    expect(parts, values[:, me])
    batch = [
        dist.P2POp(dist.isend, mine(), ranks[(me + 1) % count], group),
        dist.P2POp(dist.irecv, x := paddle.zeros([count, 2]), ranks[me - 1], group),
    ]
    for task in dist.batch_isend_irecv(batch):
        task.wait()
    expect(x, values[me - 1])
    dist.barrier(group)


def groups_keep_their_own_order():
    pair = [dist.new_group([0, 2]) for _ in range(2)]
    if rank in (0, 2):
        tensors = [paddle.full([2], rank + 10.0 * index) for index in range(2)]
        for index in (1, 0) if rank else (0, 1):
            dist.all_reduce(tensors[index], group=pair[index], sync_op=False)
        expect(tensors, [[2, 2], [22, 22]])


def train(parallel):
    """Two replicas of a model that is split in two."""
    fleet = dist.fleet
    weights = [nn.initializer.Assign(np.random.rand(*shape)) for shape in ([3, 4], [4, 2])]
    model = nn.Sequential(nn.Linear(3, 4, weights[0]), nn.Tanh(), nn.Linear(4, 2, weights[1]))
    inputs = batch = paddle.to_tensor(np.random.rand(4, 3), "float32")
    if parallel:
        ranks, layers = fleet.get_hybrid_communicate_group(), fleet.meta_parallel
        half = ranks.get_model_parallel_rank()
        first = layers.ColumnParallelLinear(3, 4, has_bias=True, gather_output=False)
        second = layers.RowParallelLinear(4, 2, input_is_parallel=True)
        first.weight.set_value(model[0].weight.chunk(2, 1)[half].numpy())
        second.weight.set_value(model[2].weight.chunk(2, 0)[half].numpy())
        model = fleet.distributed_model(nn.Sequential(first, nn.Tanh(), second))
        batch = inputs.chunk(2)[ranks.get_data_parallel_rank()]
    optimizer = paddle.optimizer.SGD(0.1, model.parameters())
    optimizer = fleet.distributed_optimizer(optimizer) if parallel else optimizer
    for _ in range(3):
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()
    return model(inputs)


for group in [dist.new_group(ranks) for ranks in ([0, 1], list(range(1, size)), [0, size - 1])]:
    if group.is_member():
        collectives(group)
groups_keep_their_own_order()
with pytest.raises(oarlock.InvalidArgumentError, match="every rank must make every group"):
    dist.new_group([0, 1] if rank else [0, 2])
with pytest.raises(oarlock.InvalidArgumentError, match="rank 9 is listed twice, or is not among"):
    dist.new_group([0, 9])
strategy = dist.fleet.DistributedStrategy()
strategy.hybrid_configs = {"dp_degree": 2, "mp_degree": 2}
dist.fleet.init(is_collective=True, strategy=strategy)
assert_same(on(device, train, True), on("cpu", train, False), 1e-5)

# Last, since the failures stay with the work that follows them.
pairs = dist.new_group([0, 1]), dist.new_group([2, 3])
dtype, op = ("int32" if rank == 1 else "float32"), (Op.MAX if rank == 3 else Op.SUM)
cause = "rank 1 asks for the sum of i32" if rank < 2 else "rank 3 asks for the max of f32"
x = paddle.ones([2], dtype)
with pytest.raises((RuntimeError, ValueError), match=cause):
    dist.all_reduce(x, op, pairs[rank // 2])
    x.tolist()
print(f"rank {rank} is done")
