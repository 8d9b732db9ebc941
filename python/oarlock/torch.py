"""PyTorch on oarlock's allocator. Experimental: it has not yet run on a GPU."""

# This file imports nothing of the package, so that the GPU bundle can carry it alone.
from __future__ import annotations

import ctypes
import importlib
import os

__all__ = ["use_allocator"]

_HOOKS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "liboarlock_torch_hooks.so")
_installed: list[object] = []


def use_allocator() -> None:
    """Makes PyTorch take CUDA memory from each device's default pool, from now on.

    Call it before PyTorch first uses CUDA. `Tensor.record_stream`, `torch.cuda.empty_cache` and
    `torch.cuda.set_per_process_memory_fraction` keep working. For statistics, ask
    `oarlock.Device("cuda:0").pool()`.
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
    for setter, hook in (
        ("set_record_stream_fn", library.oarlock_torch_record_stream),
        ("set_reset_fn", library.oarlock_torch_empty_cache),
        ("set_memory_fraction_fn", library.oarlock_torch_set_memory_fraction),
    ):
        getattr(allocator.allocator(), setter)(ctypes.cast(hook, ctypes.c_void_p).value)
    torch.cuda.memory.change_current_allocator(allocator)
    _installed.append(allocator)
