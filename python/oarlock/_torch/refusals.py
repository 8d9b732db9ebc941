"""What needs a real GPU, each with an error that says so."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from .._errors import UnsupportedError
from .._imports import after_import
from .patching import replace_in_cuda

_GRAPHS = "a CUDA graph", "run the same work eagerly"
_IN_CUDA = {
    **dict.fromkeys(("CUDAGraph", "graph", "graph_pool_handle", "make_graphed_callables"), _GRAPHS),
    **dict.fromkeys(
        ("ExternalStream", "get_stream_from_external"),
        ("another library's CUDA stream", "use torch.cuda.Stream"),
    ),
    **dict.fromkeys(
        ("MemPool", "use_mem_pool", "CUDAPluggableAllocator", "change_current_allocator"),
        ("an allocator for CUDA", "use the default one"),
    ),
    "_compile_kernel": ("a CUDA kernel", "use PyTorch's operators in its place"),
}
# These only read or set a flag, and PyTorch's own Python calls them.
_HARMLESS = ("Flags", "Sync", "sync", "Version", "cudnn", "isInBadFork", "isHistoryEnabled")


def refusal(what: str, remedy: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: object, **options: object) -> NoReturn:
        raise UnsupportedError(
            f"{what} cannot work under `oarlock races`, which has no GPU and runs PyTorch's CPU "
            f"kernels; {remedy}"
        )

    return refuse


def _refuse_triton(jit: Any) -> None:
    refuse = refusal("a Triton kernel", "use PyTorch's operators in its place")
    jit.KernelInterface.__getitem__ = lambda kernel, grid: refuse
    jit.JITFunction.run = refuse


def _compile_nothing() -> None:
    """Compiled code uses the same streams as the operators that it stands for."""
    original = torch.compile

    @functools.cache
    def run_eagerly() -> None:
        print("oarlock: torch.compile is off, so that each operator is checked", file=sys.stderr)
        torch.compiler.set_stance("force_eager")

    @functools.wraps(original)
    def compile(model: Any = None, **options: Any) -> Any:
        run_eagerly()
        return original(model, backend="eager", disable=options.get("disable", False))

    torch.compile = compile


def _profile_the_cpu() -> None:
    """That is where the kernels run, and the profiler would ask the driver about each."""
    start = torch.autograd.profiler.profile.__init__

    @functools.wraps(start)
    def start_on_cpu(profile: Any, *arguments: Any, **options: Any) -> None:
        options.pop("use_cuda", None)
        start(profile, *arguments, **{**options, "use_device": None, "use_cpu": True})

    torch.autograd.profiler.profile.__init__ = start_on_cpu


def _no_array_interface(tensor: object) -> NoReturn:
    raise AttributeError("under `oarlock races` no tensor is on a GPU, where CUDA could reach it")


def install() -> None:
    for name, (what, remedy) in _IN_CUDA.items():
        refuse, theirs = refusal(what, remedy), getattr(torch.cuda, name, None)
        if isinstance(theirs, type):  # which annotations and subclasses still need
            theirs.__new__ = staticmethod(refuse)  # type: ignore[method-assign]
        elif theirs is not None:
            replace_in_cuda({name: refuse})
    for name, value in list(vars(torch._C).items()):
        harmless = any(word in name for word in _HARMLESS)
        if name.startswith("_cuda_") and type(value) is type(len) and not harmless:
            setattr(torch._C, name, refusal(f"torch._C.{name}", "leave out the call that needs it"))
    torch.UntypedStorage._share_cuda_ = refusal(
        "sharing a CUDA tensor with another process", "send a copy on the CPU"
    )
    torch.Tensor.__cuda_array_interface__ = property(_no_array_interface)
    after_import("triton.runtime.jit", _refuse_triton)
    # Or Transformers would download CUDA kernels to replace the layers of a model on "cuda".
    os.environ.setdefault("USE_HUB_KERNELS", "NO")
    _profile_the_cpu()
    _compile_nothing()
