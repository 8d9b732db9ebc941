"""The race checker, the trace and the log."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from . import _core
from ._callbacks import runnable
from ._support import choose

LogLevel = Literal["error", "warning", "info", "debug"]
_LEVELS: tuple[LogLevel, ...] = ("error", "warning", "info", "debug")


def set_race_checking(on: bool) -> None:
    """While on, work that races with another stream's raises `RaceError`, naming both lines."""
    _core.set_race_checking(bool(on))


def race_checking() -> bool:
    """Whether it is on. OARLOCK_CHECK=1 turns it on from the start."""
    return _core.race_checking()


@contextmanager
def check_races() -> Iterator[None]:
    """Turns race checking on, for every thread, during a `with` block."""
    before = race_checking()
    set_race_checking(True)
    try:
        yield
    finally:
        set_race_checking(before)


class RacingAccess(NamedTuple):
    """One of the two accesses of a race. `stream` is a `Stream.id`, or 0 for the host."""

    operation: str
    stream: int
    write: bool
    file: str
    line: int


class RaceReport(NamedTuple):
    """`access` counts those of the call, reads first. `begin` and `end` are within the buffer."""

    earlier: RacingAccess
    now: RacingAccess
    access: int
    begin: int
    end: int
    message: str


def collect_races(on: bool) -> None:
    """While on, this thread's work goes ahead despite a race, and `next_race` reports it."""
    _core.collect_races(bool(on))


def next_race() -> RaceReport | None:
    """Takes this thread's oldest report."""
    if (fields := _core.next_race()) is None:
        return None
    earlier, now = (
        RacingAccess(name.decode(errors="replace"), stream, write, os.fsdecode(file), line)
        for name, stream, write, file, line in fields[:2]
    )
    return RaceReport(earlier, now, *fields[2:5], fields[5].decode(errors="replace"))


def start_trace(file: str | os.PathLike[str]) -> None:
    """Writes every stream's work and every pool's use to a file that Perfetto opens."""
    _core.start_trace(os.fsencode(file))


def stop_trace() -> None:
    """Finishes the file, as a normal exit does too. It waits for no work."""
    _core.stop_trace()


@contextmanager
def trace(file: str | os.PathLike[str]) -> Iterator[None]:
    """Traces a `with` block. Synchronize inside it, so that its work is all there."""
    start_trace(file)
    try:
        yield
    finally:
        stop_trace()


class TraceRange:
    """Shows a `with` block in the trace, as a named span of the calling thread."""

    __slots__ = ("_name", "_open")

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"TraceRange: name must be a string, not {name!r}")
        self._name = name.encode(errors="replace").decode()
        self._open: list[_core.OpenRange] = []

    def __enter__(self) -> TraceRange:
        self._open.append(_core.begin_range(self._name))
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.pop().end()

    def __repr__(self) -> str:
        return f"TraceRange({self._name!r})"


def set_log_handler(
    handler: Callable[[LogLevel, str], object] | None, *, level: LogLevel = "warning"
) -> None:
    """Sends messages of `level` and above to `handler`, on any thread. None restores stderr."""

    def forward(number: int, text: bytes) -> object:
        return None if handler is None else handler(_LEVELS[number], text.decode(errors="replace"))

    if handler is not None:
        runnable(handler)
    _core.set_log_handler(choose(level, _LEVELS, "log level"), None if handler is None else forward)
