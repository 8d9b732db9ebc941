"""Views share their base's memory exactly where they do on the CPU."""

import random

import numpy as np
import pytest
from support import DTYPES, QUICK, assert_as_on_cpu, assert_same, on, paddle


def values(draw, shape, dtype="float64"):
    count = int(np.prod(shape))
    numbers = np.array([draw.randint(1, 9) for _ in range(count)], "float32").reshape(shape)
    return paddle.to_tensor(numbers).astype(dtype)


def any_slice(draw, length):
    start = draw.randrange(length)
    if draw.random() < 0.2:
        return slice(start, None, -draw.randint(1, 2))
    return slice(start, draw.randint(start + 1, length), draw.randint(1, 3))


def any_basic_index(draw, x):
    index = [
        draw.choice([slice(None), any_slice(draw, length), draw.randrange(-length, length)])
        for length in x.shape[: draw.randint(1, x.ndim)]
    ]
    return tuple(index + draw.choice([[], [None], [...]]))


def any_index(draw, x):
    rows = draw.sample(range(x.shape[0]), draw.randint(1, x.shape[0]))
    columns = paddle.to_tensor(draw.sample(range(x.shape[-1]), 1))
    return draw.choice(
        [
            *[any_basic_index(draw, x)] * 3,
            rows,
            paddle.to_tensor(rows),
            paddle.to_tensor(rows[0]),
            (..., columns),
            paddle.to_tensor([row in rows for row in range(x.shape[0])]),
            values(draw, x.shape) > 4,
            True,
        ]
    )


def any_view(draw, x):
    if x.ndim == 0:
        return x.unsqueeze(0)
    axis = draw.randrange(x.ndim)
    length = x.shape[axis]
    return draw.choice(
        [
            *[lambda: x[any_basic_index(draw, x)]] * 4,
            lambda: x.transpose(draw.sample(range(x.ndim), x.ndim)),
            lambda: x.reshape([length, -1]),
            lambda: x.flatten(axis),
            lambda: x.squeeze(),
            lambda: x.unsqueeze(axis) if x.ndim < 5 else x,
            lambda: draw.choice(x.split(length, axis)),
            lambda: draw.choice(x.split([1, length - 1], axis)) if length > 1 else x,
            lambda: draw.choice(x.unbind(axis)),
            lambda: x.diagonal(0, 0, -1) if x.ndim > 1 else x,
            lambda: x.unfold(axis, 1, 2) if x.ndim < 5 else x,
            lambda: x.as_strided([2, 2], [1, 5], 8 * draw.randrange(4)) if x.size > 40 else x,
            lambda: x.view([-1]) if x.is_contiguous() else x,
        ]
    )()


def needs_a_copy(x):
    """On the CPU itself, indexing a view with a list or a mask overruns memory."""
    return x.place.is_cpu_place() and not x.is_contiguous()


def take(x, index):
    return (x.clone() if needs_a_copy(x) else x)[index]


def put(x, index, value):
    target = x.clone() if needs_a_copy(x) else x
    target[index] = value
    if target is not x:
        x[:] = target
    return x


def any_write(draw, x):
    other = values(draw, x.shape, x.dtype)
    if x.ndim == 0:
        return x.add_(other)
    index = any_index(draw, x)
    like = values(draw, take(x, index).shape, x.dtype)
    return draw.choice(
        [
            lambda: put(x, index, draw.randint(1, 9)),
            lambda: put(x, index, like),
            lambda: put(x, index, like.numpy()),
            lambda: put(x, index, values(draw, [], x.dtype)),
            lambda: put(x, index, take(x, index) + like),
            lambda: x.add_(other),
            lambda: x.subtract_(other[-1]),
            lambda: x.multiply_(x),
            lambda: x.scale_(2, 1),
            lambda: x.clip_(3, 6),
            lambda: x.fill_(4),
            lambda: x.zero_(),
            lambda: x.masked_fill_(other > 4, 1),
            lambda: x.cumsum_(0),
            lambda: x.copy_(other, True),
            lambda: paddle.assign(other, x),
        ]
    )()


def attempt(step, *arguments):
    """Paddle refuses some of these, which it must then do on both devices."""
    try:
        return step(*arguments)
    except (ValueError, RuntimeError, IndexError):
        return None


def write_through_views(seed):
    draw = random.Random(seed)
    tensors = [values(draw, [3, 4, 5], draw.choice(["float64", "int64"]))]
    written = []
    for _ in range(6):
        tensors.append(any_view(draw, draw.choice(tensors[-2:])))
        written.append(attempt(any_write, draw, draw.choice(tensors[-2:])) is None)
    return tensors, written


def differentiate_views(seed):
    draw = random.Random(seed)
    leaf = values(draw, [3, 4, 5])
    leaf.stop_gradient = False
    for _ in range(2):  # the second time adds to the gradient
        views = [leaf]
        for _ in range(3):
            views.append(any_view(draw, draw.choice(views)))
        changed = views[-1] * 2
        if changed.ndim:
            index = tuple(part for part in any_basic_index(draw, changed) if part is not None)
            changed[index] = changed[index] * 3
            views.append(take(changed, any_index(draw, changed)))
        sum((x * values(draw, x.shape)).sum() for x in views[draw.randrange(1, 4) :]).backward()
    return leaf.grad


