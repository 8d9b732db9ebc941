"""Makes "cuda" mean our device, for the rest of the process.

The extension redirects PyTorch's factories. Here Python's side is made to agree: tensors say that
they are on CUDA, to the script and to PyTorch's own Python alike, and `torch.cuda` is our module.
Nothing uses a torch function mode, which other threads and backward passes would not have.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .._diagnostics import TraceRange
from . import (
    data_parallel,
    distributed,
    lines,
    module,
    monitoring,
    naming,
    native,
    pinned,
    refusals,
    runtime,
    tensor_types,
)
from .naming import index_of, real, shown
from .patching import distinct, replace_in_cuda
from .registration import NAME

_Base = torch._C.TensorBase


def _taking_cuda(function: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch copies a tensor unless it is on the very device that is named."""

    @functools.wraps(function)
    def translated(*arguments: Any, **options: Any) -> Any:
        if "device" in options:
            options["device"] = real(options["device"])
        return function(*map(real, arguments), **options)

    return translated


def _rename_tensors() -> None:
    def cuda(self: Any, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
        target = torch.device(NAME, index_of(device))
        return _Base.to(self, target, non_blocking=non_blocking, **options)

    tensor = torch.Tensor
    tensor.device = property(lambda self: shown(_Base.device.__get__(self)))
    tensor.is_cuda = property(lambda self: self.device.type == "cuda")
    tensor.to, tensor.cuda = _taking_cuda(_Base.to), cuda
    tensor.pin_memory = lambda self, device=None: _Base.pin_memory(self)
    tensor.is_pinned = lambda self, device=None: _Base.is_pinned(self)
    tensor._make_wrapper_subclass = staticmethod(_taking_cuda(_Base._make_wrapper_subclass))
    torch.nn.parameter.UninitializedTensorMixin._allowed_methods += [tensor.to, tensor.cuda]
    # A default device goes by the original functions, which this call remembers.
    importlib.import_module("torch.utils._device")._device_constructors()
    torch.as_tensor, torch.asarray = _taking_cuda(torch.as_tensor), _taking_cuda(torch.asarray)

    storage = torch._C.StorageBase
    torch.UntypedStorage.__new__ = staticmethod(_taking_cuda(storage.__new__))
    torch.UntypedStorage.device = property(lambda self: shown(storage.device.__get__(self)))


def _class_taking_cuda(original: Any) -> Any:
    class AnyInstance(type(original)):  # type: ignore[misc]
        def __instancecheck__(cls, value: object) -> bool:
            if cls is not Translated:
                return bool(super().__instancecheck__(value))
            return isinstance(value, original)

    class Translated(original, metaclass=AnyInstance):
        __module__, __qualname__ = "torch", original.__name__

        def __new__(cls, *arguments: Any, **options: Any) -> Any:
            # An Event times only against one of the very class.
            exact = cls is Translated and original is torch._C.Event
            return _taking_cuda(original.__new__)(original if exact else cls, *arguments, **options)

        @property
        def device(self) -> Any:
            return shown(super().device)

    Translated.__name__ = original.__name__
    return Translated


def _mirror_autocast() -> None:
    """PyTorch keeps autocast's state for each type of device, and reads ours."""

    def for_both(setter: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(setter)
        def set_both(*arguments: Any) -> None:
            setter(*arguments)
            if len(arguments) == 1 or arguments[0] == "cuda":
                setter(NAME, arguments[-1])

        return set_both

    torch.set_autocast_enabled = for_both(torch.set_autocast_enabled)
    torch.set_autocast_dtype = for_both(torch.set_autocast_dtype)


def _follow_custom_operators() -> None:
    """One with no CPU kernel runs its kernel for CUDA, if that is written in Python."""
    register = torch.library.Library.impl

    @functools.wraps(register)
    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
        register(library, op_name, fn, dispatch_key, **options)
        if (dispatch_key or library.dispatch_key) == "CUDA" and library.ns != "aten":
            name = (op_name if isinstance(op_name, str) else op_name.name()).rpartition("::")[2]
            native.call("note_python_for_cuda", f"{library.ns}::{name}".encode())

    torch.library.Library.impl = impl


def _widen_transforms() -> None:
    """An FFT takes 16-bit floats only on CUDA, and on "meta", which gives the result's type."""
    wider = {torch.half: torch.float, torch.bfloat16: torch.float, torch.chalf: torch.cfloat}

    def widening(transform: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(transform)
        def widened(input: Any, *arguments: Any, **options: Any) -> Any:
            if not (type(input) is torch.Tensor and input.is_cuda and input.dtype in wider):
                return transform(input, *arguments, **options)
            out = options.pop("out", None)
            dtype = transform(torch.empty_like(input, device="meta"), *arguments, **options).dtype
            result = transform(input.to(wider[input.dtype]), *arguments, **options).to(dtype)
            return result if out is None else out.resize_as_(result).copy_(result)

        return widened

    for kind in ("", "i", "r", "ir", "h", "ih"):
        for name in (f"{kind}fft{axes}" for axes in ("", "2", "n")):
            setattr(torch.fft, name, widened := widening(getattr(torch.fft, name)))
            if script := sys.modules.get("torch.jit._builtins"):
                script._register_builtin(widened, f"aten::fft_{name}")


def _trace_nvtx() -> None:
    local = threading.local()

    def range_start(message: str) -> TraceRange:
        return TraceRange(str(message)).__enter__()

    def range_push(message: str) -> int:
        ranges = vars(local).setdefault("ranges", [])
        ranges.append(range_start(message))
        return len(ranges) - 1

    def range_pop() -> int:
        if not (ranges := vars(local).get("ranges")):
            return -1
        ranges.pop().__exit__()
        return len(ranges)

    nvtx = torch.cuda.nvtx
    nvtx.range_push, nvtx.range_pop, nvtx.range_start = range_push, range_pop, range_start
    nvtx.range_end = lambda started: started.__exit__()
    nvtx.mark = lambda message: nvtx.range_end(range_start(message))

    @contextlib.contextmanager
    def profile() -> Iterator[None]:
        yield

    # These only tell NVIDIA's profiler, if one is attached, when to look.
    torch.cuda.profiler.start, torch.cuda.profiler.stop = (lambda: None), (lambda: None)
    torch.cuda.profiler.profile = profile


def install() -> None:
    def revise_device(made: Any, arguments: tuple[Any, ...]) -> Any:
        return made if arguments and isinstance(arguments[0], str | torch.device) else shown(made)

    native.call("stand_in_for_cuda", *map(ctypes.py_object, (torch.device, revise_device)))
    naming.shown_type = "cuda"
    refusals.install()
    replace_in_cuda({name: getattr(module, name) for name in module.__all__})
    core = torch._C
    replace_in_cuda(
        dict.fromkeys(
            ("_exchange_device", "_maybe_exchange_device"), core._accelerator_exchangeDevice
        )
    )
    core._cuda_getDevice = distinct(module.current_device)
    core._cuda_setDevice = distinct(module.set_device)
    if hasattr(core, "_cuda_getDeviceCount"):  # by which PyTorch knows that it has CUDA's code
        core._cuda_getDeviceCount = distinct(module.device_count)
    core._cuda_clearCublasWorkspaces = lambda: None
    core._get_accelerator = lambda check=False: torch.device("cuda")
    core._accelerator_getAccelerator = lambda: torch.device("cuda")
    core._accelerator_getStream = distinct(module.current_stream)
    torch.backends.cuda.is_built = lambda: True
    torch.backends.cudnn.is_acceptable = lambda tensor: False
    torch.Generator, torch.Event, torch.Stream = map(
        _class_taking_cuda, (torch.Generator, torch.Event, torch.Stream)
    )
    _rename_tensors()
    _mirror_autocast()
    _follow_custom_operators()
    _widen_transforms()
    _trace_nvtx()
    monitoring.install()
    runtime.install()
    lines.follow_threads()
    pinned.watch_numpy()
    tensor_types.install()
    data_parallel.install()
    distributed.install()
