"""`torch.oarlock`: for our devices, what `torch.cuda` is for CUDA's."""

from __future__ import annotations

import os
import uuid
from dataclasses import dataclass
from typing import Any

import torch

from . import memory, native
from .memory import *  # noqa: F403
from .naming import index_of
from .registration import served
from .streams import (
    Event,
    Stream,
    StreamContext,
    current_stream,
    default_stream,
    set_stream,
    stream,
)

__all__ = [
    "Event",
    "Stream",
    "StreamContext",
    "_initialized",
    "_is_in_bad_fork",
    "_lazy_init",
    "_sleep",
    "can_device_access_peer",
    "current_device",
    "current_stream",
    "default_generators",
    "default_stream",
    "device",
    "device_count",
    "device_of",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "get_rng_state",
    "get_rng_state_all",
    "init",
    "initial_seed",
    "ipc_collect",
    "is_available",
    "is_bf16_supported",
    "is_current_stream_capturing",
    "is_initialized",
    "is_tf32_supported",
    "manual_seed",
    "manual_seed_all",
    "seed",
    "seed_all",
    "set_device",
    "set_rng_state",
    "set_rng_state_all",
    "set_stream",
    "stream",
    "synchronize",
]
__all__ += memory.__all__

_initialized = True
_process = os.getpid()


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return not _is_in_bad_fork()


def _is_in_bad_fork() -> bool:
    return os.getpid() != _process


def init() -> None:
    """There is nothing left to do after `register`."""


def ipc_collect() -> None:
    """No memory is shared with other processes, so there is none to collect."""


_lazy_init = init


def device_count() -> int:
    return len(served)


def current_device() -> int:
    return index_of(None)


def set_device(device: Any) -> None:
    torch._C._accelerator_setDeviceIndex(index_of(device))


class device(torch.cuda.device):
    """Makes a device current during a `with` block. A negative index does nothing."""

    def __init__(self, device: Any) -> None:
        self.idx = -1 if isinstance(device, int) and device < 0 else index_of(device)
        self.prev_idx = -1

    def __enter__(self) -> None:
        self.prev_idx = current_device()
        set_device(self.idx)

    def __exit__(self, *exception: object) -> None:
        if self.idx >= 0:
            set_device(self.prev_idx)


class device_of(device):
    """The same, for the device of a tensor or storage."""

    def __init__(self, obj: Any) -> None:
        super().__init__(-1 if obj.device.type in ("cpu", "meta") else obj.device)


def synchronize(device: Any = None) -> None:
    torch._C._accelerator_synchronizeDevice(index_of(device))


def _sleep(cycles: int) -> None:
    """Work that takes no time, since a race is found however the work is timed."""
    native.call("sleep")


def is_current_stream_capturing() -> bool:
    return False


def can_device_access_peer(device: Any, peer_device: Any) -> bool:
    one, other = served[index_of(device)], served[index_of(peer_device)]
    return one != other and one.can_access(other)


class _Uuid(uuid.UUID):
    @property
    def bytes(self) -> Any:
        """A list of numbers, as PyTorch's is."""
        return list(super().bytes)


@dataclass(frozen=True)
class DeviceProperties:
    """Past the first four, these are a GPU's of compute capability 8.0, for scripts that ask."""

    name: str
    total_memory: int
    uuid: _Uuid
    pci_bus_id: int
    major: int = 8
    minor: int = 0
    multi_processor_count: int = 108
    max_threads_per_multi_processor: int = 2048
    max_threads_per_block: int = 1024
    regs_per_multiprocessor: int = 65536
    shared_memory_per_block: int = 48 << 10
    shared_memory_per_block_optin: int = 163 << 10
    shared_memory_per_multiprocessor: int = 164 << 10
    clock_rate: int = 1_410_000
    memory_clock_rate: int = 1_593_000
    memory_bus_width: int = 5120
    L2_cache_size: int = 40 << 20
    warp_size: int = 32
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    pci_device_id: int = 0
    pci_domain_id: int = 0
    xcc_count: int | None = None

    @property
    def gcnArchName(self) -> str:
        return self.name


def get_device_properties(device: Any = None) -> DeviceProperties:
    ours = served[index := index_of(device)]
    name = f"oarlock {ours.id}"
    identity = _Uuid(int=uuid.uuid5(uuid.NAMESPACE_OID, name).int)
    return DeviceProperties(name, ours.info.memory_bytes, identity, index + 1)


def get_device_name(device: Any = None) -> str:
    return get_device_properties(device).name


def get_device_capability(device: Any = None) -> tuple[int, int]:
    properties = get_device_properties(device)
    return properties.major, properties.minor


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return True


def is_tf32_supported() -> bool:
    return False


def get_amp_supported_dtype() -> list[Any]:
    return [torch.float16, torch.bfloat16]


default_generators = tuple(map(torch.ops.oarlock.default_generator, range(len(served))))


def manual_seed(seed: int) -> None:
    default_generators[current_device()].manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    for generator in default_generators:
        generator.manual_seed(int(seed))


def seed() -> None:
    default_generators[current_device()].seed()


def seed_all() -> None:
    manual_seed_all(default_generators[0].seed())


def initial_seed() -> int:
    return int(default_generators[current_device()].initial_seed())


def get_rng_state(device: Any = None) -> Any:
    return default_generators[index_of(device)].get_state()


def get_rng_state_all() -> list[Any]:
    return [generator.get_state() for generator in default_generators]


def set_rng_state(new_state: Any, device: Any = None) -> None:
    default_generators[index_of(device)].set_state(new_state.cpu())


def set_rng_state_all(new_states: Any) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
