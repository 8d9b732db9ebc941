"""`oarlock races` as a command, and `oarlock.torch.register`."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
from conftest import expect_clean

COMMAND = "-m", "oarlock", "races"
RACE = """
import torch
def race():
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.ones(2, device="cuda")
    x.sum()
"""


@pytest.fixture
def script(tmp_path):
    def write(text, name="script.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return name

    return write


@pytest.mark.parametrize(
    "text",
    [
        "import sys, beside, __main__\n"
        "print(sys.argv, sys.path, __file__, __name__, __spec__, __main__.__dict__ is globals())\n"
        "sys.exit(7)",
        "def fail():\n    raise ValueError('mine')\nfail()",
        "def broken(:",
    ],
)
def test_a_script_runs_as_under_python(python, script, text):
    script("", "my folder/beside.py")
    words = script(text, "my folder/script.py"), "--help", "--json", "--", "", "a b"
    ours, plain = python(*COMMAND, *words), python(*words)
    assert (ours.returncode, ours.stdout) == (plain.returncode, plain.stdout)
    assert ours.stderr == plain.stderr


def test_a_folder_or_standard_input_is_a_script(python, races, script, tmp_path):
    script("word = 'ran'", "my folder/beside.py")
    script("from beside import word\nprint(word)", "my folder/__main__.py")
    assert races(tmp_path / "my folder").stdout == "ran\n"
    ended = python(*COMMAND, "-", given=RACE + "race()")
    assert ended.returncode == 1 and "<stdin>:6" in ended.stderr


def test_ctrl_c_ends_it_as_it_ends_python(python, script):
    assert python(*COMMAND, script("raise KeyboardInterrupt")).returncode == -signal.SIGINT


@pytest.mark.parametrize(
    "ending",
    [
        "try:\n    race()\nexcept BaseException:\n    pass\nraise SystemExit(0)",
        "import os\nrace()\nos._exit(0)",
        "import atexit\natexit.register(race)",
    ],
)
def test_a_race_gives_status_1_however_the_script_ends(python, script, tmp_path, ending):
    ended = python(*COMMAND, script(RACE + ending), OARLOCK_TRACE="trace.json")
    assert ended.returncode == 1 and "script.py:6: x.sum()" in ended.stderr
    trace = json.loads((tmp_path / "trace.json").read_text())
    events = trace["traceEvents"] if isinstance(trace, dict) else trace
    assert {"sum", "fill_"} <= {event.get("name") for event in events}


def test_what_is_missing_is_named(python, script, tmp_path):
    def refused(words, name="script.py", **environment):
        ended = python(*COMMAND, name, **environment)
        assert ended.returncode == 2 and words in ended.stderr and "Traceback" not in ended.stderr

    script("print('ran')")
    refused("cannot read absent.py", "absent.py")
    refused("no compiler", CXX="absent-compiler", XDG_CACHE_HOME=str(tmp_path))
    refused("OARLOCK_SIM", OARLOCK_SIM="devices=many")
    script("__version__ = '2.4.1'", "torch/__init__.py")
    script("import oarlock\noarlock.torch.register()")
    assert "needs PyTorch 2.11 or later, and this is PyTorch 2.4.1" in python("script.py").stderr


REGISTERED = """
import oarlock, pytest, torch
oarlock.torch.register()
oarlock.torch.register()
x = torch.ones(256, device="oarlock")
assert repr(x[0]) == "tensor(1., device='oarlock:0')" and not x.is_cuda
assert oarlock.default_device().pool().stats().in_use_bytes == torch.oarlock.memory_allocated() > 0
oarlock.set_race_checking(True)
with torch.oarlock.stream(side := torch.oarlock.Stream()):
    x += 1
with pytest.raises(RuntimeError, match=r"(?s)race on a tensor of shape .256.*script.py:10.*:12"):
    x.sum()
side.synchronize()
assert x.sum().item() == 512
"""


@pytest.mark.parametrize("backend", ["sim", "cpu"])
def test_register_gives_the_device_to_a_program(python, script, backend):
    expect_clean(python(script(REGISTERED), OARLOCK_DEVICES=backend))


def test_register_refuses_other_backends(python, script):
    fakes = {"LD_LIBRARY_PATH": os.environ["FAKES_DIR"] + "/cuda", "OARLOCK_DEVICES": "cuda"}
    ended = python(script("import oarlock\noarlock.torch.register()"), **fakes)
    assert "UnsupportedError" in ended.stderr and "needs sim or cpu" in ended.stderr


def test_the_manuals_example_runs(python):
    page = (Path(__file__).parents[3] / "docs" / "pytorch.md").read_text()
    (example,) = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert python("-c", example, OARLOCK_CHECK="1").stdout == "4.0\n"
