import json
import mmap
import pathlib
import re

import numpy as np
import pytest

import oarlock
from oarlock import Blocks, Piece, Strided


@pytest.mark.parametrize(
    "indices",
    [[3, 1, 3], range(1, 4, 2), b"\x01\x03", np.array([1, 3]), np.arange(4, dtype="int32")[1::2]],
)
def test_the_checker_tells_parts_apart(stream, indices):
    other = oarlock.Stream(stream.device)
    cache = stream.allocate(64)
    with oarlock.check_races():
        stream.submit(lambda task: None, writes=[(cache, Blocks(16, indices))])
        other.call(lambda: None, writes=[(cache, Strided(2, 16, 32))])
        with pytest.raises(oarlock.RaceError, match="block 3"):
            other.call(lambda: None, reads=[(cache, Blocks(16, np.array([2, 3], "int32")))])
    stream.synchronize()
    other.synchronize()


def test_run_orders_nothing_and_its_races_can_be_collected(stream):
    other, data, ran = oarlock.Stream(stream.device), stream.allocate(64), []
    with oarlock.check_races():
        stream.run(lambda task: ran.append(1), writes=[data], label="produce")
        oarlock.collect_races(True)
        other.run(lambda task: ran.append(2), reads=[(data, Strided(1, 16))])
        oarlock.collect_races(False)
    race = oarlock.next_race()
    assert ran == [1, 2] and oarlock.next_race() is None
    assert race.earlier[:4] == ("produce", stream.id, True, __file__)
    assert (race.now.stream, race.now.line - race.earlier.line, race.end) == (other.id, 2, 16)


def test_bad_parts_are_clear_errors(cpu):
    cache = cpu.allocate(64)
    for index in (4, -1):
        with pytest.raises(oarlock.InvalidArgumentError, match=f"block {index} is outside"):
            cpu.call(print, reads=[(cache, Blocks(16, [index]))])
    with pytest.raises(oarlock.InvalidArgumentError, match="32 bits"):
        Blocks(16, np.array([1 << 32]))
    with pytest.raises(TypeError, match="integer"):
        Blocks(16, np.array([1.5]))
    with pytest.raises(oarlock.InvalidArgumentError, match="count"):
        Strided(-1, 16)
    with pytest.raises(TypeError, match="Blocks or Strided"):
        cpu.call(print, reads=[(cache, [1, 2])])


@pytest.mark.parametrize("form", [list, np.array, iter])
def test_pieces_come_from_a_pinned_file(stream, tmp_path, form):
    (tmp_path / "weights").write_bytes(b"abcdef")
    with open(tmp_path / "weights", "rb") as file:
        weights = stream.adopt(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), pin=True)
    there = stream.allocate(6)
    stream.copy_pieces(there, weights, form([Piece(0, 4, 2), (2, 0, 4)]))
    with pytest.raises(oarlock.InvalidArgumentError, match="overlap"):
        stream.copy_pieces(there, weights, form([(0, 0, 2), (1, 0, 2)]))
    with pytest.raises(oarlock.InvalidArgumentError, match="from 0 up"):
        stream.copy_pieces(there, weights, form([(0, -1, 2)]))
    with pytest.raises(TypeError, match="three integers"):
        stream.copy_pieces(there, weights, form([(0, 1)]))
    assert there.tobytes() == b"efabcd"


def test_a_range_is_in_the_trace(tmp_path):
    before, step = oarlock.TraceRange("before"), oarlock.TraceRange('step "1"')
    with before, oarlock.trace(tmp_path / "run.json"), step:
        pass
    events = json.loads((tmp_path / "run.json").read_text())["traceEvents"]
    assert [event["name"] for event in events if event["ph"] == "X"] == ['step "1"']


@pytest.mark.parametrize("name", ["serving.md", "graphs.md"])
def test_the_manual_runs(name):
    page = (pathlib.Path(__file__).parents[3] / "docs" / name).read_text()
    examples = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})
