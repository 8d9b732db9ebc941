"""Lets gradients follow a tensor to and from the device.

Paddle's `to` and `cpu` start a new graph when they copy, so the gradients before them would be
missing without an error, where the same program on the CPU copies nothing and has them.
"""

from __future__ import annotations

import ctypes
from typing import Any

from ._errors import InvalidArgumentError
from ._paddle_patching import Function, is_our_place, is_ours, replaces


def mend_moves(paddle: Any, plugin: ctypes.CDLL) -> None:
    holding_the_lock = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object, ctypes.py_object)
    pass_gradients_on = holding_the_lock(("oarlock_paddle_pass_gradients_on", plugin))

    class Move(paddle.autograd.PyLayer):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, source: Any, values: Function) -> Any:
            context.place, context.dtype = source.place, source.dtype
            return values()

        @staticmethod
        def backward(context: Any, gradient: Any) -> Any:
            return gradient.to(context.place, context.dtype)

    def linked(original: Function, source: Any, *arguments: Any, **options: Any) -> Any:
        copy = original(source, *arguments, **options)
        if source.stop_gradient or not paddle.is_grad_enabled() or not source.is_dense():
            return copy
        if copy.place._equals(source.place) or not (is_ours(source) or is_ours(copy)):
            return copy
        if not copy._is_initialized() or not (copy.is_floating_point() or copy.is_complex()):
            return copy
        moved = Move.apply(source, copy.detach)
        if not source.is_leaf:
            return moved
        # Programs move a leaf and then train the copy, so that stays a leaf with its own gradient.
        if problem := pass_gradients_on(copy, moved):
            raise InvalidArgumentError(f"Tensor.to: {problem.decode(errors='replace')}")
        return copy

    for name in "_to", "cpu":
        replaces(name, paddle.Tensor)(linked)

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

    # Paddle refuses a hook's result that is not where the gradient was.
    @replaces("register_hook", paddle.Tensor)
    def _(original: Function, tensor: Any, hook: Function) -> Any:
        def in_place(gradient: Any) -> Any:
            result = hook(gradient)
            if isinstance(result, paddle.Tensor) and (is_ours(gradient) or is_ours(result)):
                return result.to(gradient.place)
            return result

        return original(tensor, in_place if callable(hook) else hook)
