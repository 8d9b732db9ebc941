"""Operators that PyTorch expects of an accelerator, and has no fitting CPU kernel for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from . import batch_norm

Tensor = Any
_library = torch.library.Library("aten", "IMPL")


def _plus(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias.to(gates.dtype)


def _lstm_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    cell: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    gates = _plus(hidden_gates, hidden_bias) + _plus(input_gates, input_bias)
    entering, forgetting, candidate, leaving = gates.chunk(4, 1)
    cell = forgetting.sigmoid() * cell.to(gates.dtype) + entering.sigmoid() * candidate.tanh()
    return leaving.sigmoid() * cell.tanh(), cell, gates.new_empty(0)


def _gru_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    hidden: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    given = _plus(input_gates, input_bias).chunk(3, 1)
    kept = _plus(hidden_gates, hidden_bias).chunk(3, 1)
    reset, update = (kept[0] + given[0]).sigmoid(), (kept[1] + given[1]).sigmoid()
    candidate = (given[2] + kept[2] * reset).tanh()
    return (hidden.to(candidate.dtype) - candidate) * update + candidate, hidden.new_empty(0)


def _dropout(values: Tensor, chance: float, training: bool | None) -> tuple[Tensor, Tensor]:
    """The CPU's kernel takes no generator, so it would draw from the CPU's."""
    mask = torch.empty_like(values, dtype=torch.bool)
    if training is False:
        return values.clone(), mask.fill_(True)
    mask.bernoulli_(1 - chance)
    return (values * mask).mul_(0 if chance == 1 else 1 / (1 - chance)), mask


def _trace(matrix: Tensor) -> Tensor:
    """As CUDA's, which reads only the diagonal."""
    if matrix.dim() != 2:
        raise RuntimeError(f"trace: expected a matrix, but got tensor with dim {matrix.dim()}")
    return matrix.diagonal().sum()


def _with_result_type(product: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For `out_dtype`, which follows the operands."""

    def kernel(*arguments: Any, **options: Any) -> Tensor:
        *operands, dtype = arguments
        return product(*(operand.to(dtype) for operand in operands), **options)

    return kernel


def install() -> None:
    for key in ("PrivateUse1", "AutogradPrivateUse1"):  # autograd then follows their parts
        _library.impl("_thnn_fused_lstm_cell", _lstm_cell, key)
        _library.impl("_thnn_fused_gru_cell", _gru_cell, key)
    _library.impl("native_dropout", _dropout, "PrivateUse1")
    _library.impl("trace", _trace, "PrivateUse1")
    for name in ("mm", "bmm", "addmm", "baddbmm"):
        for overload in ("dtype", "dtype_out"):
            _library.impl(
                f"{name}.{overload}", _with_result_type(getattr(torch, name)), "PrivateUse1"
            )
    for name, kernel in batch_norm.KERNELS.items():
        _library.impl(name, kernel, "PrivateUse1")
