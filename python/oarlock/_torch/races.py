"""`oarlock races`: runs a script as Python would, with "cuda" meaning our device."""

from __future__ import annotations

import builtins
import contextlib
import importlib.machinery
import multiprocessing.spawn
import os
import sys
import tempfile
import types
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from .._diagnostics import set_race_checking
from .._errors import Error, NotFoundError
from . import native, registration


@contextlib.contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before


class _ChildCall:
    """Is made as it is unpickled, which is the first thing that a spawned child does."""

    def __init__(self, function: Callable[..., object], *arguments: str) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _start(script: str, tally: str, is_first: bool = False) -> None:
    """Each of the script's processes adds a byte to the file `tally` for each race."""
    if registration.served:  # a fork server has done it
        return
    with _variable("CUDA_VISIBLE_DEVICES", ""):  # or PyTorch would pin memory on a real GPU
        torch = native.import_torch()
        if hasattr(torch._C, "_cuda_getDeviceCount"):
            torch._C._cuda_getDeviceCount()
    with _variable("OARLOCK_SIM", os.environ.get("OARLOCK_SIM") or "memory=80GiB"):
        registration.register()
    set_race_checking(True)
    native.call("print_races", os.fsencode(script), os.fsencode(tally), is_first)

    from . import cuda

    cuda.install()
    prepare, leave = multiprocessing.spawn.get_preparation_data, os._exit

    def exit_at_once(status: int) -> NoReturn:
        native.call("fail_if_raced")
        leave(status)

    os._exit = exit_at_once
    multiprocessing.spawn.get_preparation_data = lambda name: {
        **prepare(name),
        "oarlock": (_ChildCall(exec, "import torch"), _ChildCall(_start, script, tally)),
    }


def _read(script: str) -> bytes:
    try:
        with open(script, "rb") as file:
            return file.read()
    except OSError as error:
        raise NotFoundError(f"cannot read {script}: {error.strerror}") from None


def _run(script: str, source: bytes) -> None:
    main = types.ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", script)
    vars(main).update(__file__=script, __cached__=None, __loader__=loader, __builtins__=builtins)
    sys.modules["__main__"] = main
    try:
        exec(compile(source, script, "exec", dont_inherit=True), vars(main))
    except SystemExit:
        raise
    except BaseException as error:
        # Python itself then ends as it would have, and prints the traceback from the script down.
        hook, frames = sys.excepthook, error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook = lambda kind, value, _: hook(kind, value.with_traceback(frames), frames)
        raise


def main() -> None:
    del sys.argv[0]
    name = os.path.join(sys.argv[0], "__main__.py") if os.path.isdir(sys.argv[0]) else sys.argv[0]
    script = "<stdin>" if name == "-" else os.path.join(os.getcwd(), name)
    try:
        source = sys.stdin.buffer.read() if name == "-" else _read(name)
        with tempfile.TemporaryFile() as tally:
            _start(script, f"/proc/{os.getpid()}/fd/{os.dup(tally.fileno())}", is_first=True)
    except Error as error:
        print(f"oarlock: {error}", file=sys.stderr)
        sys.exit(2)
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path.insert(0, "" if name == "-" else os.path.dirname(os.path.realpath(script)))
    _run(script, source)
