"""PyTorch on oarlock: as a device of its own, or with oarlock's allocator under CUDA."""

# This file imports the package only inside `register`, so that the GPU bundle can carry it alone.
from __future__ import annotations

import ctypes
import importlib
import os
from typing import Any

__all__ = ["register", "use_allocator"]

_HOOKS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "liboarlock_torch_hooks.so")
_installed: list[object] = []


class _Statistics(ctypes.Structure):
    """As the hooks declare it."""

    _fields_ = tuple(
        (name, ctypes.c_uint64)
        for name in (
            *("tensors", "peak_tensors", "allocations", "frees", "allocated_bytes", "freed_bytes"),
            *("refusals", "in_use_bytes", "peak_in_use_bytes", "reserved_bytes"),
            *("peak_reserved_bytes", "driver_allocations"),
        )
    )


def _figure(current: int = 0, peak: int = 0, allocated: int = 0, freed: int = 0) -> dict[str, int]:
    return {"current": current, "peak": peak, "allocated": allocated, "freed": freed}


def _in_pytorchs_form(ours: _Statistics) -> dict[str, Any]:
    """What has no counterpart in our pools is 0, as it is under PyTorch's cudaMallocAsync."""
    count = ours.tensors, ours.peak_tensors, ours.allocations, ours.frees
    used = ours.in_use_bytes, ours.peak_in_use_bytes, ours.allocated_bytes, ours.freed_bytes
    figures = {
        **dict.fromkeys(("allocation", "active"), count),
        **dict.fromkeys(("allocated_bytes", "active_bytes", "requested_bytes"), used),
        "reserved_bytes": (ours.reserved_bytes, ours.peak_reserved_bytes),
        **dict.fromkeys(("segment", "inactive_split", "inactive_split_bytes"), ()),
    }
    return {
        **{
            name: {"all": _figure(*values), "large_pool": _figure(), "small_pool": _figure()}
            for name, values in figures.items()
        },
        "oversize_allocations": _figure(),
        "oversize_segments": _figure(),
        "max_split_size": -1,
        "num_ooms": ours.refusals,
        "num_device_alloc": ours.driver_allocations,
        "num_device_free": 0,
        "num_alloc_retries": 0,
        "num_oom_rejections": 0,
        "num_sync_all_streams": 0,
    }


def _answer_statistics(core: Any, library: ctypes.CDLL) -> None:
    """A pluggable allocator has no hooks for statistics, and PyTorch's calls for them raise.

    Each function of `torch.cuda` and `torch.accelerator` looks one of these up in `torch._C` when
    it is called, so those that a program has already imported by name are served too.
    """

    def call(hook: Any, device: int, *outputs: object) -> None:
        # Programs ask about every GPU, and a context would take memory on each.
        if not core._cuda_hasPrimaryContext(device):
            return
        hook.restype = ctypes.c_char_p
        if (failure := hook(device, *outputs)) is not None:
            raise RuntimeError(failure.decode(errors="replace"))

    def read(device: int) -> dict[str, Any]:
        statistics = _Statistics()
        call(library.oarlock_torch_statistics, device, ctypes.byref(statistics))
        return _in_pytorchs_form(statistics)

    def reset_peaks(device: int) -> None:
        call(library.oarlock_torch_reset_peaks, device)

    def reset_totals(device: int) -> None:
        call(library.oarlock_torch_reset_totals, device)

    for name, answer in (
        ("_cuda_memoryStats", read),
        ("_cuda_resetPeakMemoryStats", reset_peaks),
        ("_cuda_resetAccumulatedMemoryStats", reset_totals),
        ("_accelerator_getDeviceStats", read),
        ("_accelerator_resetPeakStats", reset_peaks),
        ("_accelerator_resetAccumulatedStats", reset_totals),
    ):
        if hasattr(core, name):
            setattr(core, name, answer)


def register() -> None:
    """Gives PyTorch the device "oarlock", and the module `torch.oarlock`.

    Its devices are those that OARLOCK_DEVICES names, which must be sim or cpu, and otherwise the
    simulator's. The first call for a release of PyTorch compiles an extension.
    """
    from ._torch import registration

    registration.register()


def use_allocator() -> None:
    """Makes PyTorch take CUDA memory from each device's default pool, from now on.

    Experimental: it has not yet run on a GPU.

    Call it before PyTorch first uses CUDA. `Tensor.record_stream`, `torch.cuda.graph`,
    `torch.cuda.empty_cache` and `torch.cuda.set_per_process_memory_fraction` keep working.
    `torch.cuda.memory_allocated` and the other statistics describe the pool, and lack of memory is
    `torch.OutOfMemoryError`.
    """
    if _installed:
        return
    torch = importlib.import_module("torch")
    if not torch.backends.cuda.is_built():
        raise RuntimeError("this build of PyTorch has no CUDA, so it has no allocator to replace")
    if torch.cuda.is_initialized():
        raise RuntimeError("call oarlock.torch.use_allocator() before PyTorch first uses CUDA")
    if torch.cuda.device_count() == 0:
        raise RuntimeError("PyTorch sees no CUDA device to allocate on; `oarlock info` says why")
    allocator = torch.cuda.memory.CUDAPluggableAllocator(
        _HOOKS, "oarlock_torch_allocate", "oarlock_torch_free"
    )
    library = ctypes.CDLL(_HOOKS)
    hooks = {
        "set_record_stream_fn": library.oarlock_torch_record_stream,
        "set_reset_fn": library.oarlock_torch_empty_cache,
        "set_memory_fraction_fn": library.oarlock_torch_set_memory_fraction,
    }
    for_graphs = {
        "set_begin_allocate_to_pool": library.oarlock_torch_begin_capture,
        "set_end_allocate_to_pool_fn": library.oarlock_torch_end_capture,
        "set_release_pool": library.oarlock_torch_release_pool,
    }
    # Without these, as before PyTorch 2.3, allocating in a capture raises.
    if all(hasattr(allocator.allocator(), setter) for setter in for_graphs):
        hooks |= for_graphs
    for setter, hook in hooks.items():
        getattr(allocator.allocator(), setter)(ctypes.cast(hook, ctypes.c_void_p).value)
    torch.cuda.memory.change_current_allocator(allocator)
    _answer_statistics(getattr(torch, "_C", None), library)
    _installed.append(allocator)
