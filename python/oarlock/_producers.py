"""What other libraries need in order to hand over an array."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

from ._device import Device


@contextlib.contextmanager
def _current(device: Device) -> Iterator[None]:
    with contextlib.ExitStack() as guards:
        guards.enter_context(device.use())
        # While its current GPU has no context, PyTorch remembers that one and asks no driver.
        pytorch = sys.modules.get("torch.cuda")
        if pytorch is not None and pytorch.is_initialized():
            guards.enter_context(pytorch.device(device.index))
        yield


def current_for_producer(device: Device) -> contextlib.AbstractContextManager[None]:
    """A CUDA producer orders streams on its current GPU, and PyTorch refuses any other's tensor."""
    return _current(device) if device.backend == "cuda" else contextlib.nullcontext()
