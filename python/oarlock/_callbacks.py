"""Running the program's functions for the library, and giving their exceptions back to it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from types import (
    AsyncGeneratorType,
    CoroutineType,
    FunctionType,
    GeneratorType,
    MethodType,
    TracebackType,
)
from typing import Any, TypeVar

from ._errors import Error, TaskFailedError, error_of, number_of

_Function = TypeVar("_Function", bound=Callable[..., object])
_GENERATOR, _COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80, 0x200  # flags of a code object
_REMEDY = "pass a plain function, or await the stream in your coroutine"

# The library keeps a failure as text and numbers, for a time that we cannot see. So the latest
# exceptions stay here, and a failure carries the key of its own in place of a vendor's code.
_MOST_CAUSES = 1024
_FIRST_KEY = 0x4F << 56
_keys = itertools.count(_FIRST_KEY)
_causes: dict[int, BaseException] = {}


def runnable(function: _Function) -> _Function:
    """Refuses what would return without running its body."""
    inner: Any = function
    while type(inner) is not FunctionType:
        if not callable(inner):
            raise TypeError(f"expected a function, not {function!r}")
        if isinstance(inner, partial):
            inner = inner.func
        elif isinstance(inner, MethodType):
            inner = inner.__func__
        elif type(inner := type(inner).__call__) is not FunctionType:
            return function
    if flags := inner.__code__.co_flags & (_GENERATOR | _COROUTINE | _ASYNC_GENERATOR):
        kind = "a generator" if flags == _GENERATOR else "an async def"
        raise TypeError(f"{inner.__qualname__} is {kind}, whose body would never run; {_REMEDY}")
    return function


def _nothing() -> Iterator[None]:
    """A generator's frame, unlike a call's, does not lead back to its caller's."""
    yield


def _without_variables(trace: TracebackType | None) -> TracebackType | None:
    """The same lines in empty frames, since the real ones keep buffers and streams alive."""
    import traceback

    empty = None
    for frame, line in reversed(list(traceback.walk_tb(trace))):
        names: Any = {"co_filename": frame.f_code.co_filename, "co_name": frame.f_code.co_name}
        unstarted = FunctionType(_nothing.__code__.replace(**names), {})()
        empty = TracebackType(empty, unstarted.gi_frame, -1, line)
    return empty


def _keep(cause: BaseException) -> int:
    pending, seen = [cause], set()
    while pending:
        if id(error := pending.pop()) in seen:
            continue
        seen.add(id(error))
        error.__traceback__ = _without_variables(error.__traceback__)
        if isinstance(error, AttributeError):
            error.obj = None
        members = getattr(error, "exceptions", ())  # of a group
        related = error.__cause__, error.__context__, *(members if type(members) is tuple else ())
        pending += [other for other in related if isinstance(other, BaseException)]
    _causes[key := next(_keys)] = cause
    _causes.pop(key - _MOST_CAUSES, None)
    return key


def make_error(number: int, message: bytes, vendor_code: int) -> Error:
    """The exception for a failure of the library."""
    error = error_of(number, message.decode(errors="replace"))
    if vendor_code < _FIRST_KEY:
        error.vendor_code = vendor_code
    elif (cause := _causes.get(vendor_code)) is not None:
        error.__cause__ = cause
        error.vendor_code = cause.vendor_code if isinstance(cause, Error) else 0
    return error


def run_callback(
    callback: Callable[..., object], arguments: tuple[object, ...], fails_work: bool
) -> tuple[int, bytes, int] | None:
    """Runs user code for the library. Returns how it failed: code, message and vendor's code."""
    try:
        result = callback(*arguments)
        if type(result) is CoroutineType:
            result.close()
            raise TypeError(f"the coroutine {result.__qualname__} would never run; {_REMEDY}")
        if type(result) is GeneratorType or type(result) is AsyncGeneratorType:
            raise TypeError(f"the generator {result.__qualname__} would never run; {_REMEDY}")
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        import traceback

        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        text = "".join(
            [*traceback.format_exception_only(error), *traceback.format_tb(error.__traceback__)]
        )
        message = text.rstrip().replace("\0", "\\0").encode(errors="replace")
        number = number_of(type(error)) if isinstance(error, Error) else 0
        return number or number_of(TaskFailedError), message, _keep(error) if fails_work else 0
    return None
