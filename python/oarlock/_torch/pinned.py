"""The ways to pinned memory that pass no operator: `tolist`, `apply_`, saving, and NumPy."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._diagnostics import race_checking
from .._imports import after_import
from . import native
from .registration import NAME


def touch(
    operation: str,
    address: int,
    sizes: Sequence[int],
    strides: Sequence[int],
    element_bytes: int,
    type_name: str,
    *,
    write: bool = False,
    only_ask: bool = False,
) -> int:
    """Reports it if the host's access is a race. Strides are in bytes.

    With `only_ask`, returns 0 for no race, and otherwise a number that the host's waits change.
    """
    address += sum((size - 1) * step for size, step in zip(sizes, strides, strict=True) if step < 0)
    numbers, stamp = ctypes.c_int64 * len(sizes), ctypes.c_uint64()
    native.call(
        "touch",
        *(operation.encode(), ctypes.c_void_p(address), write),
        *(numbers(*sizes), numbers(*map(abs, strides)), len(sizes)),
        *(element_bytes, type_name.encode(), ctypes.byref(stamp) if only_ask else None),
    )
    return stamp.value


def is_watched(tensor: Any) -> bool:
    return race_checking() and bool(tensor.is_cpu and tensor.is_pinned())


def _touch_tensor(operation: str, tensor: Any, *, write: bool = False) -> None:
    if isinstance(tensor, torch.Tensor) and is_watched(tensor):
        size, name = tensor.element_size(), str(tensor.dtype).removeprefix("torch.")
        strides = [step * size for step in tensor.stride()]
        touch(operation, tensor.data_ptr(), tensor.shape, strides, size, name, write=write)


def _writing_by_element(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def watched(*arguments: Any, **options: Any) -> Any:
        for index, value in enumerate(arguments):
            _touch_tensor(method.__name__, value, write=index == 0)
        return method(*arguments, **options)

    return watched


def _watch_safetensors(module: Any) -> None:
    def saving(save: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(save)
        def watched(tensors: Any, *arguments: Any, **options: Any) -> Any:
            for tensor in tensors.values() if isinstance(tensors, dict) else ():
                _touch_tensor("safetensors", tensor)
            return save(tensors, *arguments, **options)

        return watched

    module.save, module.save_file = saving(module.save), saving(module.save_file)


def _note_saving(storage: Any) -> None:
    """Is asked where each saved storage lies, and leaves the answer to others."""
    if storage.device.type == "cpu" and race_checking():
        touch("torch.save", storage.data_ptr(), [storage.nbytes()], [1], 1, "uint8")


def watch_numpy() -> None:
    if importlib.util.find_spec("numpy") is not None:
        from .pinned_array import watch_conversions

        watch_conversions()


def install() -> None:
    base = torch._C.TensorBase

    @functools.wraps(base.tolist)
    def tolist(self: Any) -> Any:
        values = base.tolist(self)
        _touch_tensor("tolist", self)
        return values

    @functools.wraps(base.numpy)
    def numpy(self: Any, *, force: bool = False) -> Any:
        try:
            array = base.numpy(self, force=force)
        except TypeError as error:
            error.args = (str(error).replace(f"{NAME}:", f"{self.device.type}:"),)
            raise
        if not is_watched(self):
            return array
        from .pinned_array import PinnedArray

        return PinnedArray.over(array)

    torch.Tensor.tolist = tolist
    for name in ("apply_", "map_", "map2_"):
        setattr(torch.Tensor, name, _writing_by_element(getattr(base, name)))
    after_import("safetensors.torch", _watch_safetensors)
    if importlib.util.find_spec("numpy") is not None:
        torch.Tensor.numpy = numpy
    torch.serialization.register_package(1, _note_saving, lambda storage, location: None)
