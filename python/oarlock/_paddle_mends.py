"""Replaces the few parts of Paddle that go wrong on a plugin's device, whatever its kernels.

On other devices each replacement gives the original's results.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
from collections.abc import Callable
from typing import Any

from ._errors import InvalidArgumentError, UnsupportedError

_Function = Callable[..., Any]


def _replaces(name: str, *owners: Any) -> Callable[[_Function], None]:
    """The replacement gets the original as its first argument."""

    def replace(replacement: _Function) -> None:
        original = getattr(owners[0], name)

        @functools.wraps(original)
        def replaced(*arguments: Any, **options: Any) -> Any:
            return replacement(original, *arguments, **options)

        for owner in owners:
            setattr(owner, name, replaced)

    return replace


def mend_core(core: Any, plugin: ctypes.CDLL) -> None:
    # The kernels draw from the CPU's generator, so that is the state to seed, save and restore.
    @_replaces("default_custom_device_generator", core)
    def _(original: _Function, place: Any) -> Any:
        ours = place.get_device_type() == "oarlock"
        return core.default_cpu_generator() if ours else original(place)

    # Paddle does not tell a plugin that sends and receives are a batch.
    def mark_batch(opening: bool) -> None:
        if problem := plugin.oarlock_paddle_mark_batch(opening):
            raise InvalidArgumentError(f"batch_isend_irecv: {problem.decode(errors='replace')}")

    plugin.oarlock_paddle_mark_batch.restype = ctypes.c_char_p
    core.ProcessGroupCustom._start_coalescing = lambda group: mark_batch(True)
    core.ProcessGroupCustom._end_coalescing = lambda group, tasks=None: mark_batch(False)

    def elapsed_time(start: Any, end: Any) -> float:
        if {event.place.get_device_type() for event in (start, end)} != {"oarlock"}:
            raise UnsupportedError("elapsed_time needs two events of the device oarlock")
        handles = (ctypes.c_void_p(event.raw_event) for event in (start, end))
        milliseconds = ctypes.c_double()
        if problem := plugin.oarlock_paddle_time_between(*handles, ctypes.byref(milliseconds)):
            raise InvalidArgumentError(f"elapsed_time: {problem.decode(errors='replace')}")
        return milliseconds.value

    plugin.oarlock_paddle_time_between.restype = ctypes.c_char_p
    core.CustomDeviceEvent.elapsed_time = elapsed_time


def mend_operators(paddle: Any) -> None:
    def is_ours(tensor: Any = None) -> bool:
        """Of the current device where the tensor is absent, or is a graph's."""
        if not isinstance(tensor, paddle.Tensor):
            return bool(paddle.get_device().startswith("oarlock:"))
        place = tensor.place
        return bool(place.is_custom_place() and place.custom_device_type() == "oarlock")

    _mend_indexing(paddle, is_ours)
    _mend_copies(paddle, is_ours)
    _mend_settings(paddle, is_ours)
    _mend_optimizers(paddle._C_ops, is_ours)
    _mend_averages(paddle)
    _mend_workers(paddle)
    _mend_attention(paddle, is_ours)
    _mend_linear_algebra(paddle, is_ours)

    # Paddle asks a plugin for these only if it knows the plugin's name.
    if paddle.device.get_all_custom_device_type() == ["oarlock"]:
        asking = importlib.import_module("paddle.device.gpgpu_backend").get_device_properties
        paddle.device.get_device_properties.__globals__["_get_device_properties"] = asking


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


def _mend_indexing(paddle: Any, is_ours: _Function) -> None:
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

    @_replaces("__getitem__", paddle.Tensor)
    def _(original: _Function, tensor: Any, index: Any) -> Any:
        if found := dense_copy(tensor, index):
            tensor, _, index = found
        return original(tensor, index)

    @_replaces("__setitem__", paddle.Tensor)
    def _(original: _Function, tensor: Any, index: Any, value: Any) -> Any:
        is_constant = isinstance(value, paddle.Tensor) and value.stop_gradient
        if is_constant and is_ours(tensor) and not value.place._equals(tensor.place):
            value = value._copy_to(tensor.place, True)
        if found := dense_copy(tensor, index):
            dense, index, rest = found
            original(dense, rest, value)
            value = dense
        return original(tensor, index, value)


