"""`torch.cuda.cudart()`: the few functions of CUDA's runtime that scripts call directly."""

from __future__ import annotations

import ctypes
import enum
from typing import Any

from . import memory, native
from .patching import replace_in_cuda
from .refusals import refusal


class _Status(enum.IntEnum):
    success = 0
    invalid_value = 1
    host_memory_already_registered = 712
    host_memory_not_registered = 713


class _Runtime:
    cudaError = _Status

    def __init__(self) -> None:
        self._registered: dict[int, int] = {}

    def cudaHostRegister(self, address: int, size: int, flags: int) -> _Status:
        if address <= 0 or size <= 0:
            return _Status.invalid_value
        end = address + size
        if any(start < end and address < stop for start, stop in list(self._registered.items())):
            return _Status.host_memory_already_registered
        try:
            native.call("pin", ctypes.c_void_p(address), ctypes.c_size_t(size))
        except RuntimeError:
            return _Status.invalid_value
        self._registered[address] = end
        return _Status.success

    def cudaHostUnregister(self, address: int) -> _Status:
        if self._registered.pop(address, None) is None:
            return _Status.host_memory_not_registered
        native.call("unpin", ctypes.c_void_p(address))
        return _Status.success

    def cudaMemGetInfo(self, device: int) -> tuple[int, int]:
        return memory.mem_get_info(device)

    def cudaGetErrorString(self, status: int) -> str:
        return _Status(status).name.replace("_", " ")

    def cudaProfilerStart(self) -> _Status:
        """These only tell NVIDIA's profiler, if one is attached, when to look."""
        return _Status.success

    cudaProfilerStop = cudaProfilerStart

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("cuda"):
            raise AttributeError(name)
        return refusal(name, "use the functions of torch.cuda")


def install() -> None:
    runtime = _Runtime()
    replace_in_cuda({"cudart": lambda: runtime, "_cudart": runtime})
