"""A wrong argument gets a message about that argument."""

import numpy as np
import pytest

import oarlock


def closed(stream):
    with stream.allocate(4) as buffer:
        return buffer


@pytest.mark.parametrize(
    ("error", "text", "call"),
    [
        (IndexError, r"index 4 .* shape \(4,\)", lambda s, b: b[4]),
        (TypeError, r"index.*\(0, 1\)|index must be", lambda s, b: b[0, 1]),
        (TypeError, "index", lambda s, b: b["a"]),
        (TypeError, "index", lambda s, b: b[1.5:]),
        (ValueError, "step of 1", lambda s, b: b[::0]),
        (TypeError, "no axis", lambda s, b: b[0][0]),
        (
            TypeError,
            "zero: destination must be an oarlock.Buffer, not None",
            lambda s, b: s.zero(None),
        ),
        (TypeError, "source must be .*Buffer.*ndarray", lambda s, b: s.copy(b, np.ones(4))),
        (TypeError, "destination must be", lambda s, b: s.fill(np.ones(4), 1)),
        (TypeError, "destination must be", lambda s, b: s.upload(np.ones(4), b)),
        (TypeError, "source must be bytes, or an array", lambda s, b: s.upload(b, [1, 2])),
        (TypeError, "array must be bytes, or an array", lambda s, b: s.adopt(3)),
        (TypeError, "array must", lambda s, b: oarlock.from_dlpack([1])),
        (TypeError, "size must be .* not 1.5", lambda s, b: s.allocate(1.5)),
        (TypeError, "label must be a string", lambda s, b: s.empty(1, label=3)),
        (TypeError, r"shape\[1\] must be an integer", lambda s, b: s.empty((1, 2.0))),
        (TypeError, "timeout must be a number or None", lambda s, b: s.synchronize("1s")),
        (TypeError, r"writes\[1\] must be", lambda s, b: s.call(int, writes=[b, 3])),
        (TypeError, "stream must be", lambda s, b: b.on("cpu")),
        (TypeError, "Device: id must be a string", lambda s, b: oarlock.Device(0)),
        (TypeError, "Stream: device must be", lambda s, b: oarlock.Stream(0)),
        (TypeError, "native must be", lambda s, b: oarlock.Stream.from_native("cpu", "x")),
        (TypeError, "devices must be a list", lambda s, b: oarlock.Communicator.local("cpu")),
        (TypeError, "threads must be an integer", lambda s, b: oarlock.cpu.ThreadPool(threads="2")),
        (
            TypeError,
            r"c\.rows must be",
            lambda s, b: oarlock.gemm(s, *[oarlock.Matrix(b, 2.0, 2)] * 3),
        ),
        (TypeError, "unexpected keyword argument 'lable'", lambda s, b: s.empty(1, lable="x")),
        (TypeError, "timeout must be", lambda s, b: s.synchronize(np.ones(2))),
        (ValueError, "shape .* not -1", lambda s, b: s.empty(-1)),
        (ValueError, "alignment is out of range: -8", lambda s, b: s.allocate(1, alignment=-8)),
        (
            ValueError,
            "compute_streams is out",
            lambda s, b: oarlock.Context("cpu", compute_streams=2**40),
        ),
        (ValueError, "label is not valid Unicode", lambda s, b: s.allocate(1, label="\udc80")),
        (ValueError, "copy: source is closed", lambda s, b: s.copy(b, closed(s))),
        (ValueError, "the buffer is closed", lambda s, b: closed(s)[:2]),
        (ValueError, "^the buffer is closed", lambda s, b: closed(s).device),
        (ValueError, "is read-only", lambda s, b: s.zero(s.adopt(b"1234"))),
        (ValueError, "timing=True", lambda s, b: s.record().since(s.record())),
    ],
)
def test_the_message_is_about_the_argument(cpu, error, text, call):
    with pytest.raises(error, match=text):
        call(cpu, cpu.empty(4))
    cpu.synchronize()


def test_an_error_of_the_programs_own_passes_through(cpu):
    def buffers():
        raise TypeError("mine")
        yield

    with pytest.raises(TypeError, match=r"^mine$"):
        cpu.call(int, reads=buffers())
