"""Acting on another package's module as soon as it has been imported."""

from __future__ import annotations

import importlib.abc
import sys
from collections.abc import Callable
from typing import Any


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
                    sys.meta_path.remove(self)
                    action(module)

                spec.loader.exec_module = execute_and_act
            return spec

    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, Watcher())
