"""What each of the ranks that mpirun starts checks. It is given no variable of Paddle's."""

import numpy as np
import pytest
from support import DTYPES, arrays, assert_same, on, paddle

import oarlock

dist, Op = paddle.distributed, paddle.distributed.ReduceOp
dist.init_parallel_env()
rank, size = dist.get_rank(), dist.get_world_size()
device = paddle.get_device()
everyone = np.arange(size * size * 2, dtype="float32").reshape(size, size, 2) + 1
after, before = (rank + 1) % size, (rank - 1) % size


def mine(dtype="float32"):
    return paddle.to_tensor(everyone[rank]).astype(dtype)


def expect(actual, expected):
    np.testing.assert_array_equal(np.squeeze(arrays(actual)), np.squeeze(expected))


def reductions():
    for op, combine in {
        Op.SUM: np.sum,
        Op.MAX: np.max,
        Op.MIN: np.min,
        Op.PROD: np.prod,
        Op.AVG: np.mean,
    }.items():
        for all_reduce in dist.all_reduce, dist.stream.all_reduce:
            all_reduce(x := mine(), op)
            np.testing.assert_allclose(x.numpy(), combine(everyone, 0), 1e-6)
    for dtype in DTYPES:
        if dtype == "int16":
            with pytest.raises(NotImplementedError, match="oarlock: collectives cannot reduce"):
                dist.all_reduce(mine(dtype))
        else:
            dist.all_reduce(x := mine(dtype))
            expect(x, everyone.all(0) if dtype == "bool" else everyone.sum(0))
    dist.reduce(x := mine(), dst=1)
    expect(x, everyone.sum(0) if rank == 1 else everyone[rank])
    dist.reduce_scatter(x := paddle.zeros([2]), list(mine()))
    expect(x, everyone.sum(0)[rank])
    dist.stream.reduce(x := mine(), dst=1, op=Op.AVG)
    expect(x, everyone.mean(0) if rank == 1 else everyone[rank])
    dist.reduce_scatter(x := paddle.zeros([2]), list(mine()), Op.AVG)
    expect(x, everyone.mean(0)[rank])
    dist.all_reduce(x := mine(), sync_op=False)  # used with no wait
    expect(x * 2, everyone.sum(0) * 2)


def movements():
    dist.all_gather(parts := [], mine())
    expect(parts, everyone)
    dist.broadcast(x := mine("int16"), src=1)
    expect(x, everyone[1])
    dist.scatter(x := paddle.zeros([2]), list(mine()), src=1)
    expect(x, everyone[1, rank])
    dist.gather(mine(), parts := [], dst=0)
    if rank == 0:
        expect(parts, everyone)
    dist.alltoall(parts := [], list(mine()))
    expect(parts, everyone[:, rank])
    x = paddle.zeros([size * (rank + 1)])
    sent = paddle.full([size * (size + 1) // 2], rank)
    dist.alltoall_single(x, sent.astype("float32"), list(range(1, size + 1)), [rank + 1] * size)
    expect(x, np.repeat(range(size), rank + 1))
    dist.all_gather_object(objects := [], {"rank": rank})
    assert objects == [{"rank": other} for other in range(size)]
    dist.barrier()


def pairs():
    x = mine()
    if rank < 2:
        dist.send(x, dst=1) if rank == 0 else dist.recv(x, src=0)
        expect(x, everyone[0])
    x, y = paddle.zeros([size, 2]), paddle.zeros([size, 2])
    batch = [
        dist.P2POp(dist.isend, mine(), after),
        dist.P2POp(dist.isend, -mine(), before),
        dist.P2POp(dist.irecv, x, before),
        dist.P2POp(dist.irecv, y, after),
    ]
    for task in dist.batch_isend_irecv(batch):
        task.wait()
    expect([x, y], [everyone[before], -everyone[after]])


def views_and_cpu_tensors():
    for x in mine(), mine().cpu():
        dist.all_reduce(x[:, 1], Op.AVG)
        dist.broadcast(x[:, 0], src=1)
        expect(x, np.stack([everyone[1, :, 0], everyone.mean(0)[:, 1]], 1))
    dist.all_reduce(x := mine().cpu())
    expect(x, everyone.sum(0))
    dist.all_gather(parts := [], mine().T)
    expect(parts, everyone.transpose(0, 2, 1))
    x = mine()
    if rank < 2:
        dist.send(x[:, 0], dst=1) if rank == 0 else dist.recv(x[:, 1], src=0)
        expect(x[:, rank], everyone[0, :, 0])
    with pytest.raises(oarlock.InvalidArgumentError, match="irecv needs a contiguous tensor"):
        dist.irecv(x[:, 1], src=before)


def groups():
    dist.all_reduce(x := mine(), group=dist.new_group(list(range(size))))
    expect(x, everyone.sum(0))


class Transposed(paddle.nn.Linear):
    def forward(self, x):
        return x @ self.weight.T + self.bias


def train(name, parallel, unused):
    nn = paddle.nn
    model = nn.Sequential(nn.Embedding(5, 4), nn.LayerNorm(4), nn.Linear(4, 3), Transposed(3, 3))
    inputs, targets = paddle.randint(0, 5, [size * 4]), paddle.rand([size * 4, 3])
    if unused:
        model.spare = model.create_parameter([2])
    optimizer = getattr(paddle.optimizer, name)(0.1, parameters=model.parameters())
    if parallel:
        model[2].bias.set_value(paddle.full([3], rank, "float32"))  # rank 0's must win
        model = paddle.DataParallel(model, find_unused_parameters=unused)
        inputs, targets = inputs[rank::size], targets[rank::size]
    losses = []
    for _ in range(4):
        loss = nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(loss.detach())
        if parallel:
            dist.all_reduce(losses[-1], Op.AVG)
    return losses, model.parameters()


def data_parallel():
    for name, unused in ("SGD", False), ("Momentum", True), ("AdamW", False):
        expected = on("cpu", train, name, False, unused)
        assert_same(on(device, train, name, True, unused), expected, 1e-4)
    with pytest.raises(oarlock.InvalidArgumentError, match="is on the CPU"):
        paddle.DataParallel(paddle.nn.Linear(2, 2).to("cpu"))


def fleet_averages_a_transposed_gradient():
    from paddle.distributed.fleet.utils.hybrid_parallel_util import fused_allreduce_gradients

    model = Transposed(2, 2)
    (model(mine()) * paddle.to_tensor([1.0, 2])).sum().backward()
    fused_allreduce_gradients(model.parameters(), None)
    np.testing.assert_allclose(model.weight.grad, np.outer([1, 2], everyone.mean(0).sum(0)), 1e-6)


def sharded_tensors_are_refused():
    mesh = dist.ProcessMesh(list(range(size)), dim_names=["x"])
    with pytest.raises(oarlock.UnsupportedError, match="fleet's parallel layers"):
        dist.shard_tensor(mine(), mesh, [dist.Shard(0)])


assert device == f"oarlock:{rank % 2}"
for check in reductions, movements, pairs, views_and_cpu_tensors, groups, data_parallel:
    check()
fleet_averages_a_transposed_gradient()
sharded_tensors_are_refused()
if rank == 0:  # it exits before this is received, unless it waits for its queued work
    dist.send(paddle.ones([1 << 18]), dst=1)
elif rank == 1:
    dist.recv(last := paddle.zeros([1 << 18]), src=0)
    assert last.min().item() == 1
print(f"rank {rank} of {size} is done")
