"""What the package's classes share."""

from __future__ import annotations

import _thread
import operator
from collections.abc import Callable, Sequence
from typing import Any, Generic, Literal, TypeVar

from . import _core
from ._errors import InvalidArgumentError

Size = int | str
"""Bytes, as a number or as text such as "1.5 GiB"."""
BytesLike = Any
"""Any C-contiguous object with the buffer protocol, such as bytes or a NumPy array."""
ArrayLike = Any
"""The same, or a C-contiguous array with DLPack or the CUDA array interface."""
MemoryKind = Literal["device", "host"]
MEMORY_KINDS: tuple[MemoryKind, ...] = ("device", "host")

_T = TypeVar("_T")
_H = TypeVar("_H", bound="Handle[Any]")
_Native = TypeVar("_Native", bound="_core._Handle")


class Handle(Generic[_Native]):
    """Names an object of the library. Two that name the same one are equal."""

    __slots__ = ("__weakref__", "_handle")
    _handle: _Native

    @classmethod
    def _wrap(cls: type[_H], handle: Any) -> _H:
        wrapper = object.__new__(cls)
        wrapper._handle = handle
        return wrapper

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Handle):
            return NotImplemented
        mine, theirs = self._handle, other._handle
        return type(mine) is type(theirs) and mine.identity() == theirs.identity()

    def __hash__(self) -> int:
        return hash(self._handle.identity())


def unwrap(value: object, kind: type[Handle[_Native]]) -> _Native:
    if not isinstance(value, kind):
        raise TypeError(f"expected a {kind.__name__}, not {value!r}")
    return value._handle


def parse_bytes(size: Size) -> int:
    """Reads 512, "64k" or "1.5 GiB". KB, MB and so on are decimal; K, KiB, M and MiB are binary."""
    count = _core.parse_bytes(size) if isinstance(size, str) else operator.index(size)
    if not 0 <= count < 1 << 64:
        raise InvalidArgumentError(f"a size is from 0 to 2**64 - 1 bytes, not {count}")
    return count


def format_bytes(count: int) -> str:
    """Writes a size in binary units: "768 MiB"."""
    return _core.format_bytes(parse_bytes(count))


def choose(name: str, names: Sequence[str], what: str) -> int:
    if name not in names:
        raise InvalidArgumentError(f"{name!r} is not a {what}; use one of {', '.join(names)}")
    return names.index(name)


def interruptibly(call: Callable[[], _T]) -> _T:
    """Makes a slow call that cannot be given up. After Ctrl-C it goes on in the background."""
    if not _core.on_main_thread() or _core.inside_callback():
        return call()
    results: list[_T] = []
    errors: list[BaseException] = []
    running = _thread.allocate_lock()

    def run() -> None:
        try:
            results.append(call())
        except BaseException as error:
            errors.append(error.with_traceback(None))  # which would hold `errors` in a cycle
        running.release()

    running.acquire()
    try:
        _thread.start_new_thread(run, ())
    except RuntimeError:  # at exit, or at the limit on threads
        return call()
    while not running.acquire(timeout=0.02):  # the signal may have gone to another thread
        pass
    if errors:
        raise errors.pop()
    return results.pop()
