"""What the modules that replace parts of Paddle share."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def replaces(name: str, *owners: Any) -> Callable[[Function], None]:
    """The replacement gets the original as its first argument."""

    def replace(replacement: Function) -> None:
        original = getattr(owners[0], name)

        @functools.wraps(original)
        def replaced(*arguments: Any, **options: Any) -> Any:
            return replacement(original, *arguments, **options)

        for owner in owners:
            setattr(owner, name, replaced)

    return replace


def is_our_place(place: Any) -> bool:
    """Takes whatever Paddle takes for a place, with None for the current device."""
    paddle = sys.modules["paddle"]
    name = paddle.get_device() if place is None else str(place)
    return str(name).lower().removeprefix("place(").partition(":")[0] == "oarlock"


def is_ours(tensor: Any = None) -> bool:
    """Of the current device where the tensor is absent, or is a graph's."""
    paddle = sys.modules["paddle"]
    if not isinstance(tensor, paddle.Tensor):
        return is_our_place(None)
    place = tensor.place
    return bool(place.is_custom_place() and place.custom_device_type() == "oarlock")


def has_values(tensor: Any) -> bool:
    return tensor is not None and tensor.is_dense() and bool(tensor._is_initialized())


def dense(tensor: Any) -> Any:
    """`Tensor.contiguous` would change a view itself, and so cut it off from its base."""
    return tensor if tensor.is_contiguous() else tensor.clone()
