"""Says which argument was wrong, once a call has failed. A call that succeeds checks nothing."""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any, TypeVar

from ._errors import Error, InvalidArgumentError

_Function = TypeVar("_Function", bound=Callable[..., Any])

SYMPTOMS = (TypeError, AttributeError, InvalidArgumentError)
"""How a wrong argument fails further in."""


def _scalar_with(*methods: str) -> Callable[[object], bool]:
    return lambda value: (
        any(hasattr(type(value), name) for name in methods) and getattr(value, "ndim", 0) == 0
    )


def _is(*kinds: Any) -> Callable[[object], bool]:
    return lambda value: isinstance(value, kinds)


def _is_integer(value: Any) -> bool:
    try:
        operator.index(value)
    except TypeError:
        return False
    return True


def _is_bytes(value: Any) -> bool:
    try:
        memoryview(value)
    except Exception as error:
        return not isinstance(error, TypeError)
    return True


def _is_array(value: object) -> bool:
    protocols = ("__dlpack__", "__cuda_array_interface__")
    return any(hasattr(value, name) for name in protocols) or _is_bytes(value)


# By the name in an annotation: what it is called in a message, and its test.
_KINDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "None": ("None", _is(type(None))),
    "bool": ("True or False", _is(bool)),
    "int": ("an integer", _is_integer),
    "float": ("a number", _scalar_with("__float__", "__index__")),
    "complex": ("a number", _scalar_with("__complex__", "__float__", "__index__")),
    "str": ("a string", _is(str)),
    "bytes": ("bytes", _is_bytes),
    "tuple": ("a tuple", _is(tuple)),
    "pair": ("a pair of one and a part", _is(tuple)),
    "Callable": ("a function", callable),
    "os.PathLike": ("a path", _is(os.PathLike)),
    "type": ("a class", _is(type)),
    "ArrayLike": ("bytes, or an array with DLPack or the buffer protocol", _is_array),
    "BytesLike": ("bytes, or an array with the buffer protocol", _is_bytes),
}
_ALIASES = {
    "Size": "int | str",
    "Declared": "Buffer | pair",
    "DeviceLike": "Device | str",
    **dict.fromkeys(("Shape", "Dim"), "int | Sequence[int]"),
    **dict.fromkeys(("LogLevel", "MemoryKind", "PowerMode", "Priority", "Reduction"), "str"),
}
_CLASSES: dict[str, type] = {}


def _choices(annotation: str) -> Iterator[tuple[str, str]]:
    """Each side of a union: its name, and what follows that in brackets."""
    import re

    for choice in re.split(r" \| (?![^\[]*\])", annotation):
        if choice in _ALIASES:
            yield from _choices(_ALIASES[choice])
        else:
            name, _, inner = choice.partition("[")
            yield name, inner[:-1]


def _kind(name: str) -> tuple[str, Callable[[Any], bool]]:
    if name in ("Iterable", "Sequence"):
        container = Iterable if name == "Iterable" else Sequence
        return "a list", lambda value: isinstance(value, container) and not isinstance(value, str)
    if name in _CLASSES:
        return f"an oarlock.{name}", _is(_CLASSES[name])
    return _KINDS.get(name, (name, lambda value: True))


def _shown(value: object) -> str:
    plain = value is None or type(value) in (bool, int, float, complex, str, bytes)
    text = repr(value) if plain else ""
    return text if 0 < len(text) <= 60 else f"an object of type {type(value).__name__}"


