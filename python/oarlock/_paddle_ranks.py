"""Tells Paddle of the ranks that mpirun started, as its own launcher would."""

from __future__ import annotations

import functools
import os
import socket
from typing import Any, NamedTuple

from ._communicator import Communicator
from ._device import selected_devices
from ._stream import Stream

_LAUNCHERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
)
_ADDRESS_BYTES = 512


class Launch(NamedTuple):
    rank: int = 0
    size: int = 1
    local_rank: int = 0


def launched() -> Launch:
    for names in _LAUNCHERS:
        rank, size, local = (os.environ.get(name, "").strip() for name in names)
        if rank.isdecimal() and size.isdecimal():
            return Launch(int(rank), int(size), int(local if local.isdecimal() else rank))
    return Launch()


@functools.cache
def _agree_on_store() -> str:
    """An address for Paddle's store, which rank 0 serves. Every rank must call it."""
    world, stream = Communicator.world("cpu"), Stream("cpu")
    message = stream.empty(_ADDRESS_BYTES, "uint8")
    if world.rank == 0:
        with socket.socket() as probe:
            probe.bind(("", 0))
            address = f"{socket.gethostname()}:{probe.getsockname()[1]}"
        stream.upload(message, address.encode().ljust(_ADDRESS_BYTES))
    world.broadcast(stream, message)
    host, port = message.tobytes().decode().strip().split(":")
    return f"{'127.0.0.1' if host == socket.gethostname() else host}:{port}"


def describe_to_paddle(core: Any) -> None:
    """Sets those of Paddle's variables that the user has not."""
    os.environ.setdefault("PADDLE_DISTRI_BACKEND", "xccl")
    os.environ.setdefault("PADDLE_XCCL_BACKEND", "oarlock")
    launch = launched()
    if launch.size == 1:
        return
    # Paddle counts the endpoints, and would find its store at the first. Nothing listens at these.
    endpoints = [f"rank-{rank}.invalid:0" for rank in range(launch.size)]
    for name, value in {
        "PADDLE_TRAINER_ID": launch.rank,
        "PADDLE_TRAINERS_NUM": launch.size,
        "PADDLE_RANK_IN_NODE": launch.local_rank,
        "PADDLE_CURRENT_ENDPOINT": endpoints[launch.rank],
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
        "FLAGS_selected_oarlocks": launch.local_rank % len(selected_devices()),
    }.items():
        os.environ.setdefault(name, str(value))

    make_store = core.create_or_get_global_tcp_store

    def create_or_get_global_tcp_store() -> Any:
        unnamed = os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").startswith(endpoints[0])
        if unnamed and not os.environ.get("PADDLE_MASTER"):
            os.environ["PADDLE_MASTER"] = _agree_on_store()
        return make_store()

    core.create_or_get_global_tcp_store = create_or_get_global_tcp_store
