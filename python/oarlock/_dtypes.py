"""Element types, and their names in each protocol."""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from ._errors import InvalidArgumentError, UnsupportedError

DTypeLike = Any
"""A type of PyTorch, or what `numpy.dtype` takes: "float32", "f4", float. Also "f32" and its like.

Those count bits, so "i8" and "u8" have one byte and "f16" two. NumPy's "i8" is written "<i8".
"""


class DType(NamedTuple):
    name: str
    size: int
    dlpack_code: int
    letter: str  # in the array interface
    format: str  # in the buffer protocol

    @property
    def typestr(self) -> str:
        order = "|" if self.size == 1 else "<" if sys.byteorder == "little" else ">"
        return f"{order}{self.letter}{self.size}"

    @property
    def number(self) -> int:
        """As gemm and the reductions take it."""
        if self.name not in _COMPUTED:
            raise UnsupportedError(f"oarlock computes in {', '.join(_COMPUTED)}, not {self.name}")
        return _COMPUTED.index(self.name)


ALL = (
    DType("uint8", 1, 1, "u", "B"),
    DType("uint16", 2, 1, "u", "H"),
    DType("uint32", 4, 1, "u", "I"),
    DType("uint64", 8, 1, "u", "Q"),
    DType("int8", 1, 0, "i", "b"),
    DType("int16", 2, 0, "i", "h"),
    DType("int32", 4, 0, "i", "i"),
    DType("int64", 8, 0, "i", "q"),
    DType("float16", 2, 2, "f", "e"),
    DType("float32", 4, 2, "f", "f"),
    DType("float64", 8, 2, "f", "d"),
    DType("bfloat16", 2, 4, "V", ""),
    DType("float8_e4m3fn", 1, 10, "u", ""),
    DType("float8_e4m3fnuz", 1, 11, "u", ""),
    DType("float8_e5m2", 1, 12, "u", ""),
    DType("float8_e5m2fnuz", 1, 13, "u", ""),
    DType("float8_e8m0fnu", 1, 14, "u", ""),
    DType("complex64", 8, 5, "c", "Zf"),
    DType("complex128", 16, 5, "c", "Zd"),
    DType("bool", 1, 6, "b", "?"),
)
BYTE = ALL[0]

_COMPUTED = ("float32", "float64", "float16", "bfloat16", "int8", "uint8", "int32", "int64")
_SHORT = ("f32", "f64", "f16", "bf16", "i8", "u8", "i32", "i64")
_BY_NAME = {dtype.name: dtype for dtype in ALL}
_BY_NAME |= {short: _BY_NAME[name] for short, name in zip(_SHORT, _COMPUTED, strict=True)}
_BY_FORMAT = {dtype.format: dtype for dtype in ALL if dtype.format}
_BY_CODE = {dtype.typestr[1:]: dtype for dtype in _BY_FORMAT.values()}
_BY_NAME = _BY_CODE | _BY_NAME
_BY_NAME |= {"float": _BY_CODE["f8"], "int": _BY_CODE["i8"], "complex": _BY_CODE["c16"]}
_BY_NAME |= {dtype.typestr: dtype for dtype in _BY_CODE.values()}
_NATIVE, _SWAPPED = ("@=<", ">!") if sys.byteorder == "little" else ("@=>!", "<")


def _pack_bfloat16(value: float) -> bytes:
    bits = int.from_bytes(struct.pack("<f", value), "little")
    rounded = bits if value != value else bits + 0x7FFF + (bits >> 16 & 1)
    return struct.pack("H", rounded >> 16)


PACKERS: dict[str, Callable[[Any], bytes]] = {
    **{
        dtype.name: struct.Struct("=" + dtype.format).pack
        for dtype in ALL
        if len(dtype.format) == 1
    },
    "bfloat16": _pack_bfloat16,
    "complex64": lambda value: struct.pack("2f", value.real, value.imag),
    "complex128": lambda value: struct.pack("2d", value.real, value.imag),
}
"""Each gives the bytes of one element."""


def _numpy_name(like: DTypeLike) -> str:
    """NumPy has many more spellings. Another byte order gives no name of ours."""
    try:
        return "" if like is None else str(__import__("numpy").dtype(like))
    except (ImportError, TypeError, ValueError, SyntaxError):
        return ""


def dtype_of(like: DTypeLike) -> DType:
    name = str(getattr(like, "__name__", like)).removeprefix("torch.")
    dtype = _BY_NAME.get(name) or _BY_NAME.get(_numpy_name(like))
    if dtype is None:
        known = ", ".join(dtype.name for dtype in ALL)
        raise InvalidArgumentError(
            f"{like!r} is not a dtype that oarlock has; use one of {known}, in native byte order"
        )
    return dtype


def _in_format(code: str, size: int) -> DType | None:
    if code in ("l", "n", "L", "N"):
        return _BY_CODE[f"{'u' if code.isupper() else 'i'}{size}"]
    return _BY_FORMAT.get(code)


def dtype_in(view: memoryview) -> DType | None:
    """Of the elements of an object with the buffer protocol."""
    return _in_format(view.format.lstrip(_NATIVE), view.itemsize)


def type_name(view: memoryview) -> str:
    """As `dtype_in`, but also of what we have no type for. Plain bytes are "uint8"."""
    if (dtype := dtype_in(view)) is not None:
        return dtype.name
    code = view.format.lstrip(_NATIVE + _SWAPPED)
    if code.lstrip("0123456789") in ("c", "s", "x"):
        return BYTE.name
    if (dtype := _in_format(code, view.itemsize)) is None:
        return str(getattr(view.obj, "dtype", f"the format {view.format!r}"))
    order = "big" if ">" in _SWAPPED else "little"
    swapped = f"{order}-endian {dtype.name} ({_SWAPPED[0]}{dtype.typestr[1:]})"
    return dtype.name if dtype.size == 1 else swapped


def check_same(action: str, destination: str, source: str) -> None:
    """Refuses to move one type's bits into another's. Plain bytes go with any type."""
    if destination != source and BYTE.name not in (destination, source):
        raise InvalidArgumentError(
            f"{action}: the source holds {source} and the destination {destination}, and nothing "
            'is converted; convert one, or move the bits through view("uint8")'
        )
