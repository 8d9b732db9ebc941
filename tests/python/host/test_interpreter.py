"""Threads, import, fork and exit."""

import gc
import subprocess
import sys
import threading

import pytest

import oarlock


def test_import_starts_no_thread_and_loads_no_driver_or_array_library(run_python):
    output = run_python("""
        import os, re, sys
        import oarlock
        with open("/proc/self/maps") as maps:
            drivers = re.findall("lib(?:cuda|OpenCL|[a-z_]*blas)", maps.read())
        slow = {"numpy", "torch", "subprocess"}
        print(len(os.listdir("/proc/self/task")), drivers, slow & set(sys.modules))
    """)
    assert output == "1 [] set()"


@pytest.mark.parametrize("stream", ["cpu", "sim"], indirect=True)
def test_ten_thousand_callbacks_run_while_streams_come_and_go(stream):
    gc.collect()  # earlier tests' failed streams, which cycles keep, would fail the device's wait
    ran, events = [], []
    for batch in range(100):
        passing = oarlock.Stream(stream.device)
        for _ in range(50):
            passing.call(lambda: ran.append(stream.allocate(64).nbytes))
            passing.record().then(ran.append)
        stream.wait(passing)
        events.append(threading.Event())
        passing.record().then(lambda error, event=events[-1]: event.set())
        if batch % 7 == 0:
            passing.synchronize()
    del passing
    stream.device.synchronize()
    assert all(event.is_set() for event in events)
    assert (ran.count(64), ran.count(None)) == (5000, 5000)


def test_a_wait_ends_although_another_thread_keeps_the_stream_busy(cpu):
    stop = threading.Event()

    def again():
        if not stop.wait(0.06):
            cpu.call(again)

    cpu.call(again)
    cpu.call(again)
    try:
        cpu.synchronize(timeout=60)
        assert not cpu.done()
    finally:
        stop.set()


def test_exit_is_clean_with_callbacks_imports_and_waiters_pending(run_python):
    output = run_python("""
        import threading, time, numpy, oarlock
        streams = [oarlock.Stream("cpu") for _ in range(4)]
        for stream in streams:
            for _ in range(500):
                stream.call(lambda: time.sleep(0.001))
                stream.zero(stream.adopt(numpy.ones(4)))
        def poll():
            while True:
                streams[0].done()
        threading.Thread(target=poll, daemon=True).start()
        kept = oarlock.from_dlpack(numpy.ones(4)), streams[0].allocate(8).__dlpack__(stream=-1)
        print("leaving")
    """)
    assert output == "leaving"


def test_exit_finishes_queued_callbacks(run_python):
    output = run_python("""
        import oarlock
        stream = oarlock.Stream(oarlock.sim.add_device(seed=1))  # it runs only when waited for
        stream.call(lambda: print("saved"))
        stream.record().then(lambda error: print("told", error))
    """)
    assert output.split() == ["saved", "told", "None"]


def test_exit_finishes_work_after_an_exception_that_a_console_survived(run_python):
    output = run_python("""
        import code, oarlock
        console = code.InteractiveInterpreter()
        console.write = len
        console.runsource("1 / 0")
        oarlock.Stream(oarlock.sim.add_device(seed=1)).call(lambda: print("saved"))
    """)
    assert output == "saved"


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("sys.exit(3)", 3),
        ("early_exit(3)", 3),
        ("exit(3)", 3),
        ("raise SystemExit(3)", 3),
        ("sys.exit('no')", 1),
        ("1 / 0", 1),
        ("try: sys.exit(3)\nfinally: pass", 3),
        ("sys.exit()", 0),
        ("sys.exit(False)", 0),
        ("raise SystemExit", 0),
        ("try: sys.exit(3)\nexcept SystemExit as caught: caught.code", 0),
        ("try: sys.exit(3)\nexcept SystemExit: raise SystemExit(0)", 0),
        ("threading.Thread(target=sys.exit, args=[3]).start()", 0),
    ],
)
def test_only_a_failing_exit_gives_up_queued_work(ending, status):
    program = (
        "import sys, threading; from sys import exit as early_exit; import oarlock\n"
        "oarlock.Stream(oarlock.sim.add_device(seed=1)).call(lambda: print('saved'))\n"
    )
    ended = subprocess.run(
        [sys.executable, "-c", program + ending], capture_output=True, text=True, timeout=60
    )
    assert ended.returncode == status
    assert ended.stdout == ("" if status else "saved\n")
    assert ("exit dropped work" in ended.stderr) == (status != 0)


def test_exit_does_not_wait_for_a_callback_that_never_returns(run_python):
    program = """
        import threading, time, oarlock
        started = threading.Event()
        def for_ever():
            started.set()
            while True:
                time.sleep(0.0001)
        oarlock.Stream("cpu").call(for_ever)
        print(started.wait())
    """
    assert run_python(program, warning="exit dropped work of stream 1") == "True"


def test_a_forked_child_uses_cpu_and_is_refused_an_inherited_device(run_python):
    output = run_python("""
        import os, sys, warnings, oarlock
        warnings.simplefilter("ignore", DeprecationWarning)
        with oarlock.Stream(oarlock.sim.add_device()) as inherited:
            inherited.call(int)
        if os.fork() == 0:
            with oarlock.Stream("cpu") as stream:
                stream.call(lambda: print("child"))
            try:
                inherited.allocate(1)
            except oarlock.ForkedError:
                sys.exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert output.split() == ["child", "7"]
