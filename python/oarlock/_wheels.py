"""Where our wheel keeps its headers and library, and where the library looks for vendors'."""

import os
import sys

_PACKAGE = os.path.dirname(os.path.abspath(__file__))


def get_include() -> str:
    """The folder to give a compiler with `-I`, for `<oarlock/oarlock.hpp>`."""
    return os.path.join(_PACKAGE, "include")


def get_library() -> str:
    """The library to link an extension to. It then shares this process's runtime."""
    return os.path.join(_PACKAGE, "liboarlock.so.0")


def package_folders() -> list[bytes]:
    """The absolute entries of `sys.path`. The others would change with the working folder."""
    return [os.fsencode(item) for item in sys.path if isinstance(item, str) and os.path.isabs(item)]
