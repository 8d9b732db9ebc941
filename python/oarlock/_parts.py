"""Parts of a buffer."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from . import _core
from ._errors import InvalidArgumentError
from ._support import Size, parse_bytes


class Blocks:
    """Block i is the `size` bytes that start at `i * pitch`. A pitch of 0 means dense.

    The indices are a list or an array of integers. They are copied, and may repeat. One `Blocks`
    serves every layer of a step. An index outside the buffer is an error when the work is enqueued.
    """

    __slots__ = ("_handle", "_shape")

    def __init__(self, size: Size, indices: Iterable[int], pitch: Size = 0) -> None:
        numbers = _int32s(indices)
        self._shape = len(numbers), parse_bytes(size), parse_bytes(pitch)
        self._handle = _core.Part.blocks(self._shape[1], numbers, self._shape[2])

    def __repr__(self) -> str:
        count, size, pitch = self._shape
        return f"<Blocks: {count} of {size} bytes, {pitch or size} apart>"


class Strided:
    """`count` runs of `size` bytes, `pitch` apart. A pitch of 0 means dense."""

    __slots__ = ("_handle", "_shape")

    def __init__(self, count: int, size: Size, pitch: Size = 0) -> None:
        self._shape = count, parse_bytes(size), parse_bytes(pitch)
        self._handle = _core.Part.strided(*self._shape)

    def __repr__(self) -> str:
        return f"Strided{self._shape}"


class Piece(NamedTuple):
    """One copy of `Stream.copy_pieces`: offsets into the two buffers, and a size, in bytes."""

    destination: int
    source: int
    size: int


def _int32s(indices: Any) -> memoryview | array[int]:
    try:
        view = memoryview(indices)
        if view.format == "i" and view.ndim == 1 and view.c_contiguous:
            return view
    except (TypeError, ValueError):
        pass
    listed = indices.tolist() if hasattr(indices, "tolist") else list(indices)
    try:
        return array("i", listed)
    except OverflowError:
        worst = max(listed, key=abs)
        raise InvalidArgumentError(f"Blocks: the index {worst} does not fit in 32 bits") from None
    except TypeError as error:
        raise TypeError(f"Blocks: the indices are a flat list of integers: {error}") from None


def packed(pieces: Iterable[Sequence[int]]) -> array[int]:
    """The numbers of all the pieces, one after another."""
    numbers = array("Q")
    for index, piece in enumerate(pieces.tolist() if hasattr(pieces, "tolist") else pieces):
        try:
            destination, source, size = piece
            numbers.extend((destination, source, size))
        except OverflowError:
            raise InvalidArgumentError(
                f"copy_pieces: piece {index} is {tuple(piece)}; offsets and sizes are from 0 up, "
                "and fit in 64 bits"
            ) from None
        except (TypeError, ValueError):
            raise TypeError(
                f"copy_pieces: piece {index} must be three integers, the destination, the source "
                f"and the size, not {piece!r}"
            ) from None
    return numbers
