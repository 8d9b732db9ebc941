"""Copies of the fakes stand where pip puts NVIDIA's libraries. The originals are the system's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

FAKES = Path(os.environ["FAKES_DIR"])
LAYOUTS = {
    "cuda": {"cu13": ["libcublas.so.13", "libcublasLt.so.13"]},
    "cuda12": {"cublas": ["libcublas.so.12", "libcublasLt.so.12"]},
}
PRELUDE = """
        import ctypes, sys, oarlock
        gpu = oarlock.Device("cuda:0")
        def loaded(stem):
            return sorted({line.split(None, 5)[-1].strip() for line in open("/proc/self/maps")
                           if f"/{stem}." in line})
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    """An empty folder on Python's path, whose name needs care."""
    folder = tmp_path / "site packagés"
    folder.mkdir()
    monkeypatch.setenv("PYTHONPATH", f"{os.environ['PYTHONPATH']}:{folder}")
    monkeypatch.delenv("OARLOCK_CUBLAS_LIBRARY")
    monkeypatch.delenv("OARLOCK_NCCL_LIBRARY")
    return folder


def install(site, generation):
    """Returns each library's path, by its stem."""
    packages = {**LAYOUTS[generation], "cudnn": ["libcudnn.so.9"], "nccl": ["libnccl.so.2"]}
    installed = {}
    for package, files in packages.items():
        (folder := site / "nvidia" / package / "lib").mkdir(parents=True)
        for file in files:
            installed[file.split(".")[0]] = str(shutil.copy(FAKES / generation / file, folder))
    return installed


@pytest.mark.parametrize("generation", LAYOUTS)
def test_wheels_win_over_the_system_and_are_loaded_only_when_needed(site, generation, run_python):
    installed = install(site, generation)
    run_python(f"""{PRELUDE}
        assert not any(map(loaded, {installed!r}))
        for stem, path in {installed!r}.items():
            assert gpu.library_version(stem.removeprefix("lib")) and loaded(stem) == [path]
    """)


def test_a_wheel_too_new_for_the_driver_is_passed_over(site, monkeypatch, run_python):
    too_new = install(site, "cuda")["libcublas"]
    monkeypatch.setenv("LD_LIBRARY_PATH", str(FAKES / "cuda12"))
    run_python(f"""{PRELUDE}
        assert gpu.library_version("cublas")[0] == 12 and {too_new!r} not in loaded("libcublas")
    """)


def test_a_loaded_copy_and_the_setting_win_over_wheels(site, monkeypatch, run_python):
    install(site, "cuda")
    blas, nccl = (str(FAKES / "cuda" / file) for file in ("libcublas.so.13", "libnccl.so.2"))
    monkeypatch.setenv("OARLOCK_CUBLAS_LIBRARY", blas)
    run_python(f"""{PRELUDE}
        ctypes.CDLL({nccl!r})
        assert gpu.library_version("cublas") and gpu.library_version("nccl")
        assert loaded("libcublas") + loaded("libnccl") == [{blas!r}, {nccl!r}]
    """)


def test_a_broken_wheel_is_named_and_a_folder_added_later_is_searched(site, tmp_path, run_python):
    broken = install(site, "cuda")["libnccl"]
    Path(broken).write_bytes(b"")
    working = install(tmp_path, "cuda")["libnccl"]
    said = run_python(f"""{PRELUDE}
        try:
            oarlock.Communicator.make_id(gpu)
        except oarlock.UnsupportedError as error:
            print(error)
        sys.path.insert(0, {str(tmp_path)!r})
        oarlock.Communicator.make_id(gpu)
        assert loaded("libnccl") == [{working!r}]
    """)
    assert broken in said and "reinstall" in said


def test_the_command_searches_its_pythons_wheels(site):
    install(site, "cuda12")
    command = [sys.executable, "-m", "oarlock", "info"]
    settings = {**os.environ, "OARLOCK_OPENCL_LIBRARY": "/nowhere"}
    assert "nccl 2.18" in subprocess.check_output(command, text=True, env=settings)


def test_nvrtc_is_given_the_headers_of_the_other_wheels(site, tmp_path, run_python):
    found = run_python(f"""{PRELUDE}
        if version := gpu.library_version("nvrtc"):
            print(version[0], *loaded("libnvrtc"), sep=":")
    """)
    if not found:
        pytest.skip("NVRTC is not installed")
    major, real = found.split(":")
    own, other = ("cuda_nvrtc", "cuda_runtime") if major == "12" else (f"cu{major}",) * 2
    (folder := site / "nvidia" / own / "lib").mkdir(parents=True)
    for file in Path(real).parent.glob("libnvrtc*"):
        (folder / file.name).symlink_to(file)
    (headers := tmp_path / "nvidia" / other / "include").mkdir(parents=True)
    (headers / "cuda_fp16.h").write_text("#define FROM_THE_WHEEL 1")
    run_python(f"""{PRELUDE}
        sys.path[:0] = {str(site)!r}, {str(tmp_path)!r}
        oarlock.Program.compile(gpu, "#include <cuda_fp16.h>\\nstatic_assert(FROM_THE_WHEEL);")
    """)
