"""Importing `paddle` from here registers the device first."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import oarlock

# On sim the host faults on a device's address, where cpu would let it pass.
os.environ.setdefault("OARLOCK_DEVICES", "sim")
os.environ.setdefault("OARLOCK_CHECK", "1")
oarlock.paddle.register()

import paddle  # noqa: E402

HERE = Path(__file__).parent
QUICK = bool(os.environ.get("OARLOCK_QUICK"))
DTYPES = """bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64
    complex128""".split()  # noqa: SIM905


def arrays(item):
    """Every value in a nest of tensors, lists and numbers."""
    if isinstance(item, (list, tuple)):
        return [array for part in item for array in arrays(part)]
    if isinstance(item, paddle.Tensor) and item.dtype == paddle.bfloat16:
        return [(item.numpy().astype("uint32") << 16).view("float32")]
    return [np.array(item)]


def on(device, program, *arguments):
    paddle.set_device(device)
    paddle.seed(7)
    np.random.seed(7)
    try:
        with paddle.utils.unique_name.guard():
            return arrays(program(*arguments))
    finally:
        paddle.set_device("oarlock")


def assert_same(actual, expected, tolerance=1e-6):
    assert len(actual) == len(expected) > 0
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, equal_nan=False, strict=True)


def assert_as_on_cpu(program, *arguments, tolerance=1e-6):
    assert_same(on("oarlock", program, *arguments), on("cpu", program, *arguments), tolerance)


def run(source, *, launcher=(), status=0, seconds=120, **environment):
    """Runs a program in a process of its own, and returns all that it printed."""
    path = os.pathsep.join([*environment.pop("path", []), str(HERE), os.environ["PYTHONPATH"]])
    done = subprocess.run(
        [*launcher, sys.executable, "-c", textwrap.dedent(source)],
        env={**os.environ, "PYTHONPATH": path, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=seconds,
    )
    assert done.returncode == status, done.stdout
    return done.stdout
