"""An exception class for each error code."""

from __future__ import annotations

import builtins
from collections.abc import Callable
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
    """A task or callback raised; the message includes its traceback."""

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


def make_error(number: int, message: bytes, vendor_code: int) -> Error:
    error = _CLASSES.get(number, Error)(message.decode(errors="replace"))
    error.vendor_code = vendor_code
    return error


def run_callback(
    callback: Callable[..., object], arguments: tuple[object, ...]
) -> tuple[int, bytes, int] | None:
    """Runs user code for the library. Returns how it failed: code, message and vendor's code."""
    try:
        callback(*arguments)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        import traceback

        text = "".join(
            [*traceback.format_exception_only(error), *traceback.format_tb(error.__traceback__)[1:]]
        )
        message = text.rstrip().replace("\0", "\\0").encode(errors="replace")
        if isinstance(error, Error) and (number := number_of(type(error))):
            return number, message, error.vendor_code
        return number_of(TaskFailedError), message, 0
    return None
