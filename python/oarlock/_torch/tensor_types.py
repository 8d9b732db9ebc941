"""`torch.cuda.FloatTensor` and its kin, which older scripts use as types and as factories."""

from __future__ import annotations

from typing import Any

import torch

from .registration import NAME

_Base = torch._C.TensorBase
_KINDS = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")


class _TensorType(type):
    dtype: Any
    is_cuda, is_sparse, layout = True, False, torch.strided

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and value.is_cuda and value.dtype == cls.dtype

    def __call__(cls, *arguments: Any, device: Any = None) -> Any:
        device = "cuda" if device is None else device
        if len(arguments) != 1 or isinstance(arguments[0], int):
            return torch.empty(arguments or (0,), dtype=cls.dtype, device=device)
        if isinstance(arguments[0], torch.Size):
            return torch.empty(arguments[0], dtype=cls.dtype, device=device)
        return torch.as_tensor(arguments[0], dtype=cls.dtype, device=device)


def _ours(given: Any) -> _TensorType | None:
    if isinstance(given, str) and given.startswith("torch.cuda."):
        given = getattr(torch.cuda, given.removeprefix("torch.cuda."), None)
    return given if isinstance(given, _TensorType) else None


def _type(self: Any, dtype: Any = None, non_blocking: bool = False, **options: Any) -> Any:
    if dtype is None:
        return _Base.type(self).replace(f".{NAME}.", ".cuda.")
    if (wanted := _ours(dtype)) is None:
        return _Base.type(self, dtype, non_blocking, **options)
    return self.to(self.device if self.is_cuda else "cuda", wanted.dtype, non_blocking, **options)


def install() -> None:
    for name in (f"{kind}Tensor" for kind in _KINDS):
        fields = {"dtype": getattr(torch, name).dtype, "__module__": "torch.cuda"}
        setattr(torch.cuda, name, _TensorType(name, (), fields))
    set_default = torch.set_default_tensor_type
    default: _TensorType | None = None

    def new_tensor(cls: Any, *arguments: Any, **options: Any) -> Any:
        """`torch.Tensor(...)` follows the default type, and no default device."""
        if (
            cls is not torch.Tensor
            or default is None
            or options
            or any(map(torch.is_tensor, arguments))
        ):
            return _Base.__new__(cls, *arguments, **options)
        return default(*arguments)

    def set_default_tensor_type(given: Any) -> None:
        nonlocal default
        wanted = _ours(given)
        set_default(given if wanted is None else getattr(torch, wanted.__name__))
        torch.set_default_device(wanted and "cuda")
        if (default := wanted) is not None:
            torch.Tensor.__new__ = staticmethod(new_tensor)

    torch.Tensor.type, torch.set_default_tensor_type = _type, set_default_tensor_type
