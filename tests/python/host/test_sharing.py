"""Buffers and events between processes."""

import asyncio
import multiprocessing
import pickle
import socket
import threading

import pytest

import oarlock


def double_in_turn(buffer, ready, requests, answers):
    stream = buffer.stream
    stream.wait(ready)
    stream.copy(buffer[1], buffer[0])
    answers.send((buffer.shape, buffer.dtype, stream.record()))
    more = oarlock.Buffer.open(stream, requests.get(timeout=60))
    stream.fill(more, 9)
    stream.call(lambda: 1 / 0)
    answers.send(stream.record())
    answers.recv()


@pytest.mark.parametrize("method, device", [("spawn", "cpu"), ("forkserver", "sim")])
def test_they_pass_as_arguments_and_through_queues_and_pipes(method, device):
    context = multiprocessing.get_context(method)
    stream, gate = oarlock.Stream(device), threading.Event()
    buffer = stream.empty((2, 2), "int16", shareable=True)
    more = oarlock.Pool(device).allocate(stream, 2, shareable=True)
    stream.call(gate.wait)
    stream.fill(buffer[0], 7)
    requests, (answers, theirs) = context.Queue(), context.Pipe()
    child = context.Process(target=double_in_turn, args=(buffer, stream.record(), requests, theirs))
    child.start()
    theirs.close()
    try:
        shape, dtype, doubled = answers.recv()
        assert (shape, dtype, doubled.done()) == ((2, 2), "int16", False)
    finally:
        gate.set()

    async def wait():
        await doubled

    asyncio.run(wait())
    assert buffer.tobytes() == b"\7\0" * 4
    requests.put(more.share())
    with pytest.raises(oarlock.TaskFailedError, match="ZeroDivisionError"):
        answers.recv().synchronize(60)
    assert more.tobytes() == b"\x09\x09"
    answers.send(None)
    child.join()


def test_a_ticket_passes_over_a_socket_or_in_parts():
    stream = oarlock.Stream("cpu")
    buffer = stream.allocate(3, shareable=True)
    near, far = socket.socketpair()
    with near, far, buffer.share() as ticket:
        with pytest.raises(oarlock.TimeoutError):
            oarlock.Ticket.receive(near, 0)
        ticket.send(far)
        received = oarlock.Ticket.receive(near.fileno())
    opened = oarlock.Buffer.open(stream, oarlock.Ticket(received.bytes, received.descriptors))
    stream.fill(buffer, 5)
    assert (opened.tobytes(), received.device) == (b"\5\5\5", stream.device)
    with pytest.raises(oarlock.InvalidArgumentError, match="closed"):
        oarlock.Buffer.open(stream, ticket)


def test_what_cannot_be_shared_is_refused():
    stream = oarlock.Stream("cpu")
    buffer = stream.allocate(8, shareable=True)
    for wrong, cause in [(stream.allocate(8), "not shareable"), (buffer[:4], "a part")]:
        with pytest.raises(oarlock.InvalidArgumentError, match=cause):
            wrong.share()
    with pytest.raises(oarlock.InvalidArgumentError, match="not a ticket"):
        oarlock.Ticket(b"junk", [])
    with pytest.raises(TypeError, match="Ticket"):
        oarlock.Event.open(buffer)
    with pytest.raises(TypeError):
        pickle.dumps(buffer.share())
