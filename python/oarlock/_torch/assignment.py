"""`x[index] = value`, where PyTorch treats CUDA apart, and so waits otherwise than for us."""

from __future__ import annotations

import functools
from typing import Any

import torch

from . import native
from .registration import NAME

_Base = torch._C.TensorBase


def _copies_numbers() -> bool:
    """Older releases make a CPU tensor of a number, and the host waits for its copy."""
    with torch.inference_mode(False), torch.enable_grad():
        probe = torch.zeros((), device="cpu", requires_grad=True).clone()
        probe[...] = 1
    return "Copy" in probe.grad_fn.name()


def _kept_on_device(index: Any, tensor: Any) -> Any:
    """An index of one element, whose value the host does not need."""
    if type(index) is tuple:
        return tuple(_kept_on_device(part, tensor) for part in index)
    is_scalar = type(index) is torch.Tensor and index.dim() == 0
    if is_scalar and index.dtype in (torch.int32, torch.int64) and index.device == tensor.device:
        return index if torch._C._is_alias_of(index, tensor) else index[None]
    return index


def _is_element_for(value: Any, tensor: Any) -> bool:
    return (
        type(value) is torch.Tensor
        and (value.dim(), value.device, value.dtype) == (0, tensor.device, tensor.dtype)
        and not torch._C._is_alias_of(value, tensor)
    )


def install() -> None:
    copies_numbers, keeps_indices = _copies_numbers(), native.release(torch) >= (2, 16)

    @functools.wraps(_Base.__setitem__)
    def assign(self: Any, index: Any, value: Any) -> None:
        if (
            type(self) in (torch.Tensor, torch.nn.Parameter)
            and _Base.device.__get__(self).type == NAME
        ):
            is_number = isinstance(value, int | float | complex)
            if copies_numbers and is_number:
                value = torch.scalar_tensor(value, dtype=self.dtype, device="cpu")
            elif keeps_indices and (is_number or _is_element_for(value, self)):
                index = _kept_on_device(index, self)
        _Base.__setitem__(self, index, value)

    if copies_numbers or keeps_indices:
        torch.Tensor.__setitem__ = assign
