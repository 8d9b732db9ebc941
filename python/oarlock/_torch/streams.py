"""Streams and events, with the interface of `torch.cuda`'s."""

from __future__ import annotations

import ctypes
from typing import Any

import torch

from .._errors import UnsupportedError
from . import native
from .naming import index_of, shown
from .registration import NAME

_get_stream = torch._C._accelerator_getStream


class Stream(torch._C.Stream):
    """A queue of work that is ordered with no other, the default stream included."""

    def __new__(cls, device: Any = None, priority: int = 0, **identity: int) -> Stream:
        stream: Stream = (
            super().__new__(cls, **identity)
            if identity
            else super().__new__(cls, torch.device(NAME, index_of(device)), priority=priority)
        )
        return stream

    @property
    def device(self) -> Any:
        return shown(super().device)

    @property
    def priority(self) -> int:
        return -1 if self.stream_id > 32 else 0

    @property
    def cuda_stream(self) -> int:
        """Tells streams apart, and is 0 for a default one. No driver knows it."""
        return int(self.stream_id and self.device_index << 8 | self.stream_id)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -1

    def record_event(self, event: Any = None) -> Any:
        event = Event() if event is None else event
        event.record(self)
        return event

    def __repr__(self) -> str:
        return f"<Stream device={self.device} id={self.stream_id}>"


class Event(torch._C.Event):
    """A point on a stream."""

    _is_timed: bool

    def __new__(
        cls,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> Event:
        if interprocess:
            raise UnsupportedError("oarlock's PyTorch device shares no events between processes")
        event: Event = super().__new__(cls, NAME, enable_timing=bool(enable_timing))
        event._is_timed = enable_timing
        return event

    @property
    def device(self) -> Any:
        return shown(super().device) if self.event_id else None

    @property
    def cuda_event(self) -> int:
        """Tells recorded events apart. No driver knows it."""
        return int(self.event_id)

    def record(self, stream: Any = None) -> None:
        super().record(current_stream() if stream is None else stream)

    def wait(self, stream: Any = None) -> None:
        super().wait(current_stream() if stream is None else stream)

    def elapsed_time(self, end_event: Any) -> float:
        if not (self._is_timed and getattr(end_event, "_is_timed", True)):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if not (self.event_id and end_event.event_id):
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        if not end_event.query():
            raise RuntimeError("Both events must be completed before calculating elapsed time.")
        marks = ctypes.c_void_p(self.event_id), ctypes.c_void_p(end_event.event_id)
        native.call("elapsed_time", *marks, ctypes.byref(milliseconds := ctypes.c_double()))
        return milliseconds.value


def current_stream(device: Any = None) -> Stream:
    found = _get_stream(index_of(device))
    return Stream(
        stream_id=found.stream_id, device_index=found.device_index, device_type=found.device_type
    )


def default_stream(device: Any = None) -> Stream:
    found = _get_stream(index_of(device))
    return Stream(stream_id=0, device_index=found.device_index, device_type=found.device_type)


def set_stream(stream: Any) -> None:
    """Also makes its device the current one."""
    if stream is not None:
        torch._C._accelerator_setStream(stream)


class StreamContext:
    """Makes a stream, and its device, current during a `with` block. None does nothing."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self._before: list[tuple[Stream, Stream]] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            self._before.append((current_stream(self.stream.device_index), current_stream()))
            set_stream(self.stream)

    def __exit__(self, *exception: object) -> None:
        if self.stream is not None:
            for stream in self._before.pop():
                set_stream(stream)


def stream(stream: Any) -> StreamContext:
    return StreamContext(stream)
