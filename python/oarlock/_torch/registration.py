"""Makes oarlock PyTorch's PrivateUse1 device."""

from __future__ import annotations

import os
import site
import sysconfig
import threading
from typing import Any

from .._device import Device, devices, selected_devices
from .._errors import UnsupportedError
from . import lines, native

NAME = "oarlock"
_MOST_DEVICES = 64
_lock = threading.Lock()
served: list[Device] = []
"""By PyTorch's index; empty until `register`."""


def _choose_devices() -> list[Device]:
    chosen = selected_devices() if os.environ.get("OARLOCK_DEVICES", "").strip() else None
    if chosen is None:
        Device("sim:0")  # there are none until one is named
        chosen = devices("sim")
    for device in chosen:
        if device.backend not in ("sim", "cpu"):
            raise UnsupportedError(
                f"oarlock's PyTorch device runs CPU kernels, so it needs sim or cpu, and "
                f"OARLOCK_DEVICES selects {device}; unset that, or set it to sim"
            )
        if not device.supports("pointers"):
            raise UnsupportedError(f"PyTorch knows memory by its address, and {device} has none")
    return chosen[:_MOST_DEVICES]


def library_folders(torch: Any) -> list[str]:
    """A report names the innermost line outside these."""
    packages = [os.path.dirname(torch.__file__), os.path.dirname(os.path.dirname(__file__))]
    installed = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return [os.path.join(folder, "") for folder in packages + installed]


def register() -> None:
    with _lock:
        if served:
            return
        chosen = _choose_devices()
        torch = native.import_torch()
        if (other := torch._C._get_privateuse1_backend_name()) != "privateuseone":
            raise UnsupportedError(
                f"PyTorch has room for one device from outside, and {other!r} has taken it; "
                "run without that package, or with TORCH_DEVICE_BACKEND_AUTOLOAD=0"
            )
        native.library()
        torch.utils.rename_privateuse1_backend(NAME)
        ids = [device.id for device in chosen]
        native.call("install", native.texts(ids), native.texts(library_folders(torch)))
        served.extend(chosen)

        from . import assignment, collectives, kernels, module, pinned

        torch._register_device_module(NAME, module)
        torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
        torch.empty(0, device=NAME)  # until it has seen this, PyTorch skips synchronize
        torch.backends.mha.set_fastpath_enabled(False)  # it makes nested tensors
        kernels.install()
        assignment.install()
        pinned.install()
        collectives.install()
        lines.follow_backward(torch)