def _mend_copies(paddle: Any, is_ours: _Function) -> None:
    def is_strided(tensor: Any) -> bool:
        has_values = tensor.is_dense() and tensor._is_initialized()
        return bool(has_values and is_ours(tensor) and not tensor.is_contiguous())

    # Paddle would write an array's elements side by side, over the view's neighbours.
    @_replaces("set_value", paddle.Tensor)
    def _(original: _Function, tensor: Any, value: Any) -> Any:
        if not is_strided(tensor):
            return original(tensor, value)
        view = tensor.detach()
        dense = view.clone()
        original(dense, value)
        view[:] = dense
        return None

    # Paddle would write the new type's bytes over a view's base, wherever they fit.
    @_replaces("cast_", paddle._C_ops)
    def _(original: _Function, tensor: Any, dtype: Any) -> Any:
        is_eager = isinstance(tensor, paddle.Tensor) and tensor.is_dense()
        if is_eager and is_ours(tensor) and tensor._is_initialized() and dtype != tensor.dtype:
            own = tensor.detach().clone()  # get_tensor does not keep it alive
            tensor.get_tensor()._share_data_with(own.get_tensor())
        return original(tensor, dtype)

    # Paddle writes to a view with the kernel of the source's device.
    @_replaces("copy_", paddle.Tensor)
    def _(original: _Function, tensor: Any, *arguments: Any, **options: Any) -> Any:
        def moved(item: Any) -> Any:
            is_elsewhere = isinstance(item, paddle.Tensor) and not is_ours(item)
            return item._copy_to(tensor.place, True) if is_elsewhere else item

        if is_strided(tensor):
            arguments = tuple(map(moved, arguments))
            options = {name: moved(item) for name, item in options.items()}
        return original(tensor, *arguments, **options)


def _mend_settings(paddle: Any, is_ours: _Function) -> None:
    def refuse_nan_checks(flags: Any) -> None:
        if isinstance(flags, dict) and flags.get("FLAGS_check_nan_inf"):
            raise UnsupportedError(
                "FLAGS_check_nan_inf makes Paddle read the memory of the device oarlock from the "
                "host; use paddle.amp.debugging.check_numerics, or run without oarlock"
            )

    refuse_nan_checks(paddle.get_flags("FLAGS_check_nan_inf"))

    @_replaces("set_flags", paddle, paddle.base, paddle.base.framework)
    def _(original: _Function, flags: Any) -> Any:
        refuse_nan_checks(flags)
        return original(flags)

    # Paddle knows by name which plugins have bfloat16.
    casting = importlib.import_module("paddle.amp.auto_cast")
    _replaces("_is_custom_device_bfloat16_supported", casting)(lambda known: is_ours() or known())


def _mend_optimizers(operators: Any, is_ours: _Function) -> None:
    made_dense: set[str] = set()

    # Paddle adds up sparse gradients with CPU code, on the device's addresses.
    @_replaces("embedding", operators)
    def _(original: _Function, x: Any, weight: Any, padding: int, sparse: bool) -> Any:
        if sparse and is_ours(weight):
            made_dense.add(weight.name)
            sparse = False
        return original(x, weight, padding, sparse)

    def refuse_lazy_mode(weight: Any, lazy: bool) -> None:
        if lazy and weight.name in made_dense and is_ours(weight):
            raise UnsupportedError(
                f"on the device oarlock the embedding {weight.name} has a dense gradient, so Adam "
                "cannot skip the rows that a batch did not use; pass lazy_mode=False"
            )

    @_replaces("adam_", operators)
    def _(original: _Function, *arguments: Any) -> Any:
        refuse_lazy_mode(arguments[0], lazy=arguments[13])
        return original(*arguments)

    # The CPU's kernel applies lr_ratio to the weight decay alone.
    @_replaces("adamw_", operators)
    def _(original: _Function, *given: Any) -> Any:
        arguments, rate, ratio = list(given), 2, 13
        refuse_lazy_mode(arguments[0], lazy=arguments[16])
        if arguments[ratio] != 1 and is_ours(arguments[0]):
            arguments[rate], arguments[ratio] = arguments[rate] * arguments[ratio], 1.0
        return original(*arguments)


