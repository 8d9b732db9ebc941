"""Replaces the few parts of Paddle that go wrong on a plugin's device, whatever its kernels.

On other devices each replacement gives the original's results.
"""

from __future__ import annotations

import ctypes
import importlib
from typing import Any

from ._errors import InvalidArgumentError, UnsupportedError
from ._paddle_collectives import mend_collectives
from ._paddle_exchange import mend_exchange
from ._paddle_moves import mend_moves
from ._paddle_patching import Function, is_our_place, is_ours, replaces
from ._paddle_views import mend_views


def mend_core(core: Any, plugin: ctypes.CDLL) -> None:
    # The kernels draw from the CPU's generator, so that is the state to seed, save and restore.
    @replaces("default_custom_device_generator", core)
    def _(original: Function, place: Any) -> Any:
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


def mend_operators(paddle: Any, plugin: ctypes.CDLL) -> None:
    mend_views(paddle)
    mend_moves(paddle, plugin)
    mend_exchange(paddle)
    _mend_settings(paddle)
    _mend_optimizers(paddle)
    mend_collectives(paddle, plugin)
    _mend_workers(paddle)
    _mend_attention(paddle)
    _mend_linear_algebra(paddle)

    _mend_device_objects(paddle)


def _mend_device_objects(paddle: Any) -> None:
    """Paddle makes these only for the plugins whose names it knows."""
    core, device = paddle.base.core, paddle.device.Device
    device._SUPPORTED_TYPES.add("oarlock")

    def make(original: Function, kind: Any, type: Any = None, index: Any = None) -> Any:
        if isinstance(type, core.Place) and is_our_place(type):
            type = f"oarlock:{type.custom_device_id()}"
        return original(kind, type, index)

    replaces("__new__", device)(make)

    @replaces("_to_place", device)
    def _(original: Function, given: Any) -> Any:
        return core.CustomPlace("oarlock", given.index) if is_our_place(given) else original(given)

    if paddle.device.get_all_custom_device_type() == ["oarlock"]:
        asking = importlib.import_module("paddle.device.gpgpu_backend").get_device_properties
        paddle.device.get_device_properties.__globals__["_get_device_properties"] = asking


def _mend_settings(paddle: Any) -> None:
    def refuse_nan_checks(flags: Any) -> None:
        if isinstance(flags, dict) and flags.get("FLAGS_check_nan_inf"):
            raise UnsupportedError(
                "FLAGS_check_nan_inf makes Paddle read the memory of the device oarlock from the "
                "host; use paddle.amp.debugging.check_numerics, or run without oarlock"
            )

    refuse_nan_checks(paddle.get_flags("FLAGS_check_nan_inf"))

    @replaces("set_flags", paddle, paddle.base, paddle.base.framework)
    def _(original: Function, flags: Any) -> Any:
        refuse_nan_checks(flags)
        return original(flags)

    # Paddle knows by name which plugins have bfloat16.
    casting = importlib.import_module("paddle.amp.auto_cast")
    replaces("_is_custom_device_bfloat16_supported", casting)(lambda known: is_ours() or known())


def _mend_optimizers(paddle: Any) -> None:
    operators = paddle._C_ops
    made_dense: set[str] = set()

    # Paddle can add up sparse gradients only on the CPU.
    @replaces("embedding", operators)
    def _(original: Function, x: Any, weight: Any, padding: int, sparse: bool) -> Any:
        if sparse and is_ours(weight):
            made_dense.add(weight.name)
            sparse = False
        elif isinstance(weight, paddle.Tensor) and not weight.is_leaf:
            sparse = False  # a move between places cannot pass a sparse one on
        return original(x, weight, padding, sparse)

    def refuse_lazy_mode(weight: Any, lazy: bool) -> None:
        if lazy and weight.name in made_dense and is_ours(weight):
            raise UnsupportedError(
                f"on the device oarlock the embedding {weight.name} has a dense gradient, so Adam "
                "cannot skip the rows that a batch did not use; pass lazy_mode=False"
            )

    @replaces("adam_", operators)
    def _(original: Function, *arguments: Any) -> Any:
        refuse_lazy_mode(arguments[0], lazy=arguments[13])
        return original(*arguments)

    # The CPU's kernel applies lr_ratio to the weight decay alone.
    @replaces("adamw_", operators)
    def _(original: Function, *given: Any) -> Any:
        arguments, rate, ratio = list(given), 2, 13
        refuse_lazy_mode(arguments[0], lazy=arguments[16])
        if arguments[ratio] != 1 and is_ours(arguments[0]):
            arguments[rate], arguments[ratio] = arguments[rate] * arguments[ratio], 1.0
        return original(*arguments)


def _mend_workers(paddle: Any) -> None:
    """A DataLoader's worker may free a batch's tensors before its other thread has sent them."""

    @replaces("_flatten_batch", importlib.import_module("paddle.io.dataloader.worker"))
    def _(original: Function, batch: Any) -> Any:
        items, structure = original(batch)
        return [x.numpy() if isinstance(x, paddle.Tensor) else x for x in items], structure


def _mend_attention(paddle: Any) -> None:
    """Paddle takes it that a plugin has fused kernels, which the CPU lacks."""
    choices = importlib.import_module("paddle.nn.functional.sdpa")
    for name in "can_use_flash_attention", "can_use_mem_efficient_attention":
        replaces(name, choices)(lambda original, *given: not is_ours() and original(*given))

    @replaces("softmax_mask_fuse_upper_triangle", paddle.incubate)
    def _(original: Function, x: Any) -> Any:
        if not is_ours(x):
            return original(x)
        return paddle.nn.functional.softmax(x + paddle.full_like(x, -float("inf")).triu(1))


def _mend_linear_algebra(paddle: Any) -> None:
    owners = paddle.linalg, paddle.tensor, paddle.Tensor

    # It refuses any current device but the CPU and CUDA's. The tensors still decide where it runs.
    @replaces("lstsq", *owners)
    def _(original: Function, *arguments: Any, **options: Any) -> Any:
        if not is_ours():
            return original(*arguments, **options)
        with paddle.base.framework._dygraph_place_guard(paddle.CPUPlace()):
            return original(*arguments, **options)
