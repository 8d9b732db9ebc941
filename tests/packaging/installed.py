"""Run by `./dev packaging` in a fresh environment, outside the checkout."""

import ctypes
import importlib.metadata
import importlib.resources
import struct
import sys
from pathlib import Path

import oarlock

assert Path(oarlock.__file__).is_relative_to(sys.prefix), oarlock.__file__
assert oarlock.__version__ == importlib.metadata.version("oarlock")
assert all((importlib.resources.files(oarlock) / n).is_file() for n in ("py.typed", "_core.pyi"))
# The frameworks' extensions are built on the user's machine, from these.
assert (Path(oarlock.get_include()) / "oarlock/oarlock.hpp").is_file()
assert Path(oarlock.get_library()).is_file()
for folder in "_paddle", "_torch":
    suffixes = {file.suffix for file in Path(oarlock.__file__).with_name(folder).rglob("*")}
    assert {".cpp", ".hpp"} <= suffixes, folder
assert ctypes.CDLL(oarlock.torch._HOOKS).oarlock_torch_allocate
assert "libdnnl" not in Path("/proc/self/maps").read_text()

stream = oarlock.Stream("cpu")
a, c = stream.empty((8, 8)), stream.empty((8, 8))
stream.fill(a, 2)
oarlock.gemm(stream, c, a, a)
assert c.tobytes() == struct.pack("f", 32) * 64

# The package's own oneDNN multiplies, though the system has an older one, and OpenBLAS.
maps = Path("/proc/self/maps").read_text()
assert "openblas" not in maps
if oarlock.cpu.Topology().has("avx2"):
    assert f"{sys.prefix}/lib/libdnnl.so.3" in maps
    assert oarlock.gemm_provider("cpu", "f32", "f32", "f32").startswith("oneDNN 3.")
