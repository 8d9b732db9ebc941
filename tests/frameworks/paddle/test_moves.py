"""Programs whose tensors are not all on one device."""

import copy

import numpy as np
import pytest
from support import QUICK, assert_as_on_cpu, paddle, run

CROSSINGS = [("cpu", "oarlock:0"), ("oarlock:0", "cpu"), ("oarlock:0", "oarlock:1")]


def leaf(place, values=(1.0, 2.0)):
    return paddle.to_tensor(values, place=place, stop_gradient=False)


def test_backward_passes_over_three_places_give_the_cpus_values():
    count = 50 if QUICK else 1000
    run(f"import mixing; assert mixing.check(range({count})) > {count} * 0.8", seconds=900)


@pytest.mark.parametrize(("here", "there"), CROSSINGS)
def test_a_gradient_follows_a_move_back(here, there):
    x = leaf(here)
    loss = (x * x).to(there, "float64").sum() * 3
    loss.backward(retain_graph=True)
    loss.backward()
    assert (x.grad.tolist(), x.grad.dtype, x.grad.place) == ([12, 24], x.dtype, x.place)
    with pytest.raises(SystemError, match="retain_graph"):
        loss.backward()


@pytest.mark.parametrize(("here", "there"), CROSSINGS)
def test_a_moved_leaf_trains_and_its_source_gets_the_gradients_too(here, there):
    source = leaf(here)
    moved = source.to(there)
    optimizer = paddle.optimizer.SGD(0.125, [moved])
    for _ in range(2):
        for _ in range(2):
            moved.square().sum().backward()
        assert moved.grad.place == moved.place
        optimizer.step()
        optimizer.clear_grad()
    assert moved.is_leaf
    assert copy.deepcopy(moved).tolist() == [0.25, 0.5]
    assert (source.grad.tolist(), source.grad.place) == ([6, 12], source.place)


def test_a_copy_on_the_cpu_holds_none_of_the_devices_memory():
    before = paddle.device.memory_allocated()
    x = leaf("oarlock", np.ones(1 << 16, "float32"))
    copies = x.cpu(), (x + 1).cpu()
    del x
    assert paddle.device.memory_allocated() - before < 1 << 16
    assert [item.sum().item() for item in copies] == [1 << 16, 2 << 16]


def test_a_move_records_nothing_where_no_gradient_is_wanted():
    x = leaf("oarlock")
    with paddle.no_grad():
        moved = x.cpu()
    (moved * 2).sum().backward()
    assert x.grad is None


def test_a_real_operand_of_a_complex_product_gets_a_real_gradient():
    def program():
        x = paddle.rand([2, 2])
        x.stop_gradient = False
        z = paddle.complex(paddle.rand([2, 2]), paddle.rand([2, 2]))
        (x @ z + z @ x.T).abs().sum().backward()
        assert x.grad.place == x.place
        return x.grad

    assert_as_on_cpu(program)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_gradient_from_the_cpu_is_added_on_the_device(dtype):
    x = paddle.ones([2], dtype)
    x.stop_gradient = False
    for place in "oarlock", "cpu", "oarlock":
        x.backward(paddle.ones([2], dtype).to(place))
        assert x.grad.place == x.place
    assert x.grad.tolist() == [3, 3]


def test_sparse_gradients_on_the_cpu_add_to_the_devices():
    def rows(weight, place="cpu"):
        words = paddle.to_tensor([1, 1], place=place)
        return paddle.nn.functional.embedding(words, weight, sparse=True).sum()

    for place in "cpu", "oarlock":
        weight = leaf(place, [[1.0], [2]])
        rows(weight.cpu()).backward()
        rows(weight.cpu(), "oarlock").backward()
        (weight.sum() + rows(weight.cpu()) + weight.to("oarlock").sum()).backward()
        rows((weight * 2).cpu()).backward()
        assert weight.grad.tolist() == [[2], [12]]


def test_a_view_on_the_cpu_takes_the_devices_values():
    def program():
        x = paddle.rand([3, 4]).cpu()
        x[:, 1].multiply_(paddle.rand([3]))
        x.T.subtract_(paddle.rand([4, 3]))
        x[:, 2].set_value(paddle.rand([3]))
        assert x.place.is_cpu_place()
        return x

    assert_as_on_cpu(program)


@pytest.mark.parametrize(("here", "there"), CROSSINGS)
def test_sparse_tensors_move(here, there):
    dense = leaf(here, [[0.0, 2], [3, 0]])
    for sparse in dense.to_sparse_csr(), dense.to_sparse_coo(2):
        moved = sparse.to(there).to_dense()
        assert (moved.tolist(), moved.place) == (dense.tolist(), dense.to(there).place)
    moved.square().sum().backward()
    assert dense.grad.tolist() == [[0, 4], [6, 0]]


def test_a_tensors_device_names_its_place():
    x = paddle.ones([2]).to("oarlock:1")
    assert (x.device, x.device.type, x.device.index) == ("oarlock:1", "oarlock", 1)
    assert (
        paddle.zeros([2], device=x.device).place == paddle.ones([2]).to(x.device).place == x.place
    )
    with paddle.device("oarlock:1"):
        assert paddle.ones([2]).place == x.place
    assert paddle.get_device() == "oarlock:0"


@pytest.mark.parametrize(("here", "there"), CROSSINGS)
@pytest.mark.parametrize("write", ["set_value", "copy_"])
def test_a_view_is_written_from_a_view_on_another_place(here, there, write):
    values = np.arange(12, dtype="float32").reshape(4, 3)
    for index in np.s_[1:4], np.s_[1:4, ::-1]:
        base, source = paddle.zeros([5, 4]).to(here), paddle.to_tensor(values, place=there).T
        getattr(base[index], write)(source)
        expected = np.zeros([5, 4], "float32")
        expected[index] = values.T
        assert base.tolist() == expected.tolist()
        assert not source.is_contiguous()


@pytest.mark.parametrize(("here", "current"), CROSSINGS)
def test_set_value_leaves_a_tensor_where_it_is(here, current):
    base = paddle.zeros([2, 2]).to(here)
    paddle.set_device(current)
    base[0].set_value(np.array([1, 2], "float32"))
    base[:, 1].set_value(np.array([3, 4], "float32"))
    assert base.tolist() == [[1, 3], [0, 4]]


@pytest.mark.parametrize("moved", ["model", "input", "gradient"])
def test_a_graph_on_the_cpu_takes_the_devices_tensors(moved):
    def program():
        device = paddle.get_device()
        paddle.set_device("cpu")
        model = paddle.nn.Linear(4, 2)
        parts = {"model": model, "input": paddle.rand([3, 4]), "gradient": paddle.rand([3, 2])}
        parts[moved] = parts[moved].to(device)
        y = paddle.jit.to_static(model, full_graph=True)(parts["input"])
        y.backward(parts["gradient"])
        return y, model.weight.grad

    assert_as_on_cpu(program)


@pytest.mark.parametrize("place", ["cpu", "oarlock"])
def test_a_data_loader_delivers_a_views_values(place):
    columns = paddle.arange(6.0).reshape([3, 2]).to(place).T
    loader = paddle.io.DataLoader(paddle.io.TensorDataset([columns]), batch_size=None)
    assert [item.tolist() for (item,) in loader] == [[0, 2, 4], [1, 3, 5]]