def _mend_averages(paddle: Any) -> None:
    """Paddle hands a plugin no average, so it is a sum and a division."""
    core = paddle.base.core
    core.nccl_version = lambda: 21000  # it asks before an average, even in a wheel without NCCL

    def average(name: str, original: _Function, group: Any, *given: Any, **options: Any) -> Any:
        summing = [
            core.ReduceOp.SUM if isinstance(item, core.ReduceOp) and item == item.AVG else item
            for item in given
        ]
        if all(new is old for new, old in zip(summing, given, strict=True)):
            return original(group, *given, **options)
        task, result = original(group, *summing, **options), given[0]
        if name != "reduce" or given[1] == group.rank():
            with paddle.no_grad():
                paddle.assign((result / group.size()).astype(result.dtype), result)
        return task

    for name in "all_reduce", "reduce", "reduce_scatter", "reduce_scatter_tensor":
        for method in name, f"{name}_on_calc_stream":
            _replaces(method, core.ProcessGroupCustom)(functools.partial(average, name))


def _mend_workers(paddle: Any) -> None:
    """A DataLoader's worker may free a batch's tensors before its other thread has sent them."""

    @_replaces("_flatten_batch", importlib.import_module("paddle.io.dataloader.worker"))
    def _(original: _Function, batch: Any) -> Any:
        items, structure = original(batch)
        return [x.numpy() if isinstance(x, paddle.Tensor) else x for x in items], structure


def _mend_attention(paddle: Any, is_ours: _Function) -> None:
    """Paddle takes it that a plugin has fused kernels, which the CPU lacks."""
    choices = importlib.import_module("paddle.nn.functional.sdpa")
    for name in "can_use_flash_attention", "can_use_mem_efficient_attention":
        _replaces(name, choices)(lambda original, *given: not is_ours() and original(*given))

    @_replaces("softmax_mask_fuse_upper_triangle", paddle.incubate)
    def _(original: _Function, x: Any) -> Any:
        if not is_ours(x):
            return original(x)
        return paddle.nn.functional.softmax(x + paddle.full_like(x, -float("inf")).triu(1))


def _mend_linear_algebra(paddle: Any, is_ours: _Function) -> None:
    owners = paddle.linalg, paddle.tensor, paddle.Tensor

    # It refuses any current device but the CPU and CUDA's. The tensors still decide where it runs.
    @_replaces("lstsq", *owners)
    def _(original: _Function, *arguments: Any, **options: Any) -> Any:
        if not is_ours():
            return original(*arguments, **options)
        with paddle.base.framework._dygraph_place_guard(paddle.CPUPlace()):
            return original(*arguments, **options)

    class Move(paddle.autograd.PyLayer):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, x: Any, place: Any) -> Any:
            context.origin = x.place
            return x._copy_to(place, True)

        @staticmethod
        def backward(context: Any, gradient: Any) -> Any:
            return gradient._copy_to(context.origin, True)

    # Paddle cannot take the real part of its complex gradient on a plugin's device.
    @_replaces("eig", paddle._C_ops)
    def _(original: _Function, x: Any) -> Any:
        if not paddle.in_dynamic_mode() or not is_ours(x) or x.stop_gradient or x.is_complex():
            return original(x)
        place = x.place
        with paddle.base.framework._dygraph_place_guard(paddle.CPUPlace()):
            results = original(Move.apply(x, paddle.CPUPlace()))
        return tuple(Move.apply(result, place) for result in results)
