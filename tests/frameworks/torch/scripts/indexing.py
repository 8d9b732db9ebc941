"""Each form of indexing, on random views, races with just the elements that it uses on the CPU."""

import random

import torch
import torch.nn.functional as F

import oarlock

SIZE = 72


def view_of(memory):
    x = memory.view(3, 4, 6)[random.randrange(2) :, :, random.randrange(2) :: random.choice((1, 2))]
    return x.permute(random.sample(range(3), 3))


def forms(shape):
    """Indices, what reads with them, and what writes the same elements."""
    axis = random.randrange(-3, 3)

    def some(size, *sizes, negative=False):
        return torch.randint(-size if negative else 0, size, sizes)

    count = random.randrange(3)
    pair = [some(shape[0], count, 1, negative=True), some(shape[2], 2, negative=True).int()]
    yield pair, lambda x, a, b: x[a, :, b], lambda x, a, b: x.__setitem__((a, slice(None), b), 1)
    yield (
        [some(shape[0], count), some(shape[1], count)],
        lambda x, a, b: x[a, b],
        lambda x, a, b: x.index_put_((a, b), x.new_ones(1), accumulate=True),
    )
    mask = torch.rand(shape[1:]) < 0.3
    mask[0, :2] = True
    yield [mask], lambda x, m: x.masked_select(m), None
    yield (
        [mask],
        lambda x, m: x[:, m],
        lambda x, m: x.__setitem__((slice(None), m), x.new_ones(shape[0], int(mask.sum()))),
    )
    sizes = [random.randint(1, size) for size in shape]
    index = some(shape[axis], *(random.choice((1, size)) for size in sizes))
    for write in (
        lambda x, i: x.scatter_(axis, i.expand(sizes), 1),
        lambda x, i: x.scatter_add_(axis, i.expand(sizes), x.new_ones(sizes)),
        lambda x, i: x.scatter_reduce_(axis, i.expand(sizes), x.new_ones(sizes), "amax"),
    ):
        yield [index], lambda x, i: x.gather(axis, i.expand(sizes)), write
    yield (
        [some(shape.numel(), count, negative=True)],
        lambda x, i: x.take(i),
        lambda x, i: x.put_(i, x.new_ones(count)),
    )
    yield (
        [some(shape[axis], count)],
        lambda x, i: x.index_select(axis, i),
        lambda x, i: x.index_fill_(axis, i, 1),
    )
    yield [some(shape[0], 1, 1)], lambda x, i: F.embedding_bag(i, x[:, 0], mode="sum"), None


def raced(action, memory, *arguments):
    """The elements that another stream may not write after it."""
    torch.oarlock.synchronize()
    action(*arguments)
    found = set()
    with torch.oarlock.stream(torch.oarlock.Stream()):
        for position, element in enumerate(memory):
            try:
                element.zero_()
            except RuntimeError as error:
                assert "race on" in str(error)
                found.add(position)
    torch.oarlock.synchronize()
    return found


def main():
    oarlock.torch.register()
    oarlock.set_race_checking(True)
    random.seed(0)
    torch.manual_seed(0)
    memory = torch.zeros(SIZE, device="oarlock")
    for _ in range(10):
        numbered = view_of(torch.arange(float(SIZE)))
        x = memory.as_strided(numbered.shape, numbered.stride(), numbered.storage_offset())
        for indices, read, write in forms(x.shape):
            expected = set(read(numbered, *indices).flatten().tolist())
            for action in filter(None, (read, write)):
                found = raced(action, memory, x, *(index.to("oarlock") for index in indices))
                assert found == expected, (action.__code__, x.shape, x.stride(), indices)

    # CUDA's kernels for these touch every element.
    first = torch.zeros(1, dtype=torch.long, device="oarlock")
    mask, one = torch.arange(SIZE, device="oarlock") == 0, memory.new_ones(1)
    for action in (
        lambda: memory.masked_fill_(mask, 1),
        lambda: memory.__setitem__(mask, 1),
        lambda: memory.masked_scatter_(mask, one),
        lambda: memory.scatter_reduce_(0, first, one, "mean"),
        lambda: memory.scatter(0, first, one),
        lambda: memory.index_put((first,), one),
    ):
        assert len(raced(action, memory)) == SIZE, action.__code__


if __name__ == "__main__":
    main()
