"""The memory statistics of `torch.cuda`, for a device's default pool."""

from __future__ import annotations

from typing import Any

import torch

from .._errors import InvalidArgumentError
from .naming import index_of
from .registration import served

__all__ = [
    "empty_cache",
    "get_allocator_backend",
    "get_per_process_memory_fraction",
    "max_memory_allocated",
    "max_memory_cached",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_cached",
    "memory_reserved",
    "memory_stats",
    "memory_stats_as_nested_dict",
    "memory_summary",
    "reset_accumulated_memory_stats",
    "reset_max_memory_allocated",
    "reset_max_memory_cached",
    "reset_peak_memory_stats",
    "set_per_process_memory_fraction",
]


def memory_stats(device: Any = None) -> dict[str, int]:
    return dict(torch.accelerator.memory_stats(index_of(device)))


def memory_stats_as_nested_dict(device: Any = None) -> dict[str, Any]:
    return dict(torch._C._accelerator_getDeviceStats(index_of(device)))


def memory_allocated(device: Any = None) -> int:
    return served[index_of(device)].pool().stats().in_use_bytes


def max_memory_allocated(device: Any = None) -> int:
    return served[index_of(device)].pool().stats().peak_in_use_bytes


def memory_reserved(device: Any = None) -> int:
    return served[index_of(device)].pool().stats().reserved_bytes


def max_memory_reserved(device: Any = None) -> int:
    return served[index_of(device)].pool().stats().peak_reserved_bytes


def reset_peak_memory_stats(device: Any = None) -> None:
    torch._C._accelerator_resetPeakStats(index_of(device))


def reset_accumulated_memory_stats(device: Any = None) -> None:
    torch._C._accelerator_resetAccumulatedStats(index_of(device))


memory_cached, max_memory_cached = memory_reserved, max_memory_reserved
reset_max_memory_allocated = reset_max_memory_cached = reset_peak_memory_stats


def memory_summary(device: Any = None, abbreviated: bool = False) -> str:
    return (
        f"Memory of device {index_of(device)}, in bytes\n"
        f"Allocated: {memory_allocated(device)}, at most {max_memory_allocated(device)}\n"
        f"Reserved:  {memory_reserved(device)}, at most {max_memory_reserved(device)}\n"
    )


def empty_cache() -> None:
    torch._C._accelerator_emptyCache()


def get_allocator_backend() -> str:
    return "native"


def mem_get_info(device: Any = None) -> tuple[int, int]:
    memory = served[index_of(device)].memory()
    return memory.driver_free_bytes, memory.driver_total_bytes


def set_per_process_memory_fraction(fraction: float, device: Any = None) -> None:
    if not 0 <= fraction <= 1:
        raise InvalidArgumentError(f"Invalid fraction value: {fraction}. Allowed range: 0~1")
    served[index_of(device)].set_memory_limit(int(fraction * mem_get_info(device)[1]))


def get_per_process_memory_fraction(device: Any = None) -> float:
    memory = served[index_of(device)].memory()
    return memory.total_bytes / memory.driver_total_bytes
