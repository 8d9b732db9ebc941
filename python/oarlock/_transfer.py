"""Uploads from other libraries' arrays, and downloads to them."""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from . import _core, _exchange, _export
from ._buffer import Buffer
from ._dtypes import check_same, type_name
from ._support import ArrayLike

if TYPE_CHECKING:
    from ._stream import Stream


def _check(buffer: Buffer, theirs: str, download: bool) -> None:
    if download:
        check_same("download", theirs, buffer._dtype.name)
    else:
        check_same("upload", buffer._dtype.name, theirs)


def _reachable(array: Any) -> Any:
    """What `upload` can read of an array: its producer copies it from a device that we lack."""
    if getattr(array, "requires_grad", False):  # PyTorch's weights, which refuse DLPack
        array = array.detach()
    if hasattr(array, "resolve_neg"):  # PyTorch keeps some signs beside the memory
        array = array.resolve_neg().resolve_conj()
    if not hasattr(array, "__dlpack__") or array.__dlpack_device__()[0] in _exchange.BACKENDS:
        return array
    capsule = array.__dlpack__(max_version=(1, 0), dl_device=_exchange.HOST)
    return SimpleNamespace(__dlpack_device__=lambda: _exchange.HOST, __dlpack__=lambda **_: capsule)


def _on_host(stream: Stream, buffer: Buffer, array: object, download: bool) -> None:
    if download:
        stream._handle.download(array, buffer)
    else:
        stream._handle.upload(buffer, array)


def _unlisted_type(stream: Stream, buffer: Buffer, array: Any, download: bool) -> None:
    """A NumPy array that neither protocol can describe, such as of dates or ml_dtypes' bfloat16."""
    _check(buffer, str(array.dtype), download)
    _on_host(stream, buffer, array.view(f"V{array.itemsize}"), download)


def _on_device(stream: Stream, buffer: Buffer, other: Buffer, download: bool) -> None:
    _check(buffer, other.dtype, download)
    other = stream.adopt(other)
    if download:
        stream.record().synchronize()  # so that Ctrl-C leaves no write behind
        stream.copy(other, buffer)
    else:
        stream.copy(buffer, other)
    stream.record().synchronize()


def _through_dlpack(stream: Stream, buffer: Buffer, array: Any, download: bool) -> None:
    device = _exchange.device_of(array) if hasattr(array, "__dlpack__") else stream.device
    if hasattr(array, "__dlpack__") and device.backend == "cpu":
        host = _exchange.describe(array, stream)
        _check(buffer, host.dtype.name, download)
        if download and host.read_only:
            raise BufferError("download: the destination is read-only")
        size = math.prod(host.shape) * host.dtype.size
        _on_host(stream, buffer, _core.bytes_at(host.data, size, download), download)
    else:
        near = stream if device == stream.device else type(stream)(device)
        _on_device(stream, buffer, near.adopt(array), download)


def transfer(stream: Stream, buffer: Buffer, array: ArrayLike, download: bool) -> None:
    if isinstance(array, Buffer):
        if _export.place_of(array) != _exchange.HOST:
            return _on_device(stream, buffer, array, download)
        _check(buffer, array.dtype, download)
        return _on_host(stream, buffer, array.slice(0, array.nbytes), download)
    try:
        view = memoryview(array)
    except (TypeError, ValueError, BufferError) as error:
        if isinstance(error, ValueError) and hasattr(array, "__array_interface__"):
            return _unlisted_type(stream, buffer, array, download)
        if not (hasattr(array, "__dlpack__") or hasattr(array, "__cuda_array_interface__")):
            raise
    else:
        with view:
            _check(buffer, type_name(view), download)
        return _on_host(stream, buffer, array, download)
    _through_dlpack(stream, buffer, array if download else _reachable(array), download)
