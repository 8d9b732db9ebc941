"""Matrix products."""

from __future__ import annotations

from typing import NamedTuple

from . import _core
from ._buffer import Buffer
from ._dtypes import DTypeLike, dtype_of
from ._errors import InvalidArgumentError
from ._stream import Stream
from ._support import unwrap


class Matrix(NamedTuple):
    """A row-major matrix in any buffer. `row_stride` counts elements, and 0 means dense."""

    data: Buffer
    rows: int
    columns: int
    dtype: DTypeLike = "float32"
    row_stride: int = 0


def _operand(matrix: Buffer | Matrix, transpose: bool) -> _core.Matrix:
    if isinstance(matrix, Buffer):
        if len(matrix.shape) != 2:
            raise InvalidArgumentError(f"gemm takes two axes, not {matrix!r}; use Buffer.view")
        matrix = Matrix(matrix, matrix.shape[0], matrix.shape[1], matrix.dtype)
    elif not isinstance(matrix, Matrix):
        raise TypeError(f"gemm takes a Buffer or a Matrix, not {type(matrix)}; see Stream.adopt")
    data, rows, columns, dtype, row_stride = matrix
    return _core.Matrix.make(data, rows, columns, dtype_of(dtype).number, row_stride, transpose)


def gemm(
    stream: Stream,
    c: Buffer | Matrix,
    a: Buffer | Matrix,
    b: Buffer | Matrix,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    transpose_a: bool = False,
    transpose_b: bool = False,
    allow_reduced_precision: bool = False,
) -> None:
    """Enqueues c = alpha * a @ b + beta * c, through the device's own BLAS.

    `c` is not read when `beta` is 0, and must not overlap `a` or `b`.
    """
    operands = _operand(c, False), _operand(a, transpose_a), _operand(b, transpose_b)
    _core.gemm(unwrap(stream, Stream), *operands, alpha, beta, allow_reduced_precision)
