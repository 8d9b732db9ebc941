import contextlib
import signal
import subprocess
import sys
import textwrap
import threading

import pytest

import oarlock


@pytest.fixture(params=["cpu", "sim", "seeded sim"])
def stream(request):
    if request.param == "cpu":
        return oarlock.Stream("cpu")
    return oarlock.Stream(oarlock.sim.add_device(seed=3 if "seeded" in request.param else None))


@pytest.fixture
def cpu():
    return oarlock.Stream("cpu")


@pytest.fixture
def gate(cpu):
    """Holds up the stream `cpu` until it is set."""
    opened = threading.Event()
    cpu.call(lambda: opened.wait(60))
    yield opened
    opened.set()


@contextlib.contextmanager
def ctrl_c():
    """Presses Ctrl-C once the block is waiting, and expects it to end by that."""
    places = []

    # Handlers that run three times at one instruction are being run by a call that waits.
    def look(number, frame):
        places.append((frame, frame.f_lasti))
        if places[-3:] == places[-1:] * 3:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        places.clear()


@pytest.fixture
def interrupted():
    return ctrl_c


@pytest.fixture
def run_python():
    """Runs a program, which must exit well and in silence on stderr, and returns its output.

    With `warning`, stderr must have that text instead.
    """

    def run(program, warning=None):
        command = [sys.executable, "-c", textwrap.dedent(program)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        assert warning in result.stderr if warning else result.stderr == ""
        return result.stdout.strip()

    return run


@pytest.fixture
def store(monkeypatch):
    """Stands in for PyTorch's store, for ranks that are threads. Gives its address."""
    from oarlock import _torchrun

    class Store(dict):
        set = dict.__setitem__

        def check(self, keys):
            return all(key in self for key in keys)

    monkeypatch.setitem(_torchrun._stores, address := ("127.0.0.1", "1"), Store())
    return address
