"""Gloo in NCCL's place. The streams of its collectives are NCCL's: see collectives.py."""

from __future__ import annotations

import functools
import inspect
import zlib
from typing import Any

import torch
import torch.distributed as dist

from .._imports import after_import


def _give_states_an_offset(random: Any) -> None:
    """DTensor gives each shard its own numbers by moving along CUDA's generator. Ours cannot be
    moved, so each offset seeds it anew. Ranks whose states were equal then agree again."""

    def offset(holder: Any) -> Any:
        return torch.tensor([4 * zlib.crc32(bytes(holder.state.tolist()))], device="cpu")

    def move(holder: Any, offset: Any) -> None:
        seed = holder.state[:8]
        mixed = zlib.crc32(bytes(seed.tolist()) + str(int(offset)).encode())
        holder.state[8:] = torch.Generator().manual_seed(mixed).get_state()[8:]

    random._PhiloxState.offset = property(offset, move)


def install() -> None:
    if not dist.is_available():
        return
    after_import("torch.distributed.tensor._random", _give_states_an_offset)
    c10d = dist.distributed_c10d
    make, barrier = c10d._new_process_group_helper, dist.ProcessGroup.barrier
    for_nccl: set[str] = set()

    @functools.wraps(make)
    def make_group(*arguments: Any, **options: Any) -> Any:
        call = inspect.signature(make).bind(*arguments, **options)
        asked = call.arguments["backend"]
        if "nccl" not in str(asked) and asked != dist.Backend.UNDEFINED:
            return make(*arguments, **options)
        call.arguments.update(backend=dist.Backend("gloo"), backend_options=None, device_id=None)
        group, store = make(*call.args, **call.kwargs)
        if store is not None:  # this rank is a member
            c10d._world.pg_map[group] = asked, store
            for_nccl.add(group.group_name)
        return group, store

    def barrier_as_nccl(group: Any, *arguments: Any, **options: Any) -> Any:
        if group.group_name not in for_nccl:
            return barrier(group, *arguments, **options)
        torch.cuda.current_stream().synchronize()
        return barrier(group)

    c10d._new_process_group_helper, dist.ProcessGroup.barrier = make_group, barrier_as_nccl
    dist.is_nccl_available = c10d.is_nccl_available = lambda: True
