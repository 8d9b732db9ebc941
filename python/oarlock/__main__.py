"""The `oarlock` command."""

import os
import signal
import sys

from ._wheels import package_folders


def main() -> None:
    """Becomes the compiled command that the package carries."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, which exec would keep
        signal.signal(number, signal.SIG_DFL)
    chosen = os.environb.get(b"OARLOCK_PYTHON_PATH")
    wheels = [folder for folder in package_folders() if os.path.isdir(folder + b"/nvidia")]
    os.environb[b"OARLOCK_PYTHON_PATH"] = b":".join([chosen, *wheels] if chosen else wheels)
    package = os.path.dirname(__file__)
    os.environ["_OARLOCK_PYTHON"] = sys.executable
    os.environ["_OARLOCK_SNAPSHOT_READER"] = os.path.join(package, "_snapshot.py")
    os.environ["_OARLOCK_RACES"] = os.path.join(package, "_torch", "__main__.py")
    os.execv(os.path.join(package, "bin", "oarlock"), ["oarlock", *sys.argv[1:]])


if __name__ == "__main__":
    main()
