"""The ways to pinned memory that pass no operator: `tolist`, saving, and NumPy."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
from collections.abc import Sequence
from typing import Any

import torch

from .._diagnostics import race_checking
from . import native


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
        if is_watched(self):
            size, name = self.element_size(), str(self.dtype).removeprefix("torch.")
            strides = [step * size for step in self.stride()]
            touch("tolist", self.data_ptr(), self.shape, strides, size, name)
        return values

    @functools.wraps(base.numpy)
    def numpy(self: Any, *, force: bool = False) -> Any:
        array = base.numpy(self, force=force)
        if not is_watched(self):
            return array
        from .pinned_array import PinnedArray

        return PinnedArray.over(array)

    torch.Tensor.tolist = tolist
    if importlib.util.find_spec("numpy") is not None:
        torch.Tensor.numpy = numpy
    torch.serialization.register_package(1, _note_saving, lambda storage, location: None)
