"""Replacing the names of other packages."""

from __future__ import annotations

import functools
import importlib.abc
import inspect
import sys
from collections.abc import Callable, Mapping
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


def after_import(name: str, action: Callable[[Any], None]) -> None:
    """Calls `action` with the module, now or once something imports it."""

    class Watcher(importlib.abc.MetaPathFinder):
        def find_spec(self, fullname: str, path: object = None, target: object = None) -> Any:
            if fullname != name:
                return None
            others = (finder for finder in sys.meta_path if finder is not self)
            specs = (finder.find_spec(fullname, path) for finder in others)  # type: ignore[arg-type]
            spec: Any = next(filter(None, specs), None)
            if spec is not None:
                execute = spec.loader.exec_module

                def execute_and_act(module: Any) -> None:
                    execute(module)
                    action(module)

                spec.loader.exec_module = execute_and_act
            return spec

    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, Watcher())
