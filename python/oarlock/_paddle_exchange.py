"""DLPack and pinned memory, which Paddle has only for the devices that it knows."""

from __future__ import annotations

import importlib
from typing import Any

from ._errors import UnsupportedError
from ._paddle_patching import Function, dense, is_our_place, is_ours, replaces

_HOST = 1, 0
_EXTENSION_DEVICE = 12
_MAKERS = {
    "paddle.tensor.creation": "tensor full full_like ones ones_like zeros zeros_like eye arange "
    "empty empty_like",
    "paddle.tensor.random": "rand randn randperm",
    "paddle.audio.functional.window": "_apply_window_postprocess",
}


def mend_exchange(paddle: Any) -> None:
    _mend_export(paddle)
    _mend_import(paddle)
    _mend_pinning(paddle)


def _mend_export(paddle: Any) -> None:
    @replaces("__dlpack_device__", paddle.Tensor)
    def _(original: Function, tensor: Any) -> Any:
        if not is_ours(tensor):
            return original(tensor)
        return _EXTENSION_DEVICE, tensor.place.custom_device_id()

    # A copy that nobody asked for would lose the other library's writes.
    def export(original: Function, tensor: Any, dl_device: Any = None, copy: Any = None) -> Any:
        place = tensor._place()
        if not is_our_place(place):
            return original(tensor, dl_device=dl_device, copy=copy)
        if dl_device is None or dl_device[0] != _HOST[0] or copy is False:
            raise BufferError(
                f"oarlock: DLPack cannot share a tensor on oarlock:{place.custom_device_id()}, "
                "because Paddle has no DLPack device for a plugin; pass tensor.cpu(), or let "
                'from_dlpack copy it with device="cpu"'
            )
        on_host = dense(paddle.Tensor(tensor, place=place)).cpu()
        return original(on_host.get_tensor())

    for name in "_to_dlpack", "_to_dlpack_versioned":
        replaces(name, paddle.base.core.DenseTensor)(export)


def _mend_import(paddle: Any) -> None:
    @replaces("from_dlpack", paddle.base.core)
    def _(original: Function, capsule: Any) -> Any:
        try:
            return original(capsule)
        except NotImplementedError as error:
            if "Place is not supported" not in str(error):
                raise
            raise BufferError(
                "oarlock: Paddle can share only the host's memory through DLPack; pass the array "
                'itself with device="oarlock" to copy it, or download it first'
            ) from error

    @replaces("from_dlpack", paddle, importlib.import_module("paddle.utils.dlpack"))
    def _(original: Function, dlpack: Any, *, device: Any = None, copy: Any = None) -> Any:
        def shares(place: Any, target: Any) -> bool:
            if copy is False and not place._equals(target):
                raise BufferError(
                    f"oarlock: from_dlpack must copy from {place} to {target}; leave out copy=False"
                )
            return not copy and bool(place._equals(target))

        is_tensor = isinstance(dlpack, paddle.Tensor)
        if not (is_tensor and is_ours(dlpack)) and (device is None or not is_our_place(device)):
            return original(dlpack, device=device, copy=copy)
        source = dlpack if is_tensor else original(dlpack, device="cpu")
        if not source.stop_gradient:
            raise BufferError("oarlock: DLPack carries no gradient; pass tensor.detach()")
        target = source.place if device is None else paddle.base.framework._get_paddle_place(device)
        if shares(source.place, target):
            return source.detach()
        return dense(source)._copy_to(target, True)


def _mend_pinning(paddle: Any) -> None:
    """Paddle's pinned places are CUDA's and XPU's. The device copies from any host memory."""

    @replaces("pin_memory", paddle.Tensor)
    def _(original: Function, tensor: Any, blocking: bool = True) -> Any:
        return tensor.cpu() if is_ours(tensor) or is_ours() else original(tensor, blocking)

    def make(original: Function, *arguments: Any, **options: Any) -> Any:
        if options.get("pin_memory") and paddle.in_dynamic_mode():
            is_like_ours = bool(arguments) and is_ours(arguments[0])
            if is_like_ours or is_ours() or is_our_place(options.get("device")):
                options.update(pin_memory=False, device=paddle.CPUPlace())
        return original(*arguments, **options)

    for path, names in _MAKERS.items():
        module = importlib.import_module(path)
        for name in names.split():
            maker = getattr(module, name)
            replaces(name, module)(make)
            for owner in paddle, paddle.tensor, paddle.tensor.module:
                for alias in [alias for alias, item in vars(owner).items() if item is maker]:
                    setattr(owner, alias, getattr(module, name))

    def refuse(original: Function, place: Any) -> None:
        if is_ours():
            raise UnsupportedError(
                f"the device oarlock has no {type(place).__name__}; use paddle.CPUPlace() or "
                "Tensor.pin_memory(), since it copies from any host memory"
            )
        original(place)

    for kind in paddle.CUDAPinnedPlace, paddle.XPUPinnedPlace:
        replaces("__init__", kind)(refuse)
