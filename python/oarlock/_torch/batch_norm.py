"""The operators of `nn.SyncBatchNorm`, which PyTorch has only for CUDA. Axis 1 is the channels."""

from __future__ import annotations

from typing import Any

import torch

Tensor = Any


def _wide(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _other_axes(values: Tensor) -> list[int]:
    return [0, *range(2, values.dim())]


def _spread(per_channel: Tensor, values: Tensor) -> Tensor:
    return per_channel.reshape(-1, *[1] * (values.dim() - 2))


def _statistics(values: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(_wide(values), _other_axes(values), correction=0)
    return mean, (variance + epsilon).rsqrt()


def _merge_statistics(
    values: Tensor,
    means: Tensor,
    inverse_deviations: Tensor,
    running_mean: Tensor | None,
    running_variance: Tensor | None,
    momentum: float,
    epsilon: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    """Each rank has a row."""
    counts = counts.to(means.dtype)[:, None]
    total = counts.sum()
    mean = (means * counts).sum(0) / total
    variances = inverse_deviations.pow(-2) - epsilon
    squares = ((variances + (means - mean).square()) * counts).sum(0)
    for running, latest in ((running_mean, mean), (running_variance, squares / (total - 1))):
        if running is not None:
            running.lerp_(latest.to(running.dtype), momentum)
    return mean, (squares / total + epsilon).rsqrt()


def _normalize(
    values: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    inverse_deviation: Tensor,
    epsilon: float,
) -> Tensor:
    scale = inverse_deviation if weight is None else inverse_deviation * weight
    result = (values - _spread(mean, values)) * _spread(scale, values)
    return (result if bias is None else result + _spread(bias, values)).to(values.dtype)


def _sum_gradients(
    gradient: Tensor,
    values: Tensor,
    mean: Tensor,
    inverse_deviation: Tensor,
    weight: Tensor | None,
    *wanted: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    plain = _wide(gradient).sum(_other_axes(values))
    centered = (gradient * (values - _spread(mean, values))).sum(_other_axes(values))
    dtype = plain.dtype if weight is None else weight.dtype
    return plain, centered, (centered * inverse_deviation).to(dtype), plain.to(dtype, copy=True)


def _input_gradient(
    gradient: Tensor,
    values: Tensor,
    mean: Tensor,
    inverse_deviation: Tensor,
    weight: Tensor | None,
    plain_sum: Tensor,
    centered_sum: Tensor,
    counts: Tensor,
) -> Tensor:
    total = counts.sum()
    slope = _spread(centered_sum / total * inverse_deviation.square(), values)
    rest = gradient - _spread(plain_sum / total, values) - (values - _spread(mean, values)) * slope
    scale = inverse_deviation if weight is None else inverse_deviation * weight
    return (rest * _spread(scale, values)).to(values.dtype)


KERNELS = {
    "batch_norm_stats": _statistics,
    "batch_norm_gather_stats_with_counts": _merge_statistics,
    "batch_norm_elemt": _normalize,
    "batch_norm_backward_reduce": _sum_gradients,
    "batch_norm_backward_elemt": _input_gradient,
}
