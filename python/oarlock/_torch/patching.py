"""Replacing the names of other packages."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Mapping
from typing import Any

import torch


def distinct(value: Any) -> Any:
    """A function as a new object, since Dynamo refuses one that has two of PyTorch's names."""
    if not inspect.isroutine(value):
        return value
    return functools.wraps(value)(lambda *arguments, **options: value(*arguments, **options))


def replace_in_cuda(names: Mapping[str, object]) -> None:
    """In `torch.cuda`, and in each of its modules that has the same object under that name."""
    modules = [found for name, found in sys.modules.items() if name.startswith("torch.cuda.")]
    for name, value in names.items():
        ours = distinct(value)
        theirs = vars(torch.cuda).get(name, ours)
        for holder in modules:
            if vars(holder).get(name) is theirs:
                setattr(holder, name, ours)
        setattr(torch.cuda, name, ours)
