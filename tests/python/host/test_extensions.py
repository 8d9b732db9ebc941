"""Building C++ against a framework on first use."""

import ctypes
import os
import shlex
import subprocess
import sys

import pytest

import oarlock
from oarlock import _extensions

ENVIRONMENT = dict(os.environ)

CHECKING = """
#include <oarlock/export.h>
namespace oarlock { OARLOCK_API bool race_checking(); }
extern "C" int checking() { return oarlock::race_checking(); }
"""


@pytest.fixture
def sources(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.delenv("LD_PRELOAD", raising=False)  # a sanitizer's, which is not for the compiler
    folder = tmp_path / "my sources"
    folder.mkdir()
    (folder / "one part.cpp").write_text(CHECKING)
    return folder


def test_it_is_built_once_and_shares_this_processs_runtime(sources, monkeypatch, capsys):
    library = _extensions.build("Frame", "1.0", sources)
    assert "building the extension for Frame 1.0" in capsys.readouterr().err
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert _extensions.build("Frame", "1.0", sources) == library
    assert capsys.readouterr().err == ""

    checking, before = ctypes.CDLL(str(library)).checking, oarlock.race_checking()
    for on in not before, before:
        oarlock.set_race_checking(on)
        assert checking() == on


def test_another_source_version_or_build_of_the_framework_is_built_anew(sources):
    def number(version="1.0", **options):
        library = _extensions.build("Frame", version, sources, **options)
        return library, ctypes.CDLL(str(library)).number()

    (sources / "one part.cpp").write_text('#include "n.hpp"\nextern "C" int number() { return N; }')
    (sources / "n.hpp").write_text("#define N 1")
    built = [number(), number("1.1"), number(identity=["debug"])]
    (sources / "n.hpp").write_text("#define N 2")
    built.append(number())
    assert [value for _, value in built] == [1, 1, 1, 2]
    assert len({library for library, _ in built}) == 4


def test_processes_that_arrive_together_share_one_build(sources):
    program = (
        "import ctypes, pathlib, sys, oarlock._extensions as e; print(flush=True); input();"
        "ctypes.CDLL(str(e.build('Frame', '1.0', pathlib.Path(sys.argv[1])))).checking()"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command, environment = [sys.executable, "-c", program, sources], {**ENVIRONMENT, **os.environ}
    ranks = [subprocess.Popen(command, text=True, env=environment, **pipes) for _ in range(3)]
    for rank in ranks:
        rank.stdout.readline()
    for rank in ranks:
        print(file=rank.stdin, flush=True)
    errors = "".join(rank.communicate(timeout=120)[1] for rank in ranks)
    assert [rank.returncode for rank in ranks] == [0, 0, 0], errors
    assert errors.count("building the extension") == 1


def test_a_missing_compiler_is_named(sources, monkeypatch):
    monkeypatch.setenv("CXX", f"{shlex.quote('no such compiler')} -O1")
    with pytest.raises(oarlock.NotFoundError, match="no compiler named 'no such compiler'"):
        _extensions.build("Frame", "1.0", sources)


def test_a_failing_compile_gives_its_first_error_and_leaves_no_library(sources, tmp_path):
    (sources / "two.cpp").write_text("#error not for this release")
    with pytest.raises(oarlock.UnsupportedError, match="not for this release") as failure:
        _extensions.build("Frame", "1.0", sources)
    (log,) = tmp_path.rglob("build.log")
    assert str(log) in str(failure.value)
    assert "two.cpp" in log.read_text()
    assert not list(tmp_path.rglob("*.so"))


def test_a_cache_that_cannot_be_written_names_the_remedy(sources, tmp_path):
    (tmp_path / "my cache").write_text("a file, which stops root too")
    with pytest.raises(oarlock.UnsupportedError, match=r"my cache.*XDG_CACHE_HOME"):
        _extensions.build("Frame", "1.0", sources)
