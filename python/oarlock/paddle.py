"""PaddlePaddle on oarlock's devices. Its operators run on the CPU: this is not a fast path."""

from __future__ import annotations

import atexit
import ctypes
import functools
import importlib.util
import os
import re
import sys
from pathlib import Path
from typing import Any

from . import _core, _exception_ended_program, _extensions, _paddle_mends, _paddle_ranks
from ._device import selected_devices
from ._errors import InvalidArgumentError, NotFoundError, UnsupportedError
from ._imports import after_import

__all__ = ["register"]

_SOURCES = Path(os.path.abspath(__file__)).with_name("_paddle")
_RELEASES = ("3.3",)
_REMEDY = "pip install 'paddlepaddle==3.3.*'"
_FLAGS = ("-O1", "-DNDEBUG", "-fvisibility=hidden", "-DPADDLE_WITH_CUSTOM_DEVICE")
_registered = False


def _find_paddle() -> Path:
    spec = importlib.util.find_spec("paddle")
    if spec is None or spec.origin is None:
        raise NotFoundError(f"oarlock.paddle needs PaddlePaddle, which is not installed; {_REMEDY}")
    return Path(spec.origin).parent


def _read_release(folder: Path) -> dict[str, str]:
    """What `paddle.version` would say, without importing Paddle."""
    try:
        text = (folder / "version" / "__init__.py").read_text(encoding="utf-8", errors="replace")
    except OSError:
        text = ""
    release = dict(re.findall(r"""^(\w+) *= *['"](.*)['"]""", text, re.MULTILINE))
    version = release.get("full_version", "of an unknown version")
    if ".".join(version.split(".")[:2]) not in _RELEASES:
        raise UnsupportedError(
            f"oarlock works with Paddle {' and '.join(_RELEASES)}, but {folder} is Paddle "
            f"{version}; {_REMEDY}"
        )
    vendors = "cuda_version", "hip_version", "xpu_xre_version"
    if any(release.get(name, "") not in ("", "False", "None") for name in vendors):
        raise UnsupportedError(
            f"oarlock needs Paddle's CPU wheel, but {folder} is built for an accelerator; "
            f"uninstall it, then {_REMEDY}"
        )
    if (machine := os.uname().machine) != "x86_64":
        raise UnsupportedError(f"oarlock's plugin for Paddle needs x86_64, but this is {machine}")
    return release


def _build(folder: Path) -> Path:
    release = _read_release(folder)
    return _extensions.build(
        "Paddle",
        release["full_version"],
        _SOURCES,
        identity=[release.get("commit", ""), release.get("with_mkl", "")],
        includes=[str(folder / "include")],
        flags=_FLAGS,
        link=[f"-L{folder / 'libs'}", "-lphi_core", "-lcommon", "-ldl"],
    )


@functools.cache
def _load(library: Path) -> ctypes.CDLL:
    try:
        plugin = ctypes.CDLL(str(library))
    except OSError as error:
        raise UnsupportedError(
            f"cannot load oarlock's plugin for Paddle: {error}; delete {library.parent} to build "
            "it again"
        ) from error
    plugin.oarlock_paddle_load.restype = ctypes.c_char_p
    if problem := plugin.oarlock_paddle_load(_paddle_ranks.launched().size):
        raise UnsupportedError(f"oarlock's plugin for Paddle: {problem.decode(errors='replace')}")
    return plugin


def _finish(plugin: ctypes.CDLL) -> None:
    """Paddle's calls return with their work queued, and another rank may be waiting for it."""
    if _core.exits_with_failure() or _exception_ended_program():
        return
    plugin.oarlock_paddle_finish.restype = ctypes.c_char_p
    if problem := plugin.oarlock_paddle_finish():
        print(f"oarlock: {problem.decode(errors='replace')}", file=sys.stderr)


def _attach(core: Any, library: Path) -> None:
    init_devices = core.init_devices

    def init_devices_with_ours() -> None:
        core.init_devices = init_devices
        _paddle_mends.mend_core(core, _load(library))
        _paddle_ranks.describe_to_paddle(core)
        atexit.register(_finish, _load(library))
        # Paddle lists plugins' devices only if this names a folder, from which it loads more.
        root = os.environ.get("CUSTOM_DEVICE_ROOT", "")
        os.environ["CUSTOM_DEVICE_ROOT"] = root or str(_SOURCES)
        try:
            init_devices()
        finally:
            os.environ["CUSTOM_DEVICE_ROOT"] = root

    core.init_devices = init_devices_with_ours


def register() -> None:
    """Gives Paddle the device "oarlock", whose indices are those of `selected_devices()`.

    Call it before `import paddle`; later calls do nothing. The first use of each release of Paddle
    builds a plugin against it, which needs a C++ compiler.
    """
    global _registered
    if _registered:
        return
    if "paddle.base.core" in sys.modules:
        raise InvalidArgumentError(
            "Paddle looks for devices only while it is imported, and it has been; call "
            "oarlock.paddle.register() before `import paddle`, and before what imports it"
        )
    selected_devices()  # so that a bad selection is an error here, and not inside the import
    library = _build(_find_paddle())
    after_import("paddle.base.core", lambda core: _attach(core, library))
    after_import("paddle", lambda paddle: _paddle_mends.mend_operators(paddle, _load(library)))
    _registered = True
