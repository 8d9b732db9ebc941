"""The copies behind `nn.DataParallel`, which PyTorch has compiled only for CUDA."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

Tensor = Any


def _broadcast(tensor: Tensor, devices: Sequence[int]) -> list[Tensor]:
    return [tensor.to(device, non_blocking=True) for device in devices]


def _broadcast_coalesced(
    tensors: Sequence[Tensor], devices: Sequence[int], buffer_size: int
) -> list[list[Tensor]]:
    return [[tensor.to(device, non_blocking=True) for tensor in tensors] for device in devices]


def _scatter(
    tensor: Tensor,
    devices: Sequence[int],
    chunk_sizes: Sequence[int] | None,
    dim: int,
    streams: Sequence[Any] | None,
) -> list[Tensor]:
    chunks = (
        tensor.split(list(chunk_sizes), dim) if chunk_sizes else tensor.chunk(len(devices), dim)
    )
    copies = []
    for index, chunk in enumerate(chunks):
        with torch.cuda.stream(streams[index] if streams else None):
            copies.append(chunk.to(devices[index], non_blocking=True))
    return copies


def _gather(tensors: Sequence[Tensor], dim: int, destination: int | None) -> Tensor:
    device = "cuda" if destination is None else "cpu" if destination == -1 else destination
    return torch.cat([tensor.to(device) for tensor in tensors], dim)


def install() -> None:
    core = torch._C
    core._broadcast, core._broadcast_coalesced = _broadcast, _broadcast_coalesced
    core._scatter, core._gather = _scatter, _gather
    torch.cuda.nccl.is_available = lambda tensors: False
