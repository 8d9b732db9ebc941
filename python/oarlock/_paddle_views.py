"""Keeps Paddle from reading or writing past the elements of a view on the device."""

from __future__ import annotations

from typing import Any

from ._paddle_patching import Function, is_ours, replaces


def mend_views(paddle: Any) -> None:
    _mend_indexing(paddle)
    _mend_copies(paddle)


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
            dense, index, rest = found
            original(dense, rest, value)
            value = dense
        return original(tensor, index, value)


def _mend_copies(paddle: Any) -> None:
    def is_strided(tensor: Any) -> bool:
        has_values = tensor.is_dense() and tensor._is_initialized()
        return bool(has_values and is_ours(tensor) and not tensor.is_contiguous())

    def is_view_on_cpu(tensor: Any) -> bool:
        has_values = tensor.is_dense() and tensor._is_initialized()
        return bool(has_values and tensor.place.is_cpu_place() and not tensor.is_contiguous())

    # Paddle would write an array's elements side by side, over the view's neighbours.
    @replaces("set_value", paddle.Tensor)
    def _(original: Function, tensor: Any, value: Any) -> Any:
        if isinstance(value, paddle.Tensor) and is_ours(value) and is_view_on_cpu(tensor):
            value = value.detach().cpu()
        if not is_strided(tensor):
            return original(tensor, value)
        view = tensor.detach()
        dense = view.clone()
        original(dense, value)
        view[:] = dense
        return None

    # Paddle would write the new type's bytes over a view's base, wherever they fit.
    @replaces("cast_", paddle._C_ops)
    def _(original: Function, tensor: Any, dtype: Any) -> Any:
        is_eager = isinstance(tensor, paddle.Tensor) and tensor.is_dense()
        if is_eager and is_ours(tensor) and tensor._is_initialized() and dtype != tensor.dtype:
            own = tensor.detach().clone()  # get_tensor does not keep it alive
            tensor.get_tensor()._share_data_with(own.get_tensor())
        return original(tensor, dtype)

    # Paddle writes to a view with the kernel of the source's device.
    @replaces("copy_", paddle.Tensor)
    def _(original: Function, tensor: Any, *arguments: Any, **options: Any) -> Any:
        def moved(item: Any) -> Any:
            is_elsewhere = isinstance(item, paddle.Tensor) and not is_ours(item)
            return item._copy_to(tensor.place, True) if is_elsewhere else item

        if is_strided(tensor):
            arguments = tuple(map(moved, arguments))
            options = {name: moved(item) for name, item in options.items()}
        return original(tensor, *arguments, **options)
