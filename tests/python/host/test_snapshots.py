import gzip
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

MIB = 1 << 20


def event(action, address, mebibytes, stream=0):
    return {"action": action, "addr": address, "size": mebibytes * MIB, "stream": stream}


def block(address, mebibytes, state="active_allocated"):
    size = mebibytes * MIB
    return {"address": address, "size": size + 512, "requested_size": size, "state": state}


def mid_run():
    """16 MiB is live throughout and 4 at the start, and the events add at most 8 + 2."""
    events = [
        event("segment_alloc", 9000, 100),
        event("alloc", 1000, 8),
        event("free_requested", 1000, 8),
        event("alloc", 2000, 2, stream=0x55D0C0A8),
        event("free_completed", 1000, 8),
        event("free_requested", 3000, 4),
        event("free_completed", 3000, 4),
        event("segment_free", 9000, 100),
        {"action": "oom", "size": 1 << 40, "device_free": 5},
        {"action": "snapshot", "addr": 0, "size": 0, "stream": 0},
    ]
    blocks = [block(4000, 16), block(2000, 2), block(1000, 8, "inactive")]
    segment = {"device": 0, "total_size": 40 * MIB, "stream": 0, "blocks": blocks}
    return {"segments": [segment], "device_traces": [events, []]}


@pytest.fixture
def replay(tmp_path):
    def run(content, *options, status=0, piped=False):
        data = content if isinstance(content, bytes) else pickle.dumps(content)
        file = tmp_path / "snapshot.pickle"
        file.write_bytes(data)
        command = [sys.executable, "-m", "oarlock", "replay", "-" if piped else file, *options]
        done = subprocess.run(command, input=data if piped else b"", capture_output=True)
        assert done.returncode == status, done.stderr
        assert b"Traceback" not in done.stderr
        return (
            json.loads(done.stdout) if "--json" in options else (done.stdout + done.stderr).decode()
        )

    return run


@pytest.mark.parametrize("protocol", [0, 1, 2, 5])
def test_memory_from_before_the_recording_counts(replay, protocol):
    report = replay(pickle.dumps(mid_run(), protocol), "--json")
    assert (report["peak_in_use_bytes"], report["in_use_bytes"]) == (30 * MIB, 18 * MIB)
    assert report["recording"] == {
        "format": "PyTorch snapshot",
        "device": "cuda:0",
        "devices": ["cuda:0"],
        "earlier_bytes": 20 * MIB,
        "peak_reserved_bytes": 140 * MIB,
        "failed_allocations": 1,
        "largest_failed_bytes": 1 << 40,
        "missing_events": 0,
    }


def test_a_gzipped_one_on_standard_input_that_does_not_fit_names_the_event(replay):
    text = replay(gzip.compress(pickle.dumps(mid_run())), "--limit", "24MiB", status=1, piped=True)
    for part in ("does not fit in 24 MiB", "event 2", '"before the recording"', "140 MiB"):
        assert part in text


def test_the_report_says_which_of_several_devices_it_took(replay):
    snapshot = mid_run()
    snapshot["device_traces"][1] = [event("alloc", 1000, 64)]
    assert "cuda:1, of cuda:0, cuda:1" in replay(snapshot)
    assert replay(snapshot, "--json")["peak_in_use_bytes"] == 64 * MIB
    assert replay(snapshot, "--json", "--recorded-device", "0")["peak_in_use_bytes"] == 30 * MIB
    assert "the file has cuda:0, cuda:1" in replay(snapshot, "--recorded-device", "2", status=2)


def test_old_blocks_without_addresses_and_traces_without_completed_frees_are_read(replay):
    blocks = [{"size": MIB, "state": "inactive"}, *[{"size": MIB, "state": "active_allocated"}] * 2]
    events = [event("alloc", 0, 1), event("free_requested", 0, 1), event("alloc", MIB, 1)]
    segment = {"address": 0, "total_size": 3 * MIB, "blocks": blocks}
    report = replay({"segments": [segment], "device_traces": [events]}, "--json")
    assert report["peak_in_use_bytes"] == 2 * MIB


def test_a_pickle_cannot_run_code(replay, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    assert "posix.mkdir" in replay(mid_run() | {"more": MakesAFolder()}, status=2)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (mid_run() | {"device_traces": [[], []]}, "_record_memory_history"),
        (mid_run() | {"device_traces": [[event("segment_alloc", 0, 2)]]}, "no events"),
        (mid_run()["segments"], "no device_traces"),
        ({"device_traces": [[7]]}, "not a list of dicts"),
        ({"device_traces": [[event("alloc", 0, -1)]]}, "event 1 has no whole number"),
        ({"device_traces": [[event("alloc", "0x10", 1)]]}, '"addr"'),
        (pickle.dumps(mid_run())[:-40], "cut short"),
        (b"\x80\x04}r\xff\xff\xff\x7f.", "oarlock: "),  # asks for a memo of 32 GiB
        ({"device_traces": [[{}] * 5000] * 5000}, "the limit is 20,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_one_gets_no_verdict(replay, content, complaint):
    text = replay(content, status=2)
    assert complaint in text
    assert " fit" not in text


@pytest.mark.skipif(not os.environ.get("OARLOCK_TEST_DATA"), reason="needs OARLOCK_TEST_DATA")
@pytest.mark.parametrize(
    ("name", "peak"), [("lm_inference", 2_877_435_904), ("lm_forward", 43_754_773_506)]
)
def test_real_ones_give_their_true_peaks(replay, name, peak):
    file = Path(os.environ["OARLOCK_TEST_DATA"], "snapshots", f"{name}.pickle.gz")
    report = replay(file.read_bytes(), "--json")
    assert report["peak_in_use_bytes"] == peak
    assert report["recording"]["peak_reserved_bytes"] >= peak
    assert report["recording"]["missing_events"] == 0
