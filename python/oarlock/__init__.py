"""A device runtime: one API for streams, memory and collectives on many vendors' accelerators.

>>> stream = Stream("cpu")
>>> buffer = stream.empty(2, "uint8")
>>> stream.fill(buffer, 7)
>>> list(buffer.tobytes())
[7, 7]
"""

import atexit as _atexit
import importlib as _importlib
import os as _os
import sys as _sys
from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import _arguments, _callbacks, _core, _multiprocessing, _wheels, cpu, sim
from ._buffer import Buffer
from ._communicator import Communicator
from ._context import Context, current_context, from_dlpack, set_default_context
from ._device import (
    FEATURES,
    BackendStatus,
    Device,
    DeviceInfo,
    MemoryInfo,
    backends,
    current_device,
    default_device,
    devices,
    load_plugin,
    selected_devices,
    set_current_device,
    shutdown,
)
from ._diagnostics import (
    RaceReport,
    RacingAccess,
    TraceRange,
    check_races,
    collect_races,
    next_race,
    race_checking,
    set_log_handler,
    set_race_checking,
    start_trace,
    stop_trace,
    trace,
)
from ._errors import (
    DeadlockError,
    DeviceLostError,
    Error,
    ForkedError,
    InterruptedError,
    InvalidArgumentError,
    NotFoundError,
    OutOfMemoryError,
    RaceError,
    TaskFailedError,
    TimeoutError,
    UnsupportedError,
    VendorError,
)
from ._gemm import Matrix, gemm, gemm_provider, gemm_support
from ._graph import Graph, GraphInfo
from ._parts import Blocks, Piece, Strided
from ._pool import LabelUsage, Pool, PoolStats
from ._program import Access, HostLaunch, Kernel, Program, reads, writes
from ._recording import Recording
from ._stream import Event, Rows, Stream, Task
from ._support import format_bytes, parse_bytes
from ._ticket import Ticket
from ._wheels import get_include, get_library

__all__ = [
    "FEATURES",
    "Access",
    "BackendStatus",
    "Blocks",
    "Buffer",
    "Communicator",
    "Context",
    "DeadlockError",
    "Device",
    "DeviceInfo",
    "DeviceLostError",
    "Error",
    "Event",
    "ForkedError",
    "Graph",
    "GraphInfo",
    "HostLaunch",
    "InterruptedError",
    "InvalidArgumentError",
    "Kernel",
    "LabelUsage",
    "Matrix",
    "MemoryInfo",
    "NotFoundError",
    "OutOfMemoryError",
    "Piece",
    "Pool",
    "PoolStats",
    "Program",
    "RaceError",
    "RaceReport",
    "RacingAccess",
    "Recording",
    "Rows",
    "Stream",
    "Strided",
    "Task",
    "TaskFailedError",
    "Ticket",
    "TimeoutError",
    "TraceRange",
    "UnsupportedError",
    "VendorError",
    "backends",
    "check_races",
    "collect_races",
    "cpu",
    "current_context",
    "current_device",
    "default_device",
    "devices",
    "format_bytes",
    "from_dlpack",
    "gemm",
    "gemm_provider",
    "gemm_support",
    "get_include",
    "get_library",
    "load_plugin",
    "next_race",
    "parse_bytes",
    "race_checking",
    "reads",
    "selected_devices",
    "set_current_device",
    "set_default_context",
    "set_log_handler",
    "set_race_checking",
    "shutdown",
    "sim",
    "start_trace",
    "stop_trace",
    "trace",
    "writes",
]
__version__ = _core.version

_core.install(_callbacks.make_error, _callbacks.run_callback, _os.path.dirname(__file__) + _os.sep)
_core.follow_package_folders(_wheels.package_folders)
_multiprocessing.register()


def _exception_ended_program() -> bool:
    # Consoles, Tkinter and test runners also leave here the exceptions that they have survived.
    traceback = getattr(_sys, "last_traceback", None)
    reached_the_top = traceback is not None and traceback.tb_frame.f_back is None
    return reached_the_top and not hasattr(_sys, "ps1")


@_atexit.register
def _close() -> None:
    _core.close_interpreter(not (_core.exits_with_failure() or _exception_ended_program()))


for _module in (_sys.modules[__name__], cpu, sim):
    _arguments.publish(_module)

if _TYPE_CHECKING:
    from . import cupy as cupy
    from . import paddle as paddle
    from . import torch as torch
else:

    def __getattr__(name: str) -> _ModuleType:
        if name not in ("cupy", "paddle", "torch"):
            raise AttributeError(f"module 'oarlock' has no attribute {name!r}")
        return _importlib.import_module(f".{name}", __name__)
