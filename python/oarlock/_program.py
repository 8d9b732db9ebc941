"""Device code, and the arguments of its kernels."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from . import _core
from ._buffer import Buffer, Shape, extents_of
from ._callbacks import runnable
from ._device import Device, DeviceLike, current_device, device_handle
from ._errors import InvalidArgumentError, UnsupportedError
from ._parts import Blocks, Strided
from ._support import BytesLike, Handle, interruptibly
from .cpu import ThreadPool

Dim = Shape
"""One to three extents."""


class Access(NamedTuple):
    """Memory that a kernel takes as an argument."""

    buffer: Buffer
    write: bool
    part: Blocks | Strided | None = None


KernelArgument = Access | BytesLike


def reads(buffer: Buffer, part: Blocks | Strided | None = None) -> Access:
    """A kernel argument that is only read. With a `part`, the kernel touches nothing else."""
    return Access(buffer, False, part)


def writes(buffer: Buffer, part: Blocks | Strided | None = None) -> Access:
    """A kernel argument that is written, and may be read. `part` is as for `reads`."""
    return Access(buffer, True, part)


class HostLaunch(NamedTuple):
    """What the body of a `Kernel.host` receives. Its addresses are valid until the body returns."""

    groups: tuple[int, int, int]
    group_size: tuple[int, int, int]
    shared_bytes: int
    arguments: list[int]
    """For memory, its address. For a value, the address of a copy."""
    threads: ThreadPool

    def memory(self, index: int, size: int, *, write: bool = False) -> memoryview:
        """The first `size` bytes of an argument, on cpu and sim."""
        if (device := current_device()).backend not in ("cpu", "sim"):
            raise UnsupportedError(f"a kernel of {device} cannot touch memory; use arguments")
        return _core.bytes_at(self.arguments[index], size, write)


class Kernel(Handle[_core.Kernel]):
    """An entry point of a `Program`, which it keeps alive, or host code. See `Stream.launch`."""

    __slots__ = ()

    def __init__(self) -> None:
        raise TypeError("get a Kernel from Program.kernel or Kernel.host")

    @classmethod
    def host(cls, name: str, body: Callable[[HostLaunch], object]) -> Kernel:
        """For the devices whose tasks do the work themselves. `body` runs once for each launch."""
        runnable(body)

        def run(*fields: Any) -> object:
            groups, group_size, shared_bytes, arguments, threads = fields
            pool = ThreadPool._wrap(threads)
            return body(HostLaunch(groups, group_size, shared_bytes, arguments, pool))

        return cls._wrap(_core.Kernel.host(name, run))

    @property
    def name(self) -> str:
        """As given to `Program.kernel` or `host`."""
        return self._handle.name()

    @property
    def max_group_size(self) -> int:
        """The most threads in a group that this kernel can be launched with."""
        return self._handle.max_group_size()

    def __repr__(self) -> str:
        return f"<Kernel {self.name!r}>"


class Program(Handle[_core.Program]):
    """Device code. It stays loaded until it, its kernels and their launches are gone."""

    __slots__ = ()

    def __init__(self) -> None:
        raise TypeError("make a Program with Program.compile or Program.load")

    @classmethod
    def compile(cls, device: DeviceLike, source: str, *, flags: Iterable[str] = ()) -> Program:
        """From CUDA C++ or OpenCL C. A failure carries the compiler's log."""
        words = flags.split() if isinstance(flags, str) else list(flags)
        return cls._wrap(
            interruptibly(partial(_core.Program.compile, device_handle(device), source, words))
        )

    @classmethod
    def load(cls, device: DeviceLike, binary: BytesLike) -> Program:
        """From what `binary` gave, or from the output of the vendor's compiler."""
        return cls._wrap(interruptibly(partial(_core.Program.load, device_handle(device), binary)))

    @property
    def device(self) -> Device:
        """Where it is loaded."""
        return Device._wrap(self._handle.device())

    def kernel(self, name: str) -> Kernel:
        """Raises `NotFoundError` if there is none of that name."""
        return Kernel._wrap(self._handle.kernel(name))

    def binary(self) -> bytes:
        """What `load` takes, on the same kind of device."""
        return self._handle.binary()

    def __repr__(self) -> str:
        return f"<Program on {self.device}>"


def three_extents(dim: Dim) -> tuple[int, ...]:
    extents = extents_of(dim)
    if not 1 <= len(extents) <= 3 or min(extents) < 0:
        raise InvalidArgumentError(f"a launch takes one to three extents from 0 up, not {dim}")
    return (*extents, 1, 1)[:3]


def launch_argument(argument: KernelArgument) -> Access | tuple[object, None]:
    if isinstance(argument, Access):
        if not isinstance(argument.buffer, Buffer):
            raise TypeError(f"reads and writes take a Buffer, not {argument.buffer!r}")
        return argument
    if isinstance(argument, Buffer):
        raise TypeError(
            "pass a Buffer to a kernel as oarlock.reads(buffer) or oarlock.writes(buffer)"
        )
    if type(argument) in (int, float, bool):
        raise TypeError(
            f"{argument!r} has no width; pass a scalar such as numpy.int32 or ctypes.c_float"
        )
    return argument, None
