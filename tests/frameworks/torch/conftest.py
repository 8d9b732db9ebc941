import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).with_name("scripts")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="a sample of OpInfo, and a small model")


def _become_the_command(arguments, folder, environment):
    os.environ.update(environment)
    for number in (1, 2):
        os.dup2(os.open(folder / str(number), os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
    from oarlock._torch import races

    sys.argv[1:] = arguments
    races.main()


@pytest.fixture
def races(tmp_path):
    """`oarlock races` on one of our scripts, in a fork that has already imported PyTorch."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torch._dynamo", "torch.distributed.fsdp", "pytest"])

    def run(script, *arguments, **environment):
        words = [str(SCRIPTS / script), *map(str, arguments)]
        process = context.Process(target=_become_the_command, args=(words, tmp_path, environment))
        process.start()
        process.join(600)
        process.kill()
        output = [(tmp_path / name).read_text() for name in "12"]
        return subprocess.CompletedProcess(words, process.exitcode, *output)

    return run


@pytest.fixture
def python(tmp_path):
    """A new Python, in an empty folder."""

    def run(*arguments, given=None, **environment):
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, **environment},
            input=given,
            capture_output=True,
            text=True,
            timeout=3000,
        )

    return run


def expect_clean(ended):
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert "oarlock: race" not in ended.stderr
