import subprocess
from pathlib import Path

import pytest
from support import paddle, run

import oarlock

REFUSED = """
    import oarlock, sys
    {}
    try:
        oarlock.paddle.register()
    except oarlock.Error as error:
        print(type(error).__name__, error)
"""


def test_registering_again_does_nothing():
    oarlock.paddle.register()
    assert paddle.device.get_all_custom_device_type() == ["oarlock"]
    assert paddle.ones([2]).sum().item() == 2


def test_registering_after_the_import_is_refused():
    output = run(REFUSED.format("import paddle"))
    assert "InvalidArgumentError" in output
    assert "before `import paddle`" in output


def test_without_paddle_it_says_what_to_install():
    output = run(REFUSED.format("sys.path = [p for p in sys.path if 'site-packages' not in p]"))
    assert "NotFoundError" in output
    assert "pip install" in output


def test_a_bad_selection_is_an_error_of_the_call():
    assert "nonesuch" in run(REFUSED.format(""), OARLOCK_DEVICES="nonesuch:0")


@pytest.mark.parametrize(
    ("release", "words"),
    [
        ("full_version = '2.6.2'", "is Paddle 2.6.2"),
        ("full_version = '3.30.0'", "is Paddle 3.30.0"),
        ("", "of an unknown version"),
        ("full_version = '3.3.1'\ncuda_version = '12.6'", "CPU wheel"),
    ],
)
def test_another_paddle_is_refused(tmp_path, release, words):
    (tmp_path / "paddle/version").mkdir(parents=True)
    (tmp_path / "paddle/__init__.py").touch()
    (tmp_path / "paddle/version/__init__.py").write_text(release)
    output = run(REFUSED.format(""), path=[str(tmp_path)])
    assert "UnsupportedError" in output
    assert words in output


def test_the_users_own_plugin_is_loaded_too(tmp_path):
    headers = "cstdlib", "string", "vector", "paddle/phi/backends/custom/fake_cpu_device.h"
    source = "".join(f"#include <{header}>\n" for header in headers)
    source += "void InitPlugin(CustomRuntimeParams* given) { InitFakeCPUDevice(given); }"
    include = Path(paddle.__file__).with_name("include")
    command = ["c++", "-shared", "-fPIC", f"-I{include}", "-xc++", "-", "-o", "theirs.so"]
    subprocess.run(command, input=source, text=True, check=True)
    run(
        f"""
        import os
        from support import paddle
        assert sorted(paddle.device.get_all_custom_device_type()) == ["FakeCPU", "oarlock"]
        assert os.environ["CUSTOM_DEVICE_ROOT"] == {str(tmp_path)!r}
        paddle.set_device("oarlock")
        x = paddle.ones([2, 2])
        x[1].scale_(3)
        assert x.sum().item() == 8 and "oarlock" in str(x.T.place)
        """,
        CUSTOM_DEVICE_ROOT=str(tmp_path),
    )
