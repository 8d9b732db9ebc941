"""Seeded backward passes whose tensors and gradients are spread over the CPU and two devices.

Each gives the same values as when all three places are the CPU.
"""

import random

import numpy as np
from support import assert_same, on, paddle

PLACES = "cpu", "oarlock:0", "oarlock:1"


class Astray(paddle.autograd.PyLayer):
    """Its result and its gradient each go to a place of their own."""

    @staticmethod
    def forward(context, x, there, back):
        context.back = back
        return (x * 2).to(there)

    @staticmethod
    def backward(context, gradient):
        return (gradient * 2).to(context.back)


def program(seed, places):
    draw, values = random.Random(seed), np.random.default_rng(seed)
    dtype, complex_dtype = draw.choice([("float32", "complex64"), ("float64", "complex128")])

    def place():
        return draw.choice(places)

    def constant(**options):
        return paddle.to_tensor(values.uniform(-1, 1, [3, 3]), dtype, place(), **options)

    def hooked(x, _):
        x, there = x * 1.5, place()
        x.register_hook(lambda gradient: (gradient * 0.5).to(there))
        return x

    def written(x, y):
        x = x * 1.5
        x[1] = y[0]
        return x

    steps = [
        lambda x, _: x.to(place()),
        lambda x, _: x.T.to(place()),
        lambda x, _: x.cpu(),
        lambda x, _: x.to(place(), "float64").to(place(), dtype),
        lambda x, _: x.tanh(),
        lambda x, _: x.T,
        lambda x, _: x[[2, 0, 0]],
        lambda x, _: Astray.apply(x, place(), place()),
        lambda x, _: x * constant(),
        lambda x, _: constant() - x,
        lambda x, y: x + y,
        lambda x, y: x * y[1],
        lambda x, y: x @ y / 2,
        lambda x, y: (x * 0.5).add_(y),
        lambda x, y: paddle.concat([x, y])[2:5],
        lambda x, y: paddle.add_n([x, y, x]),
        lambda x, y: paddle.where(constant() > 0, x, y),
        lambda x, y: paddle.stack([x.unbind()[0], *y.unbind()[1:]]),
        lambda x, y: paddle.nn.functional.linear(x, y, x[0]),
        lambda x, y: (x @ y.astype(complex_dtype)).real() / 2,
        hooked,
        written,
    ]
    paddle.set_device(place())
    leaves, results = [constant(stop_gradient=False) for _ in range(3)], []
    for _ in range(3):
        tensors = [*leaves]
        for _ in range(draw.randint(2, 7)):
            tensors.append(draw.choice(steps)(draw.choice(tensors), draw.choice(tensors)))
        ends = [tensors[-1].sin(), draw.choice(tensors).cos()]
        weights, way = [constant(), constant()], draw.randrange(4)
        if way == 0:
            (ends[0].sum() + ends[1].mean()).backward()
        elif way == 1:
            paddle.autograd.backward(ends, weights)
        else:
            slopes = paddle.grad(ends, leaves, weights, create_graph=way == 3, allow_unused=True)
            slopes = [slope for slope in slopes if slope is not None]
            results += slopes
            if way == 3:
                sum(slope.square().sum() for slope in slopes).backward()
        results += [leaf.grad.clone() for leaf in leaves if leaf.grad is not None]
        if draw.random() < 0.3:
            draw.choice(leaves).clear_gradient(draw.random() < 0.5)
    return results


def check(seeds):
    compared = 0
    for seed in seeds:
        print("seed", seed, flush=True)
        try:
            expected = on("cpu", program, seed, ["cpu"] * len(PLACES))
        except RuntimeError:  # some of Paddle's operators have no second derivative
            continue
        assert_same(on("oarlock", program, seed, PLACES), expected, 1e-4)
        compared += 1
    return compared