@pytest.mark.parametrize("program", [write_through_views, differentiate_views])
def test_random_views_behave_as_on_the_cpu(program):
    for seed in range(100 if QUICK else 1000):
        try:
            assert_as_on_cpu(program, seed)
        except AssertionError as error:
            raise AssertionError(f"with seed {seed}") from error


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_written_through_a_view(dtype):
    def program():
        base = paddle.zeros([3, 4], dtype)
        base[1][::2] = paddle.ones([2], dtype)
        base.T[3].fill_(1)
        return base, base.T.contiguous()

    expected = np.array([[0, 0, 0, 1], [1, 0, 1, 1], [0, 0, 0, 1]])
    base, transposed = on("oarlock", program)
    assert (base == expected).all()
    assert (transposed == expected.T).all()


def test_an_operator_in_place_keeps_the_address():
    x = paddle.ones([4])
    address, half = x.data_ptr(), x[2:]
    x.add_(x).exp_().log_()
    assert x.data_ptr() == address
    assert half.tolist() == pytest.approx([2, 2])


def test_a_transposed_gradient_accumulates():
    def program():
        x, weights = paddle.zeros([2, 2]), paddle.to_tensor([[1.0, 2], [3, 4]])
        x.stop_gradient = False
        for view in x.T, x, x.T:
            (view * weights).sum().backward()
        return x.grad

    assert_same(on("oarlock", program), [np.array([[3, 8], [7, 12]], "float32")])


def test_views_of_another_dtype_share_memory():
    def program():
        x = paddle.arange(8, dtype="float32").reshape([4, 2])
        paddle.as_complex(x)[1:3].multiply_(paddle.to_tensor(1j))
        x.view("int32")[0].zero_()
        return x, paddle.as_complex(x).imag()

    assert_as_on_cpu(program)


def test_rows_of_a_large_tensor_are_written_alone():
    def program():
        x = paddle.arange(1 << 19, dtype="float32").reshape([512, -1])
        x[300].scale_(2)
        x[:, 7].fill_(-1)
        put(x[100:, 5:], [3, 9], 8.0)
        return x, x[200:][[1, 4]]

    assert_as_on_cpu(program)


@pytest.mark.parametrize(
    "index",
    [
        np.s_[::-2, [0, 2]],
        np.s_[[2, 0], ..., 3:0:-1],
        np.s_[np.eye(4, dtype=bool), ::-1],
        np.s_[1, [3, 1], ::-1],
        np.s_[[1, 3]],
        np.s_[1:, [3]],
        np.s_[2:, -1, [0, 3]],
        np.s_[[0, 2], 1:3, -2],
        np.s_[1::5, :, [2]],
        np.s_[:, [True, False, True, False]],
    ],
    ids=range(10),
)
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_lists_and_masks_index_views_as_in_numpy(index, axes):
    expected = np.arange(64.0).reshape(4, 4, 4)
    base = paddle.to_tensor(expected)
    view, theirs = base.transpose(axes), expected.transpose(axes)
    assert view[index].tolist() == theirs[index].tolist()
    leaf, chosen = paddle.to_tensor(expected, stop_gradient=False), np.zeros_like(expected)
    leaf.transpose(axes)[index].sum().backward()
    chosen.transpose(axes)[index] = 1
    assert leaf.grad.tolist() == chosen.tolist()
    view[index] = -view[index]
    theirs[index] *= -1
    assert base.tolist() == expected.tolist()


def test_a_view_takes_values_from_the_cpu():
    x, ones = paddle.zeros([3, 4]), paddle.ones([3]).cpu()
    x[:, 0].copy_(ones, True)
    x[:, 1] = ones * 2
    x[:, 2].set_value(np.full(3, 3, "float32"))
    x[:, 3].add_((ones * 4).cpu())
    assert x.tolist() == [[1, 2, 3, 4]] * 3
    x[1].set_value(np.zeros(4, "float32"))
    x[2, ::3].set_value(paddle.to_tensor([5.0, 6], place="cpu"))
    assert x.tolist() == [[1, 2, 3, 4], [0, 0, 0, 0], [5, 2, 3, 6]]


@pytest.mark.parametrize("dtype", ["float64", "int32", "float16"])
@pytest.mark.parametrize("index", [(), 1, (slice(None), 1)])
def test_casting_a_view_in_place_leaves_its_base_alone(dtype, index):
    values = np.arange(12, dtype="float32").reshape(3, 4)
    base = paddle.to_tensor(values)
    view = base[index] if index else base.reshape([3, 4])
    view.cast_(dtype)
    assert view.numpy().dtype == dtype
    assert view.tolist() == values[index].tolist()
    assert base.tolist() == values.tolist()


def test_a_copy_may_overlap_its_source():
    x = paddle.arange(6)
    x[1:].copy_(x[:-1], False)
    assert x.tolist() == [0, 0, 1, 2, 3, 4]
