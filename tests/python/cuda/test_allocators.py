"""Stand-ins for PyTorch and CuPy take the hooks through those libraries' interfaces."""

import ctypes
import os
import re
import sys
from ctypes import CFUNCTYPE, c_double, c_int, c_size_t, c_void_p
from pathlib import Path
from types import SimpleNamespace as Names

import pytest

import oarlock

MIB = 1 << 20


class PluggableAllocator:
    def __init__(self, path, allocate, free):
        library = ctypes.CDLL(path)
        self.allocate = CFUNCTYPE(c_void_p, c_size_t, c_int, c_void_p)((allocate, library))
        self.free = CFUNCTYPE(None, c_void_p, c_size_t, c_int, c_void_p)((free, library))

    def allocator(self):
        return self

    def set_record_stream_fn(self, address):
        self.record_stream = CFUNCTYPE(None, c_void_p, c_void_p)(address)

    def set_reset_fn(self, address):
        self.empty_cache = CFUNCTYPE(None)(address)

    def set_memory_fraction_fn(self, address):
        self.set_memory_fraction = CFUNCTYPE(None, c_double, c_int)(address)


@pytest.fixture
def torch(monkeypatch):
    installed = []
    memory = Names(
        CUDAPluggableAllocator=PluggableAllocator, change_current_allocator=installed.append
    )
    cuda = Names(memory=memory, is_initialized=lambda: False, device_count=lambda: 2)
    module = Names(cuda=cuda, backends=Names(cuda=Names(is_built=lambda: True)))
    monkeypatch.setitem(sys.modules, "torch", module)
    monkeypatch.setattr(oarlock.torch, "_installed", [])
    oarlock.torch.use_allocator()
    return installed[0]


@pytest.fixture
def cupy(monkeypatch):
    hooks = Names(stream=Names(ptr=0))

    def function_allocator(allocate, free):
        return Names(malloc=(allocate, free))

    def set_allocator(functions):
        hooks.allocate, hooks.free = functions

    cuda = Names(
        get_current_stream=lambda: hooks.stream,
        PythonFunctionAllocator=function_allocator,
        set_allocator=set_allocator,
    )
    monkeypatch.setitem(sys.modules, "cupy", Names(cuda=cuda))
    oarlock.cupy.use_allocator()
    return hooks


def test_pytorch_allocates_from_the_default_pool_and_empties_it(torch, pool):
    assert torch.allocate(0, 0, None) is None
    torch.free(None, 0, 0, None)
    address = torch.allocate(MIB, 0, None)
    assert pool.stats().in_use_bytes == MIB
    torch.free(address, MIB, 0, None)
    assert torch.allocate(MIB, 0, None) == address
    torch.free(address, MIB, 0, None)
    torch.empty_cache()
    assert pool.stats().reserved_bytes == 0


def test_pytorchs_record_stream_holds_back_reuse(torch, other, small_pool, reuse_waits):
    side, address = other.stream(), torch.allocate(2 * MIB, 0, None)
    other.write(side, address, 1)
    torch.record_stream(address, side)
    torch.free(address, 2 * MIB, 0, None)
    reuse_waits(side, address, lambda: torch.allocate(2 * MIB, 0, None))


def test_pytorch_may_record_memory_that_is_not_ours(torch, other, pool):
    buffer = oarlock.Stream("cuda:0").allocate(MIB)
    torch.record_stream(buffer.address, other.stream())
    assert pool.stats().in_use_bytes == MIB


def test_pytorch_gets_an_exception_beyond_its_fraction(torch, pool):
    message_of = ctypes.CDLL(os.environ["CATCHING"]).message_of
    message_of.restype = ctypes.c_char_p
    torch.set_memory_fraction(0.25, 0)
    try:
        assert b"256 MiB" in message_of(torch.allocate, c_size_t(512 * MIB))
    finally:
        pool.device.set_memory_limit(None)


def test_pytorch_that_has_used_cuda_is_refused(torch):
    oarlock.torch._installed.clear()
    sys.modules["torch"].cuda.is_initialized = lambda: True
    with pytest.raises(RuntimeError, match="before"):
        oarlock.torch.use_allocator()


def test_cupy_allocates_from_the_default_pool_and_raises_when_it_is_full(cupy, other, pool):
    cupy.stream = Names(ptr=other.stream())
    address = cupy.allocate(MIB, 0)
    with pytest.raises(MemoryError):
        cupy.allocate(1 << 40, 0)
    assert pool.stats().in_use_bytes == MIB
    cupy.free(address, 0)
    assert pool.stats().in_use_bytes == 0


def test_cupys_record_stream_holds_back_reuse(cupy, other, small_pool, reuse_waits):
    side, address = other.stream(), cupy.allocate(2 * MIB, 0)
    other.write(side, address, 1)
    oarlock.cupy.record_stream(Names(data=Names(mem=Names(ptr=address))), Names(ptr=side))
    cupy.free(address, 0)
    reuse_waits(side, address, lambda: cupy.allocate(2 * MIB, 0))


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_peer_that_the_library_uses_can_reach_its_memory(library, run_python):
    # In a process of its own, since any earlier work between two devices opens their memory.
    run_python(f"""
        import ctypes, sys, types, oarlock
        sys.path.append({os.path.dirname(__file__)!r})
        from conftest import OtherLibrary
        if {library!r} == "torch":
            hook = ctypes.CDLL(oarlock.torch._HOOKS).oarlock_torch_allocate
            hook.restype = ctypes.c_void_p
            address, _ = (hook(ctypes.c_size_t(1), device, None) for device in (0, 1))
        else:
            streams = [oarlock.cupy._adopted(n, types.SimpleNamespace(ptr=0)) for n in (0, 1)]
            address = streams[0].device.pool().allocate_raw(streams[0], 1)
        peer = OtherLibrary(1)
        peer.write(0, address, 3)
        assert peer.read(0, address) == 3
    """)


MANUAL = Path(__file__).parents[3] / "docs" / "python.md"
EXAMPLES = re.findall(r"^```python\n(.*?)^```", MANUAL.read_text(), re.MULTILINE | re.DOTALL)


def test_the_manuals_examples_run(torch, cupy, capsys):
    for example in EXAMPLES:
        exec(compile(example, MANUAL, "exec"), {})
    said = [line for text in EXAMPLES for line in re.findall(r"print\(.*\)  # (.*)", text)]
    assert said and capsys.readouterr().out.splitlines() == said
