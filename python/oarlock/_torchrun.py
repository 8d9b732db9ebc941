"""The ranks that torchrun started, which meet through PyTorch's store."""

from __future__ import annotations

import datetime
import functools
import importlib
import math
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from ._errors import Error, NotFoundError, TimeoutError, VendorError, error_of, number_of
from ._support import interruptibly

_stores: dict[tuple[str, str], Any] = {}  # rank 0's may be the server, which must outlast its call


class Launch(NamedTuple):
    rank: int
    size: int
    server: tuple[str, str]

    @staticmethod
    def find() -> Launch | None:
        """None unless the environment has all that PyTorch needs to start several ranks."""
        names = "RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"
        rank, size, host, port = (os.environ.get(name, "").strip(" \t\r\n'\"") for name in names)
        if not (rank.isdecimal() and size.isdecimal() and host and port) or int(size) < 2:
            return None
        return Launch(int(rank), int(size), (host, port))


class _Meeting:
    """The store outlives restarts of the ranks, so only keys with a fresh word in them are trusted.

    Each rank posts a word. Rank 0 answers under that word, with its own word and the id. The rank
    then signs under rank 0's word. A word left by a dead rank gets an answer that nobody signs.
    """

    def __init__(self, launch: Launch, timeout: float | None) -> None:
        self.launch, self.timeout = launch, math.inf if timeout is None else timeout
        self.deadline = time.monotonic() + self.timeout
        self.word = os.urandom(16).hex()
        self.store = self.connect()

    def connect(self) -> Any:
        rank, size, server = self.launch
        if server not in _stores:
            try:
                distributed = importlib.import_module("torch.distributed")
            except ImportError as error:
                raise NotFoundError(
                    f"world: RANK={rank} WORLD_SIZE={size} are PyTorch's variables, but its store "
                    "cannot be imported; install torch, start the ranks with mpirun, or use "
                    "Communicator.make_id and join"
                ) from error
            limit = datetime.timedelta(seconds=min(self.timeout, 1e6))
            stores = distributed.rendezvous("env://", rank, size, timeout=limit)
            _stores[server] = interruptibly(functools.partial(next, stores))[0]
        return _stores[server]

    def read(self, key: str) -> bytes | None:
        key = f"oarlock/{key}"
        return self.store.get(key) if self.store.check([key]) else None

    def write(self, key: str, value: bytes) -> None:
        self.store.set(f"oarlock/{key}", value)

    def pause(self, awaited: int) -> None:
        if time.monotonic() > self.deadline:
            raise TimeoutError(
                f"world: rank {self.launch.rank} waited {self.timeout:g} s for rank {awaited}; "
                "every rank must call Communicator.world"
            )
        time.sleep(0.01)

    def give(self, answer: bytes) -> None:
        waiting = list(range(1, self.launch.size))
        while waiting := [rank for rank in waiting if not self.serve(rank, answer)]:
            self.pause(waiting[0])

    def serve(self, rank: int, answer: bytes) -> bool:
        word = self.read(f"asks/{rank}")  # first, or it might be that of the rank's next call
        if self.read(f"signed/{self.word}/{rank}") is not None:
            return True
        if word is not None:
            self.write(f"answers/{word.decode()}", self.word.encode() + b" " + answer)
        return False

    def take(self) -> bytes:
        self.write(f"asks/{self.launch.rank}", self.word.encode())
        while (reply := self.read(f"answers/{self.word}")) is None:
            self.pause(0)
        word, _, answer = reply.partition(b" ")
        self.write(f"signed/{word.decode()}/{self.launch.rank}", b"1")
        return answer


def share_id(launch: Launch, make_id: Callable[[], bytes], timeout: float | None) -> bytes:
    """Rank 0's id, on every rank. If it cannot make one, every rank raises why."""
    start = time.monotonic()
    try:
        meeting = _Meeting(launch, timeout)
        if launch.rank == 0:
            try:
                answer = b"0 " + make_id()
            except Error as error:
                answer = f"{number_of(type(error))} rank 0 could not make the id: {error}".encode()
            meeting.give(answer)
        else:
            answer = meeting.take()
    except Error:
        raise
    except (RuntimeError, ValueError, OSError) as error:
        late = timeout is not None and time.monotonic() - start >= timeout
        raise (TimeoutError if late else VendorError)(
            f"world: PyTorch's store at {':'.join(launch.server)} (MASTER_ADDR, MASTER_PORT) "
            f"failed: {error}"
        ) from error
    number, _, rest = answer.partition(b" ")
    if int(number) != 0:
        raise error_of(int(number), f"world: {rest.decode()}")
    return rest
