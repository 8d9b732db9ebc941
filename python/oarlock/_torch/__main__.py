"""The file that the compiled `oarlock races` has Python run."""

import contextlib
import importlib
import sys

if not getattr(sys.flags, "safe_path", sys.flags.isolated):
    del sys.path[0]  # this folder
# Before oarlock, since Conda's PyTorch needs a newer C++ library than the system's.
with contextlib.suppress(ImportError):
    importlib.import_module("torch")
importlib.import_module("oarlock._torch.races").main()
