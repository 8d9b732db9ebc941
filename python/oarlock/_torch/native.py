"""Builds and loads the extension."""

from __future__ import annotations

import ctypes
import functools
import importlib
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .. import _extensions
from .._errors import NotFoundError, UnsupportedError

_OLDEST = (2, 11)


def release(torch: Any) -> tuple[int, ...]:
    """Such as (2, 11); empty if it is unknown."""
    numbers = re.findall(r"\d+", str(getattr(torch, "__version__", "")))
    return tuple(map(int, numbers[:2]))


def import_torch() -> Any:
    """PyTorch, if it is installed and recent enough."""
    try:
        torch = importlib.import_module("torch")
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise NotFoundError("this Python has no PyTorch; run `pip install torch`") from None
    version = str(getattr(torch, "__version__", "of unknown version"))
    if release(torch) < _OLDEST:
        raise UnsupportedError(
            f"oarlock needs PyTorch {_OLDEST[0]}.{_OLDEST[1]} or later, and this is PyTorch "
            f"{version}; run `pip install --upgrade torch`"
        )
    return torch


@functools.cache
def library() -> ctypes.PyDLL:
    """The extension, whose functions are called with Python's lock."""
    torch = import_torch()
    home = Path(torch.__file__).parent
    # Conda keeps PyTorch's headers and libraries with all the others.
    elsewhere = [] if (home / "include" / "ATen").exists() else [f"-idirafter{sys.prefix}/include"]
    path = _extensions.build(
        "PyTorch",
        str(torch.__version__),
        Path(__file__).with_name("extension"),
        identity=[torch.version.git_version],
        includes=[str(home / "include")],
        flags=[
            *("-O1", "-DNDEBUG", "-fvisibility=hidden", *elsewhere),
            f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        ],
        link=[f"-L{home / 'lib'}", f"-L{sys.prefix}/lib", "-lc10", "-ltorch_cpu"],
    )
    try:
        return ctypes.PyDLL(str(path))
    except OSError as error:
        raise UnsupportedError(
            f"cannot load oarlock's extension for PyTorch {torch.__version__}: {error}; "
            f"delete {path.parent} to build it again"
        ) from error


def call(name: str, *arguments: object) -> None:
    function = getattr(library(), f"oarlock_torch_{name}")
    function.restype = ctypes.c_char_p
    if (failure := function(*arguments)) is not None:
        raise RuntimeError(failure.decode(errors="replace"))


def texts(items: Iterable[str]) -> ctypes.Array[ctypes.c_char_p]:
    """As an array that ends with a null."""
    encoded = [*map(os.fsencode, items), None]
    return (ctypes.c_char_p * len(encoded))(*encoded)
