"""Work that fails on an NPU whose events say nothing of it. Python never blocks in the vendor."""

import os

import pytest

WAITS = """
        import asyncio, ctypes, gc, queue, oarlock

        async def awaiting(awaitable):
            await awaitable

        def once_done(event):
            while not event.done():
                pass
            event.synchronize()

        def then(event):
            outcome = queue.Queue()
            event.then(outcome.put)
            if (error := outcome.get()) is not None:
                raise error

        waits = {
            "stream": lambda stream, buffer: stream.synchronize(),
            "timeout": lambda stream, buffer: stream.synchronize(60),
            "event": lambda stream, buffer: stream.record().synchronize(),
            "done": lambda stream, buffer: once_done(stream.record()),
            "then": lambda stream, buffer: then(stream.record()),
            "await": lambda stream, buffer: asyncio.run(awaiting(stream)),
            "device": lambda stream, buffer: stream.device.synchronize(),
            "buffer": lambda stream, buffer: buffer.synchronize(),
            "tobytes": lambda stream, buffer: buffer.tobytes(),
        }
"""


@pytest.mark.parametrize("beside_torch_npu", [0, 1])
def test_every_wait_reports_a_failed_copy(beside_torch_npu, monkeypatch, run_python):
    fakes = os.environ["FAKES_DIR"]
    monkeypatch.setenv("OARLOCK_ASCEND_LIBRARY", f"{fakes}/ascend/libascendcl.so")
    monkeypatch.setenv("OARLOCK_FAKE_ASCEND", f"torch_npu={beside_torch_npu}")
    run_python(f"""{WAITS}
        control = ctypes.CDLL({fakes!r} + "/liboarlock_fakes.so")
        oarlock.set_log_handler(lambda level, text: None)
        for name, wait in waits.items():
            stream = oarlock.Stream("ascend:0")
            source, buffer = stream.allocate(64), stream.allocate(64)
            control.oarlock_fake_fail_task(b"ascend", ctypes.c_int64(1))
            stream.copy(buffer, source)
            try:
                wait(stream, buffer)
            except oarlock.Error as error:
                assert "507013" in str(error), (name, error)
            else:
                raise AssertionError(name + " reported success")
            del stream, source, buffer
            gc.collect()
            oarlock.shutdown()
            control.oarlock_fake_reset(b"ascend")
    """)
