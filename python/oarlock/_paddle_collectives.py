"""What Paddle's process groups lack on a plugin's device."""

from __future__ import annotations

import ctypes
import functools
import importlib
import itertools
import os
from typing import Any

from ._errors import InvalidArgumentError, UnsupportedError
from ._paddle_patching import Function, dense, has_values, is_ours, replaces
from ._paddle_ranks import launched

# Each method's argument that it writes to.
_RESULTS = {
    **dict.fromkeys(("all_reduce", "reduce", "broadcast", "recv"), 0),
    **dict.fromkeys(("all_gather", "all_gather_into_tensor", "scatter", "scatter_tensor"), 0),
    **dict.fromkeys(("reduce_scatter", "reduce_scatter_tensor"), 0),
    **dict.fromkeys(("all_to_all", "all_to_all_single", "all_to_all_tensor"), 0),
    "gather": 1,
    "send": None,
}


def mend_collectives(paddle: Any, plugin: ctypes.CDLL) -> None:
    _mend_groups(paddle, plugin)
    _mend_averages(paddle)
    _mend_operands(paddle)
    _mend_data_parallel(paddle)
    _refuse_resharding(paddle)


def _carries_groups() -> bool:
    return os.environ.get("PADDLE_XCCL_BACKEND") == "oarlock"


def _place_of_rank(paddle: Any) -> Any:
    if is_ours():
        return paddle.base.framework._get_paddle_place(paddle.get_device())
    return paddle.CustomPlace("oarlock", paddle.distributed.ParallelEnv().device_id)


def _mend_groups(paddle: Any, plugin: ctypes.CDLL) -> None:
    groups = importlib.import_module("paddle.distributed.collective")
    plugin.oarlock_paddle_announce_group.restype = ctypes.c_char_p

    # new_group calls this on every rank, member or not.
    @replaces("_add_new_group", groups)
    def _(original: Function, group: Any) -> None:
        original(group)
        is_partial = 1 < len(group.ranks) < launched().size
        if not (is_partial and _carries_groups() and groups._group_map_backend[group] == "xccl"):
            return
        place, members = _place_of_rank(paddle), (ctypes.c_int * len(group.ranks))(*group.ranks)
        announce = plugin.oarlock_paddle_announce_group
        if problem := announce(place.get_device_id(), group.id, members, len(members)):
            raise InvalidArgumentError(f"new_group: {problem.decode(errors='replace')}")
        if group.is_member():  # Paddle connects a group at its first use
            paddle.distributed.all_reduce(paddle.zeros([1], device=place), group=group)


def _mend_averages(paddle: Any) -> None:
    """Paddle hands a plugin no average, so it is a sum and a division."""
    core = paddle.base.core
    core.nccl_version = lambda: 21000  # it asks before an average, even in a wheel without NCCL

    def average(name: str, original: Function, group: Any, *given: Any, **options: Any) -> Any:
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
            replaces(method, core.ProcessGroupCustom)(functools.partial(average, name))


def _mend_operands(paddle: Any) -> None:
    """A group takes only dense tensors on the device, so others go through a copy that is."""

    def suits(item: Any) -> bool:
        if not isinstance(item, paddle.Tensor) or not has_values(item):
            return True
        return not item.place.is_cpu_place() and (not is_ours(item) or item.is_contiguous())

    def stand_in(item: Any, copies: list[tuple[Any, Any]]) -> Any:
        if isinstance(item, list):
            return [stand_in(part, copies) for part in item]
        if suits(item):
            return item
        copy = dense(item.detach())
        if not is_ours(copy):
            copy = copy._copy_to(_place_of_rank(paddle), True)
        copies.append((item.detach(), copy))
        return copy

    def call(name: str, original: Function, group: Any, *given: Any, **options: Any) -> Any:
        if not _carries_groups():
            return original(group, *given, **options)
        results: list[tuple[Any, Any]] = []
        arguments = [
            stand_in(item, results if position == _RESULTS[name] else [])
            for position, item in enumerate(given)
        ]
        # Copying the result back waits for it, while the peer may be waiting for this rank's send.
        if results and name == "recv" and not options.get("sync_op", all(given[2:])):
            raise InvalidArgumentError(
                "irecv needs a contiguous tensor on the device oarlock, but this one has the "
                f"strides {given[0].strides} and is on {given[0].place}; use recv, or receive into "
                "a new tensor"
            )
        task = original(group, *arguments, **options)
        for tensor, copy in results:
            tensor.copy_(copy)
        return task

    groups = paddle.base.core.ProcessGroupCustom
    for name in _RESULTS:
        for method in name, f"{name}_on_calc_stream":
            if hasattr(groups, method):
                replaces(method, groups)(functools.partial(call, name))


def _mend_data_parallel(paddle: Any) -> None:
    # Paddle averages a copy of a strided gradient, such as that of `weight.T`, and then drops it.
    def densify(gradient: Any) -> Any:
        return dense(gradient) if has_values(gradient) else None

    @replaces("init_reducer", paddle.DataParallel)
    def _(original: Function, model: Any) -> Any:
        for parameter in model.parameters():
            if parameter.stop_gradient:
                continue
            if is_ours(parameter):
                parameter._register_grad_hook(densify)
            elif is_ours() and parameter.place.is_cpu_place():
                raise InvalidArgumentError(
                    f"DataParallel averages gradients on the device oarlock, but {parameter.name} "
                    'is on the CPU; call model.to("oarlock") first'
                )
        return original(model)

    # fleet packs gradients together, and unpacks their average as if each were contiguous.
    @replaces("_coalesce_tensors", importlib.import_module("paddle.distributed.parallel"))
    def _(original: Function, buckets: Any) -> Any:
        for tensor in itertools.chain(*buckets.values()):
            if is_ours(tensor) and tensor.is_dense() and not tensor.is_contiguous():
                copy = tensor.detach().clone()
                tensor.get_tensor()._share_data_with(copy.get_tensor())
        return original(buckets)


def _refuse_resharding(paddle: Any) -> None:
    def refuse(original: Function, *arguments: Any, **options: Any) -> Any:
        try:
            return original(*arguments, **options)
        except NotImplementedError as error:
            if "in reshard only supported on" not in str(error) or not is_ours():
                raise
            raise UnsupportedError(
                "Paddle cannot split a distributed tensor on a plugin's device, such as oarlock; "
                "use fleet's parallel layers, or group_sharded_parallel"
            ) from error

    api = importlib.import_module("paddle.distributed.auto_parallel.api")
    for name in "shard_tensor", "reshard":
        replaces(name, api, paddle.distributed)(refuse)
