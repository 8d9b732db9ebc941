import os
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest

import oarlock

MIB = 1 << 20


@pytest.mark.parametrize(
    "wait",
    [
        lambda stream: stream.synchronize(),
        lambda stream: stream.synchronize(timeout=600),
        lambda stream: stream.record().synchronize(),
        lambda stream: stream.record(timing=True).since(stream.record(timing=True)),
        lambda stream: stream.device.synchronize(),
        lambda stream: oarlock.Context.from_streams([stream]).synchronize(),
        lambda stream: stream.allocate(1).__dlpack__(),
        lambda stream: oarlock.shutdown(),
    ],
)
def test_ctrl_c_ends_a_wait_and_the_work_goes_on(cpu, gate, interrupted, wait):
    ran = []
    cpu.call(lambda: ran.append(True))
    with interrupted():
        wait(cpu)
    assert not ran
    gate.set()
    cpu.synchronize()
    assert ran


@pytest.fixture
def held(stream):
    """Holds up `stream` until it is called."""
    opened = threading.Event()
    stream.call(lambda: opened.wait(60))
    yield lambda: (opened.set(), stream.synchronize())
    opened.set()


def test_an_interrupted_download_never_writes_to_the_array(stream, held, interrupted):
    buffer, array = stream.allocate(4), bytearray(b"mine")
    stream.fill(buffer, 7)
    with interrupted():
        stream.download(array, buffer)
    held()
    assert (array, buffer.tobytes()) == (b"mine", bytes([7] * 4))


def test_an_interrupted_upload_gives_back_what_it_staged(stream, held, interrupted):
    buffer = stream.allocate(80 * MIB)
    source = bytes(buffer.nbytes)
    with interrupted():
        stream.upload(buffer, source)
    held()
    stream.upload(buffer, source)  # needs all the staging that a stream may have
    stream.upload(buffer[:2], b"ok")
    assert buffer[:2].tobytes() == b"ok"


@pytest.mark.parametrize("wait", [lambda pool, s: pool.allocate(s, 3 * MIB), lambda p, s: p.trim()])
def test_ctrl_c_ends_a_wait_for_memory_that_work_still_uses(stream, held, interrupted, wait):
    pool, other = oarlock.Pool(stream.device, limit=4 * MIB), oarlock.Stream(stream.device)
    stream.zero(pool.allocate(other, 3 * MIB))
    with interrupted():
        wait(pool, other)
    assert pool.stats().in_use_bytes == 0
    held()
    assert pool.allocate(other, 3 * MIB).nbytes == 3 * MIB


@pytest.mark.parametrize("export", [memoryview, np.asarray])
def test_ctrl_c_ends_a_wait_for_the_memorys_previous_owner(cpu, gate, interrupted, export):
    pool = oarlock.Pool("cpu")
    cpu.fill(pool.allocate(cpu, 4), 7)
    with pool.allocate(cpu, 4) as buffer:
        with interrupted():
            export(buffer)
        gate.set()
        assert list(export(buffer)) == [7] * 4
    assert pool.stats().in_use_bytes == 0


def test_ctrl_c_ends_a_reset_which_can_be_made_again(interrupted):
    device, opened = oarlock.sim.add_device(), threading.Event()
    oarlock.Stream(device).call(lambda: opened.wait(60))
    with interrupted():
        device.reset()
    opened.set()
    device.reset()


def test_ctrl_c_ends_a_loop_and_skips_the_ranges_that_have_not_started(interrupted):
    opened, ended, started = threading.Event(), threading.Event(), []

    class Body:
        def __call__(self, begin, end):
            started.append(end - begin)
            opened.wait(60)

        def __del__(self):
            ended.set()

    threads = oarlock.cpu.ThreadPool()
    with interrupted():
        threads.parallel_for(10_000, Body())
    opened.set()
    assert ended.wait(60) and len(started) <= threads.placement.threads


def test_an_interrupted_rank_can_join_again(interrupted):
    token = oarlock.Communicator.make_id("cpu")
    with interrupted():
        oarlock.Communicator.join("cpu", token, rank=0, size=2)
    assert oarlock.Communicator.join("cpu", token, rank=0, size=1).size == 1


def test_a_handler_may_call_oarlock_and_the_wait_goes_on_after_it(cpu, gate):
    other, seen = oarlock.Stream("cpu"), []

    def handle(number, frame):
        other.call(lambda: seen.append(cpu.done()))
        other.synchronize()
        gate.set()

    signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.03)
    cpu.synchronize()
    assert seen == [False] and cpu.done()


def test_ctrl_c_ends_the_wait_for_a_launchers_other_ranks(tmp_path):
    plugin = Path(oarlock.__file__).parents[2] / "lib" / "liboarlock_mpi.so"
    if not (plugin.exists() and shutil.which("ompi_info")):
        pytest.skip("it needs Open MPI")
    os.mkfifo(gate := tmp_path / "gate")
    program = textwrap.dedent(f"""
        import os, oarlock, pytest
        from conftest import ctrl_c
        first = os.environ["OMPI_COMM_WORLD_RANK"] == "0"
        def first_gives_up():
            if first:
                with ctrl_c():
                    oarlock.Communicator.world("cpu")
            open({str(gate)!r}, "w" if first else "r").close()
        first_gives_up()  # while MPI starts
        assert oarlock.Communicator.world("cpu").size == 2
        first_gives_up()
        if not first:
            with pytest.raises(oarlock.VendorError, match="rank 0 was interrupted"):
                oarlock.Communicator.world("cpu")
        assert oarlock.Communicator.world("cpu").size == 2
    """)
    launch = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"]
    folder = Path(__file__).parents[1]
    subprocess.run([*launch, sys.executable, "-c", program], cwd=folder, timeout=120, check=True)
