import pytest
from support import paddle


@pytest.fixture(autouse=True)
def on_our_device(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paddle.set_device("oarlock:0")