def _leaves(name: str, annotation: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The argument and all inside it, by name. Raises for the first that is of the wrong type."""
    choices = list(_choices(annotation))
    match = next((choice for choice in choices if _kind(choice[0])[1](value)), None)
    if match is None:
        expected = " or ".join(_kind(kind)[0] for kind, _ in choices)
        raise TypeError(f"{name} must be {expected}, not {_shown(value)}")
    yield name, value
    if match[0] in ("Iterable", "Sequence") and isinstance(value, list | tuple | set):
        for index, item in enumerate(value):
            yield from _leaves(f"{name}[{index}]", match[1], item)
    elif match[0] in _CLASSES and isinstance(value, tuple):
        for (field, kind), item in zip(type(value).__annotations__.items(), value, strict=False):
            yield from _leaves(f"{name}.{field}", str(getattr(kind, "__forward_arg__", kind)), item)


def _is_from_binding(error: Exception) -> bool:
    """Its message would describe the compiled function, which the program never called."""
    return type(error) is TypeError and "incompatible function arguments" in str(error)


def _fault(error: Exception, leaves: list[tuple[str, Any]]) -> str | None:
    """Among arguments of the right types."""
    for name, value in leaves:
        if isinstance(value, _CLASSES["Buffer"]) and getattr(value, "_closed", False):
            return f"{'the buffer' if name == 'self' else name} is closed"
    if not _is_from_binding(error):
        return None
    for name, value in leaves:
        if isinstance(value, str) and value.encode(errors="replace").decode() != value:
            return f"{name} is not valid Unicode: {value!r}"
    # The widths differ, so the likeliest comes first.
    numbers = [(name, int(value)) for name, value in leaves if _is_integer(value)]
    for fits in (range(-(1 << 63), 1 << 64), range(1 << 64), range(1 << 31)):
        for name, number in numbers:
            if number not in fits:
                return f"{name} is out of range: {number}"
    return None


def blame(function: Callable[..., Any], error: Exception, /, *values: Any, **named: Any) -> None:
    """Raises a better error than `error`, if an argument of the call is at fault."""
    import inspect

    if isinstance(error, Error) and error.__cause__ is not None:  # a callback's
        return
    signature = inspect.signature(function)
    try:
        given = signature.bind(*values, **named).arguments
    except TypeError:  # Python's own message says it well
        return
    title = function.__qualname__.removesuffix(".__init__")
    leaves: list[tuple[str, Any]] = []
    try:
        for name, value in given.items():
            annotation = signature.parameters[name].annotation
            leaves += _leaves(name, annotation if isinstance(annotation, str) else "Any", value)
    except TypeError as wrong:
        if isinstance(error, Error):  # it is about an argument already
            return
        raise TypeError(f"{title}: {wrong}") from None
    if (fault := _fault(error, leaves)) is not None:
        raise InvalidArgumentError(f"{title}: {fault}") from None
    if _is_from_binding(error):
        listed = ", ".join(f"{name}: {_shown(given[name])}" for name in given if name != "self")
        raise TypeError(f"{title}: one of these is of the wrong type: {listed}") from None


def blames_itself(function: _Function) -> _Function:
    """Marks a call that is too cheap to pay for a wrapper."""
    function.__dict__["_blames"] = True
    return function


def _blaming(function: Any) -> Any:
    if isinstance(function, classmethod | staticmethod):
        return type(function)(_blaming(function.__func__))
    if isinstance(function, property) and function.fset is not None:
        return function.setter(_blaming(function.fset))
    if not isinstance(function, FunctionType) or hasattr(function, "_blames"):
        return function

    @functools.wraps(function)
    def wrapper(*values: Any, **named: Any) -> Any:
        try:
            return function(*values, **named)
        except SYMPTOMS as error:
            blame(function, error, *values, **named)
            raise

    return blames_itself(wrapper)


def publish(module: ModuleType) -> None:
    """Makes all that the module exports blame its arguments, and name no private module."""
    for name in module.__all__:
        public = getattr(module, name)
        if isinstance(public, FunctionType):
            setattr(module, name, public := _blaming(public))
            public.__module__ = module.__name__
        elif isinstance(public, type) and public.__module__.startswith(__package__ or ""):
            public.__module__ = module.__name__
            _CLASSES[name] = public
            for key, member in list(vars(public).items()):
                is_call = key[0] != "_" or key in ("__init__", "__getitem__", "__dlpack__")
                if is_call and (wrapped := _blaming(member)) is not member:
                    setattr(public, key, wrapped)
