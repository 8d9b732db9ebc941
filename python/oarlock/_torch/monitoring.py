"""What scripts log about a GPU. None of it may stop a script before its races are found."""

from __future__ import annotations

import functools
import sys
from typing import Any

import torch

from . import memory
from .naming import index_of
from .patching import replace_in_cuda
from .registration import served


def _no_reading(device: Any = None) -> int:
    index_of(device)
    return 0


def _device_memory_used(device: Any = None) -> int:
    free, total = memory.mem_get_info(device)
    return total - free


def _list_gpu_processes(device: Any = None) -> str:
    return f"GPU:{index_of(device)}\nthis process uses {_device_memory_used(device)} bytes"


def _host_statistics() -> dict[str, Any]:
    """What has no counterpart in our pools is 0."""
    ours = served[0].pool("host").stats()

    def figure(current: int = 0, peak: int = 0) -> dict[str, int]:
        return {"current": current, "peak": peak, "allocated": 0, "freed": 0}

    return {
        "allocated_bytes": figure(ours.reserved_bytes, ours.peak_reserved_bytes),
        "active_bytes": figure(ours.in_use_bytes, ours.peak_in_use_bytes),
        "allocations": figure(),
        "active_requests": figure(),
        "num_host_alloc": ours.driver_allocations,
        "num_host_free": 0,
    }


@functools.cache
def _say_that_snapshots_are_empty() -> None:
    print("oarlock: PyTorch's memory snapshots are empty here", file=sys.stderr)


def _snapshot(*arguments: object) -> dict[str, Any]:
    _say_that_snapshots_are_empty()
    return {"segments": [], "device_traces": [[] for _ in served]}


def install() -> None:
    sensors = "utilization", "memory_usage", "temperature", "power_draw", "clock_rate"
    replace_in_cuda(dict.fromkeys(sensors, _no_reading))
    replace_in_cuda(
        {"device_memory_used": _device_memory_used, "list_gpu_processes": _list_gpu_processes}
    )
    core = torch._C
    core._cuda_hostMemoryStats = _host_statistics
    core._cuda_resetPeakHostMemoryStats = lambda: served[0].pool("host").reset_peaks()
    core._cuda_resetAccumulatedHostMemoryStats = lambda: None
    core._host_emptyCache = lambda: served[0].pool("host").trim()
    core._cuda_memorySnapshot = _snapshot
    core._cuda_record_memory_history = lambda *arguments, **options: None
    core._cuda_record_memory_history_legacy = lambda *arguments, **options: None
    core._cuda_attach_out_of_memory_observer = lambda observer: None
    # The CPU's transforms keep no plans.
    limits: dict[int, int] = {}
    torch._cufft_clear_plan_cache = lambda device: None
    torch.backends.cuda.cuFFTPlanCache.size = 0
    torch.backends.cuda.cuFFTPlanCache.max_size = property(
        lambda cache: limits.get(cache.device_index, 4096),
        lambda cache, limit: limits.update({cache.device_index: limit}),
    )
