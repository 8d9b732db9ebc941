"""Where the library looks for vendors' wheels."""

import os
import sys


def package_folders() -> list[bytes]:
    """The absolute entries of `sys.path`. The others would change with the working folder."""
    return [os.fsencode(item) for item in sys.path if isinstance(item, str) and os.path.isabs(item)]
