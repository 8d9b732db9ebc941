"""Matrix products."""

from __future__ import annotations

from typing import NamedTuple

from . import _core
from ._buffer import Buffer
from ._device import DeviceLike, Support, device_handle
from ._dtypes import DTypeLike, dtype_of
from ._errors import InvalidArgumentError, UnsupportedError
from ._stream import Stream
from ._support import unwrap


class Matrix(NamedTuple):
    """Row-major matrices in any buffer. Strides count elements, and 0 means dense.

    `dtype` is by default the buffer's, or float32 for plain bytes. For a and b, `batch` is c's,
    or 1 for one matrix that serves all. `batch_stride` may be less than a matrix, as for heads
    side by side in each row.
    """

    data: Buffer
    rows: int
    columns: int
    dtype: DTypeLike = None
    row_stride: int = 0
    batch: int = 1
    batch_stride: int = 0


def _operand(matrix: Buffer | Matrix, transpose: bool) -> _core.Matrix:
    if isinstance(matrix, Buffer):
        shape = matrix.shape
        if len(shape) not in (2, 3):
            raise InvalidArgumentError(
                f"gemm takes two axes, or three for a batch, not {matrix!r}; use Buffer.view"
            )
        batch = shape[0] if len(shape) == 3 else 1
        matrix = Matrix(matrix, shape[-2], shape[-1], matrix.dtype, batch=batch)
    elif not isinstance(matrix, Matrix):
        raise TypeError(f"gemm takes a Buffer or a Matrix, not {type(matrix)}; see Stream.adopt")
    data, rows, columns, dtype, row_stride, batch, batch_stride = matrix
    if dtype is None:
        dtype = "float32" if data.dtype == "uint8" else data.dtype
    number = dtype_of(dtype).number
    return _core.Matrix.make(
        data, rows, columns, number, row_stride, transpose, batch, batch_stride
    )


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
    label: str = "",
) -> None:
    """Enqueues c = alpha * a @ b + beta * c. A buffer with three axes is a batch of matrices.

    `c` is not read when `beta` is 0, nor are `a` and `b` when `alpha` is 0. `c` must not overlap
    `a` or `b`. `label` is for traces and race reports.
    """
    operands = _operand(c, False), _operand(a, transpose_a), _operand(b, transpose_b)
    _core.gemm(unwrap(stream, Stream), *operands, alpha, beta, allow_reduced_precision, label)


def _numbers(*dtypes: DTypeLike) -> list[int] | None:
    try:
        return [dtype_of(dtype).number for dtype in dtypes]
    except UnsupportedError:  # a real type that nothing computes in
        return None


def gemm_support(device: DeviceLike, c: DTypeLike, a: DTypeLike, b: DTypeLike) -> Support:
    """Whether gemm takes these types on the device; "emulated" if it widens the inputs first."""
    handle, numbers = device_handle(device), _numbers(c, a, b)
    return _core.gemm_support(handle, *numbers) if numbers else "none"


def gemm_provider(device: DeviceLike, c: DTypeLike, a: DTypeLike, b: DTypeLike) -> str:
    """What multiplies these types on the device, for people to read. Empty if nothing does."""
    handle, numbers = device_handle(device), _numbers(c, a, b)
    return _core.gemm_provider(handle, *numbers) if numbers else ""
