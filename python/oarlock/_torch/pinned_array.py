"""A NumPy array over pinned memory, which tells the checker when it is read or written."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from . import pinned
from .registration import library_folders

_READERS = (
    *("argmax", "argmin", "argsort", "astype", "copy", "dot", "flatten", "item", "nonzero"),
    *("ravel", "repeat", "reshape", "take", "tobytes", "tofile", "tolist"),
    *("__bool__", "__complex__", "__contains__", "__copy__", "__deepcopy__", "__float__"),
    *("__format__", "__index__", "__int__", "__reduce_ex__", "__repr__", "__str__"),
)
_WRITERS = ("fill", "partition", "put", "sort")
_WRITE_FIRST_ARGUMENT = (np.copyto, np.put, np.putmask, np.place, np.fill_diagonal)
_ONLY_DESCRIBE = (
    *(np.shape, np.ndim, np.size, np.shares_memory, np.may_share_memory, np.result_type),
    *(np.empty_like, np.zeros_like, np.ones_like, np.full_like),
)


def _touch(array: Any, operation: str, *, write: bool = False, only_ask: bool = False) -> int:
    layout = array.ctypes.data, array.shape, array.strides, array.itemsize, array.dtype.name
    return pinned.touch(f"NumPy's {operation}", *layout, write=write, only_ask=only_ask)


def _unwrap(value: Any, found: list[Any]) -> Any:
    if isinstance(value, PinnedArray):
        value._stamp = 0
        found.append(np.ndarray.view(value, np.ndarray))
        return found[-1]
    if type(value) in (list, tuple):
        return type(value)(_unwrap(item, found) for item in value)
    return value


def _apply(name: str, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
    """Calls it with plain arrays. It has read each that its result is no view of."""
    read: list[Any] = []
    written: list[Any] = []
    plain = {key: _unwrap(item, written if key == "out" else read) for key, item in options.items()}
    result = function(*_unwrap(arguments, read), **plain)
    for array in written:
        _touch(array, name, write=True)

    def is_view(item: Any) -> bool:
        return isinstance(item, np.ndarray) and any(np.may_share_memory(item, one) for one in read)

    if not written and is_view(result):
        return result.view(PinnedArray)
    if type(result) in (list, tuple) and result and is_view(result[0]):
        return type(result)(item.view(PinnedArray) for item in result)
    for array in read:
        _touch(array, name)
    out = options.get("out")
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    return result if out is None else out


def _selected(array: Any, key: Any) -> Any:
    """The part that an index names; all of the array for a list or a mask."""
    parts = key if isinstance(key, tuple) else (key,)
    if not all(
        part is None or part is ... or isinstance(part, int | slice | np.integer) for part in parts
    ):
        return array
    return array[parts if any(part is ... for part in parts) else (*parts, ...)]


class PinnedArray(np.ndarray[Any, Any]):
    """What is computed from one is a plain array."""

    _stamp = 0

    @classmethod
    def over(cls, array: Any) -> PinnedArray:
        # Twice, or a plain view would take `array` for its base, and let this one die before it.
        watched: PinnedArray = array.view(cls).view(cls)
        watched._stamp = _touch(array, "array", only_ask=True)
        return watched

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, PinnedArray):
            source._stamp = 0  # it was made for this view, which is watched

    def __del__(self) -> None:
        # Compiled code reads it unseen. But if it was made under a copy, and the
        # host has waited for nothing since, then whatever it was made for has raced.
        if self._stamp and not sys.is_finalizing():
            plain = np.ndarray.view(self, np.ndarray)
            if self._stamp == _touch(plain, "array", only_ask=True):
                with contextlib.suppress(RuntimeError):  # nobody could catch it
                    _touch(plain, "array")

    def __getitem__(self, key: Any) -> Any:
        plain = _unwrap(self, [])
        result = plain[key]
        if isinstance(result, np.ndarray) and np.may_share_memory(result, plain):
            return result.view(PinnedArray)
        _touch(_selected(plain, key), "indexing")
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        plain = _unwrap(self, [])
        _apply("assignment", plain.__setitem__, (key, value), {})
        _touch(_selected(plain, key), "assignment", write=True)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        result = _apply(ufunc.__name__, getattr(ufunc, method), inputs, options)
        if method == "at" and isinstance(inputs[0], PinnedArray):
            _touch(_unwrap(inputs[0], []), ufunc.__name__, write=True)
        return result

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        inner = super().__array_function__
        if function in _ONLY_DESCRIBE:
            return inner(function, types, _unwrap(arguments, []), options)
        if function in _WRITE_FIRST_ARGUMENT and arguments and type(arguments[0]) is PinnedArray:
            _touch(_unwrap(arguments[0], []), function.__name__, write=True)

        def call(*plain: Any, **named: Any) -> Any:
            return inner(function, types, plain, named)

        return _apply(function.__name__, call, arguments, options)


def _watch(name: str, *, write: bool) -> None:
    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        if write:
            _touch(_unwrap(self, []), name, write=True)
        return _apply(name.strip("_"), getattr(np.ndarray, name), (self, *arguments), options)

    setattr(PinnedArray, name, method)


for _name in (*_READERS, *_WRITERS):
    _watch(_name, write=_name in _WRITERS)


def _as_watched(value: Any) -> Any:
    """Pinned memory as a PinnedArray, and None for all else."""
    if type(value) is torch.Tensor and pinned.is_watched(value):
        value = value.numpy()
    return value if isinstance(value, PinnedArray) else None


def _converting(convert: Callable[..., Any]) -> Callable[..., Any]:
    libraries = tuple(library_folders(torch))

    @functools.wraps(convert)
    def watched(*arguments: Any, **options: Any) -> Any:
        source = _as_watched(arguments[0]) if arguments else None
        if source is None:
            return convert(*arguments, **options)
        result = convert(source, *arguments[1:], **options)
        if not np.may_share_memory(np.ndarray.view(result, np.ndarray), source.view(np.ndarray)):
            _touch(_unwrap(source, []), convert.__name__)
            return np.ndarray.view(result, np.ndarray)
        # A library may be asking precisely to be rid of subclasses.
        if result is source or sys._getframe(1).f_code.co_filename.startswith(libraries):
            return result
        return source if result.shape == source.shape else source.reshape(result.shape)

    return watched


def watch_conversions() -> None:
    """NumPy tells a subclass nothing of these, and they would make it a plain array."""
    for name in ("array", "asarray", "asanyarray", "ascontiguousarray", "from_dlpack"):
        setattr(np, name, _converting(getattr(np, name)))
