"""Work that has no frame of the script takes the line that started it."""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import native


def follow_backward(torch: Any) -> None:
    run = torch.autograd.graph._engine_run_backward

    @functools.wraps(run)
    def run_backward(*arguments: Any, **options: Any) -> Any:
        native.call("enter_backward")
        try:
            return run(*arguments, **options)
        finally:
            native.call("leave_backward")

    torch.autograd._engine_run_backward = torch.autograd.graph._engine_run_backward = run_backward


def _from_this_line(function: Callable[..., Any]) -> Callable[..., Any]:
    file, line = ctypes.c_void_p(), ctypes.c_int()
    native.call("line", ctypes.byref(file), ctypes.byref(line))

    def run(*arguments: Any, **options: Any) -> Any:
        native.call("set_origin", file, line)
        return function(*arguments, **options)

    return run


def follow_threads() -> None:
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_from_here(thread: Any) -> None:
        run = _from_this_line(thread.run)

        def run_once() -> None:
            del thread.run  # a cycle would keep the thread's tensors until it is collected
            run()

        thread.run = run_once
        start(thread)

    @functools.wraps(submit)
    def submit_from_here(pool: Any, function: Any, /, *arguments: Any, **options: Any) -> Any:
        return submit(pool, _from_this_line(function), *arguments, **options)

    threading.Thread.start = start_from_here  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_from_here  # type: ignore[method-assign]
