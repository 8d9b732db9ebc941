"""An exception class for each error code."""

from __future__ import annotations

import builtins
from typing import ClassVar


class Error(Exception):
    """What every failing call raises. Catch a subclass; the message is for people."""

    code: ClassVar[str] = ""
    """The error code's name, such as "out_of_memory"."""
    vendor_code: int = 0
    """The vendor's own status, or 0 where no vendor call failed."""


class InvalidArgumentError(Error, ValueError):
    """Malformed text, a bad range, the wrong device, or an object still in use."""

    code = "invalid_argument"


class NotFoundError(Error, LookupError):
    """No such backend, device, library or kernel."""

    code = "not_found"


class UnsupportedError(Error, NotImplementedError):
    """The device lacks the feature."""

    code = "unsupported"


class OutOfMemoryError(Error, MemoryError):
    """The pool stays usable, and the message says what holds its memory."""

    code = "out_of_memory"


class TimeoutError(Error, builtins.TimeoutError):
    """The time ran out."""

    code = "timeout"


class DeviceLostError(Error):
    """A fault that the device does not recover from."""

    code = "device_lost"


class TaskFailedError(Error):
    """A task or callback raised; its exception is the `__cause__`."""

    code = "task_failed"


class RaceError(Error):
    """The race checker refused the work."""

    code = "race"


class DeadlockError(Error):
    """The call would wait for the task or callback that makes it."""

    code = "deadlock"


class ForkedError(Error):
    """The device was opened before this process was forked."""

    code = "forked"


class VendorError(Error):
    """Any other failure of a vendor's library; see `vendor_code`."""

    code = "vendor"


class InterruptedError(Error, builtins.InterruptedError):
    """Native code gave up a wait. Ctrl-C itself raises `KeyboardInterrupt`."""

    code = "interrupted"


# The classes above are in the order of their numbers.
_CLASSES = dict(enumerate(Error.__subclasses__(), start=1))


def number_of(kind: type[Error]) -> int:
    return next((n for n, known in _CLASSES.items() if issubclass(kind, known)), 0)


# What the library says in the terms of C++.
_IN_PYTHON = {
    "the view has no buffer; it is a default one, or its Buffer was moved from": (
        "the buffer is closed"
    ),
    "was adopted through a const pointer, so it can only be read": "is read-only",
    "record it with {.timing = true}": "record it with timing=True",
    "add reads(view) or writes(view) to its submit": "add it to reads or writes",
    "or nullopt for none": "or None for no limit",
    "View::device: ": "",
    "View::kind: ": "",
    "View::data: ": "",
    "View::native_memory: ": "",
    "sim::add_device": "sim.add_device",
    "Communicator::": "Communicator.",
}


def error_of(number: int, message: str) -> Error:
    for theirs, ours in _IN_PYTHON.items():
        message = message.replace(theirs, ours)
    return _CLASSES.get(number, Error)(message)
