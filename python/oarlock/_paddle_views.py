"""Keeps Paddle from reading or writing past the elements of a view on the device."""

from __future__ import annotations

import importlib
from typing import Any

from ._errors import UnsupportedError
from ._paddle_patching import Function, dense, is_our_place, is_ours, replaces


def mend_views(paddle: Any) -> None:
    _mend_indexing(paddle)
    _mend_copies(paddle)
    _mend_feeding(paddle)


def _is_mask(part: Any) -> bool:
    if isinstance(part, (list, tuple)):
        return bool(part) and _is_mask(part[0])
    return isinstance(part, bool) or "bool" in str(getattr(part, "dtype", ""))


def _rank_of(part: Any) -> int:
    if isinstance(part, (list, tuple, range)):
        return 1 + (_rank_of(part[0]) if part else 0)
    return int(getattr(part, "ndim", 0))


def _split(index: tuple[Any, ...]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Two indices to apply in turn: one that narrows, or is empty, and one that gathers."""
    first: list[Any] = []
    rest = list(index)
    for position, part in enumerate(index):
        if isinstance(part, slice) and any(
            x is not None for x in (part.start, part.stop, part.step)
        ):
            first.append(part)
            rest[position] = slice(None)
        elif hasattr(part, "__index__") and not _rank_of(part) and not _is_mask(part):
            first.append(slice(int(part), int(part) + 1 or None))
            rest[position] = 0
        elif part is Ellipsis:
            first.append(part)
        elif part is not None:
            first += [slice(None)] * (_rank_of(part) if _is_mask(part) else 1)
    unchanged = all(new is old for new, old in zip(rest, index, strict=True))
    return () if unchanged else tuple(first), tuple(rest)


def _mend_indexing(paddle: Any) -> None:
    """With a list or a mask, Paddle's CPU kernels overrun a view, or a slice of their own."""

    def dense_copy(tensor: Any, index: Any) -> tuple[Any, Any, Any] | None:
        """A copy of `tensor[first]`, then `first` and the rest; None where Paddle needs none."""
        parts = index if isinstance(index, tuple) else (index,)
        if not any(_rank_of(part) or _is_mask(part) for part in parts) or not is_ours(tensor):
            return None
        first, rest = _split(parts)
        if first:
            return tensor[first].clone(), first, rest
        return None if tensor.is_contiguous() else (tensor.clone(), slice(None), index)

    @replaces("__getitem__", paddle.Tensor)
    def _(original: Function, tensor: Any, index: Any) -> Any:
        if found := dense_copy(tensor, index):
            tensor, _, index = found
        return original(tensor, index)

    @replaces("__setitem__", paddle.Tensor)
    def _(original: Function, tensor: Any, index: Any, value: Any) -> Any:
        is_constant = isinstance(value, paddle.Tensor) and value.stop_gradient
        if is_constant and is_ours(tensor) and not value.place._equals(tensor.place):
            value = value._copy_to(tensor.place, True)
        if found := dense_copy(tensor, index):
            copy, index, rest = found
            original(copy, rest, value)
            value = copy
        return original(tensor, index, value)


def _mend_copies(paddle: Any) -> None:
    def has_values(item: Any) -> bool:
        return isinstance(item, paddle.Tensor) and item.is_dense() and bool(item._is_initialized())

    # Between places Paddle ignores strides, or follows them with the wrong place's kernel.
    def beside(tensor: Any, value: Any) -> Any:
        if not has_values(value) or not (is_ours(tensor) or is_ours(value)):
            return value
        if value.place._equals(tensor.place) or (tensor.is_contiguous() and value.is_contiguous()):
            return value
        return dense(value.detach())._copy_to(tensor.place, True)

    @replaces("set_value", paddle.Tensor)
    def _(original: Function, tensor: Any, value: Any) -> Any:
        if not has_values(tensor):
            return original(tensor, value)
        value = beside(tensor, value)
        if not is_ours(tensor) and not is_ours():
            return original(tensor, value)
        # Paddle would move the tensor to the current device, away from its base and its views.
        with paddle.base.framework._dygraph_place_guard(_exact(paddle, tensor.place)):
            if tensor.is_contiguous():
                return original(tensor, value)
            # And it would write an array's elements side by side, over the view's neighbours.
            view = tensor.detach()
            copy = view.clone()
            original(copy, value)
            view[:] = copy
        return None

    # Paddle would write the new type's bytes over a view's base, wherever they fit.
    @replaces("cast_", paddle._C_ops)
    def _(original: Function, tensor: Any, dtype: Any) -> Any:
        is_eager = isinstance(tensor, paddle.Tensor) and tensor.is_dense()
        if is_eager and is_ours(tensor) and tensor._is_initialized() and dtype != tensor.dtype:
            own = tensor.detach().clone()  # get_tensor does not keep it alive
            tensor.get_tensor()._share_data_with(own.get_tensor())
        return original(tensor, dtype)

    @replaces("copy_", paddle.Tensor)
    def _(original: Function, tensor: Any, *arguments: Any, **options: Any) -> Any:
        if has_values(tensor):
            arguments = tuple(beside(tensor, item) for item in arguments)
            options = {name: beside(tensor, item) for name, item in options.items()}
        return original(tensor, *arguments, **options)


def _exact(paddle: Any, place: Any) -> Any:
    """The place as its own class, which some of Paddle's functions need."""
    if place.is_custom_place():
        return paddle.CustomPlace(place.custom_device_type(), place.custom_device_id())
    return paddle.CPUPlace()


def _mend_feeding(paddle: Any) -> None:
    """A DataLoader and a predictor copy a tensor's bytes as they lie, whatever its strides."""

    @replaces("_flatten_batch", importlib.import_module("paddle.io.dataloader.dataloader_iter"))
    def _(original: Function, batch: Any) -> Any:
        items, structure = original(batch)
        return [dense(x) if isinstance(x, paddle.Tensor) else x for x in items], structure

    # Only the CPU's tensors suit a predictor on any device.
    @replaces("run", paddle.base.core.PaddleInferPredictor)
    def _(original: Function, predictor: Any, *arguments: Any, **options: Any) -> Any:
        def fed(item: Any) -> Any:
            if isinstance(item, (list, tuple)):
                return [fed(part) for part in item]
            if not isinstance(item, paddle.Tensor):
                return item
            return dense(item)._copy_to(paddle.CPUPlace(), True) if is_ours(item) else dense(item)

        options = {name: fed(item) for name, item in options.items()}
        return original(predictor, *map(fed, arguments), **options)

    @replaces("share_external_data", paddle.base.core.PaddleInferTensor)
    def _(original: Function, handle: Any, data: Any) -> Any:
        is_bare = isinstance(data, paddle.base.core.DenseTensor)
        if is_our_place(data._place()) if is_bare else paddle.is_tensor(data) and is_ours(data):
            raise UnsupportedError(
                "a predictor takes shared memory for the host's, but this tensor is on the device "
                "oarlock; pass it to run([...]), or use copy_from_cpu"
            )
        return original(handle, data)
