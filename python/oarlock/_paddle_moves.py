"""Lets gradients follow a tensor to and from the device.

Paddle's `to` and `cpu` start a new graph when they copy, so the gradients before them would be
missing without an error, where the same program on the CPU copies nothing and has them.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any

from ._errors import InvalidArgumentError
from ._paddle_patching import Function, has_values, is_our_place, is_ours, replaces


def mend_moves(paddle: Any, plugin: ctypes.CDLL) -> None:
    _mend_graph(paddle, plugin)
    _mend_sparse(paddle)
    _mend_hooks(paddle)


def _relocate(tensor: Any, place: Any) -> None:
    """A hook may not return a tensor on another place, but it may move the one that it is given."""
    if has_values(tensor):
        moved = tensor._copy_to(place, True)
        tensor.get_tensor()._share_data_with(moved.get_tensor())


def _mend_graph(paddle: Any, plugin: ctypes.CDLL) -> None:
    """It uses no PyLayer, since a second backward pass through one crashes Paddle."""
    holding_the_lock = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object, ctypes.py_object)
    pass_gradients_on = holding_the_lock(("oarlock_paddle_pass_gradients_on", plugin))

    def link(leaf: Any, source: Any) -> None:
        if problem := pass_gradients_on(leaf, source):
            raise InvalidArgumentError(f"Tensor.to: {problem.decode(errors='replace')}")

    def result_on(place: Any, source: Any) -> Any:
        moved = source.clone()
        _relocate(moved, place)
        moved._register_grad_hook(functools.partial(_relocate, place=source.place))
        return moved.clone()  # whose backward gives that hook a gradient that nothing else holds

    # Leaves carry the gradient, because an operator would serve for one backward pass only.
    def relay(source: Any, hook: Function) -> Any:
        leaf = source.detach()
        leaf.stop_gradient = False
        leaf._register_grad_hook(hook)
        link(leaf, source)
        return leaf

    def copy_of(gradient: Any) -> Any:
        return gradient.clone() if has_values(gradient) else gradient

    def linked(original: Function, source: Any, *arguments: Any, **options: Any) -> Any:
        copy = original(source, *arguments, **options)
        if source.stop_gradient or not paddle.is_grad_enabled() or not source.is_dense():
            return copy
        if copy.place._equals(source.place) or not (is_ours(source) or is_ours(copy)):
            return copy
        if not (copy.is_floating_point() or copy.is_complex()):
            return copy
        cast = source if copy.dtype == source.dtype else source.cast(copy.dtype)
        if not source.is_leaf:
            return result_on(copy.place, cast)
        # Programs move a leaf and then train the copy, so that stays a leaf with its own gradient.
        link(copy, relay(relay(cast, functools.partial(_relocate, place=source.place)), copy_of))
        return copy

    for name in "_to", "cpu", "cuda":
        replaces(name, paddle.Tensor)(linked)


def _mend_sparse(paddle: Any) -> None:
    # Paddle copies a sparse tensor as if it were dense.
    @replaces("_copy_to", paddle.Tensor)
    def _(original: Function, source: Any, place: Any, blocking: bool) -> Any:
        if not source.is_sparse() or not (is_ours(source) or is_our_place(place)):
            return original(source, place, blocking)
        values = source.values().to(place)
        if source.is_sparse_coo():
            indices = source.indices().to(place)
            return paddle._C_ops.sparse_sparse_coo_tensor(values, indices, source.shape)
        rows, columns = source.crows().to(place), source.cols().to(place)
        make = paddle.base.core.eager.sparse_csr_tensor
        return make(rows, columns, values, source.shape, source.stop_gradient)


def _mend_hooks(paddle: Any) -> None:
    # Paddle refuses a hook's result that is not where the gradient was.
    @replaces("register_hook", paddle.Tensor)
    def _(original: Function, tensor: Any, hook: Function) -> Any:
        def in_place(gradient: Any) -> Any:
            result = hook(gradient)
            if isinstance(result, paddle.Tensor) and (is_ours(gradient) or is_ours(result)):
                return result.to(gradient.place)
            return result

        return original(tensor, in_place if callable(hook) else hook)
