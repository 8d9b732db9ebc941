"""What the script calls our devices: "oarlock", or "cuda" under `oarlock races`."""

from __future__ import annotations

from typing import Any

import torch

from .registration import NAME, served

shown_type = NAME


def shown(device: Any) -> Any:
    """A `torch.device` as the script is to see it."""
    return torch.device(shown_type, device.index) if device.type == NAME else device


def real(value: Any) -> Any:
    """Any argument as PyTorch is to see it."""
    if isinstance(value, str) and value.startswith("cuda"):
        value = torch.device(value)
    if isinstance(value, torch.device) and value.type == "cuda":
        return torch.device(NAME, value.index)
    return value


def index_of(device: Any) -> int:
    """For what the functions of `torch.cuda` take as a device. None means the current one."""
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if device.type not in (NAME, shown_type):
            raise ValueError(f"Expected a {shown_type} device, but got: {device}")
        device = device.index
    if isinstance(device, torch.cuda.device):
        device = device.idx
    if device is None or device < 0:
        return int(torch._C._accelerator_getDeviceIndex())
    if device >= len(served):
        raise RuntimeError(
            f"invalid device ordinal: there is no {shown_type}:{device}, as oarlock has "
            f"{len(served)} here; OARLOCK_SIM=devices=N simulates more"
        )
    return int(device)
