"""DLPack and pinned memory."""

import numpy as np
import pytest
from support import paddle

import oarlock


def test_dlpack_copies_to_the_host_when_asked():
    x = paddle.arange(6.0).reshape([2, 3])
    for view in x, x.T, x[1], x[:, ::2], x[0, 1], x[:0]:
        np.testing.assert_array_equal(np.from_dlpack(view, device="cpu"), view.numpy(), strict=True)
        on_host = paddle.from_dlpack(view, device="cpu")
        assert on_host.place.is_cpu_place()
        assert on_host.tolist() == view.tolist()


def test_dlpack_copies_to_the_device_when_asked():
    array = np.arange(6.0).reshape(2, 3)
    stream = oarlock.Stream("sim:0")
    buffer = stream.empty((2, 3), "float64")
    stream.upload(buffer, array)
    for source, expected in (array, array), (array.T[1:], array.T[1:]), (buffer, array):
        x = paddle.from_dlpack(source, device="oarlock:1")
        assert (str(x.place), x.tolist()) == ("Place(oarlock:1)", expected.tolist())


def test_dlpack_within_paddle_shares_unless_told_to_copy():
    x = paddle.zeros([2])
    paddle.from_dlpack(x)[0] = 1
    paddle.utils.dlpack.from_dlpack(x, copy=True)[1] = 1
    assert x.tolist() == [1, 0]


@pytest.mark.parametrize(
    "share",
    [
        np.from_dlpack,
        paddle.to_dlpack,
        lambda x: x.__dlpack__(max_version=(1, 0)),
        lambda x: np.from_dlpack(x, device="cpu", copy=False),
        lambda x: paddle.from_dlpack(x, device="cpu", copy=False),
        lambda x: paddle.from_dlpack(x.numpy(), device="oarlock", copy=False),
        lambda _: paddle.from_dlpack(oarlock.Stream("sim:0").empty(2, "float32")),
    ],
)
def test_what_dlpack_cannot_share_is_refused(share):
    with pytest.raises(BufferError, match=r"^oarlock: "):
        share(paddle.ones([2]))


def test_pinned_tensors_are_on_the_host():
    x = paddle.ones([2])
    for pinned in (
        x.pin_memory(),
        x.cpu().pin_memory(),
        x.new_ones([2], pin_memory=True),
        paddle.tensor([1.0, 1], pin_memory=True),
        paddle.ones([2], device="oarlock", pin_memory=True),
        paddle.ones_like(x, pin_memory=True),
        paddle.rand([2], pin_memory=True).ceil(),
    ):
        assert pinned.place.is_cpu_place()
        assert pinned.to("oarlock", blocking=False).tolist() == [1, 1]
    with pytest.raises(oarlock.UnsupportedError, match=r"use paddle\.CPUPlace"):
        paddle.CUDAPinnedPlace()
