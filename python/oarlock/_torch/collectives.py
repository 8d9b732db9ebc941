"""The collectives of `torch.distributed`, as tasks that run the group's backend for the CPU.

They use streams as NCCL's do. A plain call is work of the current stream. An asynchronous one runs
on a stream of the group's, which the current stream follows only once the script calls `wait`.
"""

from __future__ import annotations

import collections
import functools
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_leaves, tree_map_only

from . import native, streams
from .naming import real
from .registration import NAME

Tensor = Any
_ours = torch.library.Library(NAME, "FRAGMENT")
_theirs = torch.library.Library("c10d", "IMPL")
_tickets = itertools.count()
_bodies: dict[int, Callable[[list[Tensor]], object]] = {}
# Whoever drops a work last takes the GIL, and if that is Gloo's thread as Python exits, the process
# aborts. So the latest ones are dropped here.
_finished: collections.deque[Any] = collections.deque(maxlen=64)
_batches: dict[str, list[Any]] = {}  # the works of each group that is coalescing


@functools.cache
def _task(name: str) -> Any:
    _ours.define(f"{name}(Tensor[] reads, Tensor(a!)[] writes, int ticket) -> ()")

    def on_cpu(reads: list[Tensor], writes: list[Tensor], ticket: int) -> None:
        _bodies[ticket]([*reads, *writes])

    _ours.impl(name, on_cpu, "CPU")
    return getattr(torch.ops.oarlock, name)


def _run(
    name: str,
    reads: Sequence[Tensor],
    writes: Sequence[Tensor],
    body: Callable[[list[Tensor]], object],
) -> None:
    """`body` gets CPU tensors over the same bytes, those that it reads first."""
    _bodies[ticket := next(_tickets)] = body
    try:
        with torch._C._AutoDispatchBelowADInplaceOrView():
            _task(name)(reads, writes, ticket)
    finally:
        del _bodies[ticket]


@functools.cache
def _stream_of(group_name: str, device: int) -> streams.Stream:
    stream = streams.Stream(device, priority=-1)
    native.call("give_to_group", device, stream.stream_id)
    return stream


def _fork(group: Any, tensors: Sequence[Tensor]) -> streams.Stream:
    device = tensors[0].get_device()
    stream = _stream_of(group.group_name, device)
    stream.wait_stream(streams.current_stream(device))
    for tensor in tensors:
        tensor.record_stream(stream)
    return stream


def _is_written(name: str, given: dict[str, Any], group: Any, operation: str) -> bool:
    if operation in ("broadcast_", "reduce_"):
        return bool(given["root_rank"] == group.rank()) == (operation == "reduce_")
    return name == "tensors" or name.startswith("output")


class _Results(list[Tensor]):
    """The value of a collective's future, by which its work is known as ours."""

    done: streams.Event


def _note_work(group: Any, work: Any) -> Any:
    if (batch := _batches.get(group.group_name)) is not None:
        batch.append(work)
    return work


def _collective(operation: str) -> Callable[..., Any]:
    op = getattr(torch.ops.c10d, operation).default
    names = [argument.name for argument in op._schema.arguments]

    def kernel(*arguments: Any) -> Any:
        given = dict(zip(names, arguments, strict=False))
        group = dist.ProcessGroup.unbox(given["process_group"])
        reads: list[Tensor] = []
        writes: list[Tensor] = []
        for name, value in given.items():
            found = [item for item in tree_leaves(value) if isinstance(item, torch.Tensor)]
            (writes if _is_written(name, given, group, operation) else reads).extend(found)
        tensors = reads + writes

        def on_cpu(mirrors: list[Tensor]) -> None:
            mirror_of = dict(zip(map(id, tensors), mirrors, strict=True))
            result = op(*tree_map_only(torch.Tensor, lambda one: mirror_of[id(one)], arguments))
            _finished.append(work := result[-1] if isinstance(result, tuple) else result)
            dist.Work.unbox(work).wait()

        device = tensors[0].get_device()
        beside = given.get("async_op", True)
        # With a device, it records an event for `wait`, which also records the waiter's stream.
        future = torch.futures.Future(devices=[torch.device(NAME, device)] if beside else None)
        with streams.stream(_fork(group, tensors) if beside else streams.current_stream(device)):
            _run(operation.strip("_"), reads, writes, on_cpu)
            results = _Results(writes or reads)
            results.done = streams.current_stream(device).record_event()
            future.set_result(results)
        work = _note_work(
            group, torch._C._distributed_c10d._create_work_from_future(future)
        ).boxed()
        return (arguments[0], work) if len(op._schema.returns) == 2 else work

    return kernel


class _Transfer:
    """The work of a send or a receive, which must not block until the script waits for it."""

    def __init__(self, stream: streams.Stream, finish: Callable[[], None] | None = None) -> None:
        self._stream, self._finish = stream, finish

    def wait(self, timeout: object = None) -> bool:
        if self._finish is not None:
            with streams.stream(self._stream):
                self._finish()
            self._finish = None
        streams.current_stream(self._stream.device_index).wait_stream(self._stream)
        return True

    def is_completed(self) -> bool:
        self.wait()
        self._stream.synchronize()
        return True


class _Batch:
    """The work of all that was coalesced."""

    def __init__(self, works: list[Any]) -> None:
        self._works = works

    def wait(self, *timeout: object) -> bool:
        return all([work.wait(*timeout) for work in self._works])

    def is_completed(self) -> bool:
        return all([work.is_completed() for work in self._works])


def _serve_coalescing() -> None:
    """Each call inside still runs alone, which Gloo needs."""
    start, end = dist.ProcessGroup._start_coalescing, dist.ProcessGroup._end_coalescing

    def start_ours(group: Any, device: Any) -> None:
        if real(device).type == NAME:
            _batches[group.group_name] = []
        else:
            start(group, device)

    def end_ours(group: Any, device: Any) -> Any:
        works = _batches.pop(group.group_name, None)
        return end(group, device) if works is None else _Batch(works)

    dist.ProcessGroup._start_coalescing, dist.ProcessGroup._end_coalescing = start_ours, end_ours


def _end_of(work: Any) -> streams.Event | None:
    """None for a work that is not ours."""
    try:
        future = work.get_future()
        results = future.value() if future.done() else None
    except RuntimeError:
        return None
    return results.done if isinstance(results, _Results) else None


def _serve_works() -> None:
    """A work that is made of a future knows nothing of the device but how to make a stream wait."""
    wait, is_completed = dist.Work.wait, dist.Work.is_completed

    def wait_ours(work: Any, *arguments: Any, **options: Any) -> Any:
        if not any([*arguments, *options.values()]) or (end := _end_of(work)) is None:
            return wait(work, *arguments, **options)
        end.synchronize()  # given a timeout, NCCL's blocks the host
        return wait(work)

    def is_ours_completed(work: Any) -> bool:
        end = _end_of(work)
        return bool(is_completed(work) if end is None else end.query())

    def as_wait(method: Callable[[Any], object]) -> Callable[[Any], None]:
        def make_stream_wait(work: Any) -> None:
            (method if _end_of(work) is None else wait)(work)

        return make_stream_wait

    dist.Work.wait, dist.Work.is_completed = wait_ours, is_ours_completed
    for name in ("synchronize", "block_current_stream"):
        setattr(dist.Work, name, as_wait(getattr(dist.Work, name)))


def _serve_point_to_point() -> None:
    send, receive = dist.ProcessGroup.send, dist.ProcessGroup.recv

    def is_ours(tensors: Sequence[Tensor]) -> bool:
        return bool(real(tensors[0].device).type == NAME)

    def send_ours(group: Any, tensors: list[Tensor], *peer: int) -> Any:
        if not is_ours(tensors):
            return send(group, tensors, *peer)
        copies: list[Tensor] = []
        with streams.stream(stream := _fork(group, tensors)):
            _run("send", tensors, [], lambda mirrors: copies.extend(map(torch.clone, mirrors)))
        return _note_work(group, _Transfer(stream, send(group, copies, *peer).wait))

    def receive_ours(group: Any, tensors: list[Tensor], *peer: int) -> Any:
        if not is_ours(tensors):
            return receive(group, tensors, *peer)
        copies = [torch.empty_like(tensor, device="cpu") for tensor in tensors]
        work = receive(group, copies, *peer)
        with streams.stream(stream := _fork(group, tensors)):
            _run("recv", [], tensors, lambda mirrors: None)  # from here on they are in use

        def finish() -> None:
            work.wait()
            _run("recv", [], tensors, lambda mirrors: torch._foreach_copy_(mirrors, copies))

        return _note_work(group, _Transfer(stream, finish))

    dist.ProcessGroup.send, dist.ProcessGroup.recv = send_ours, receive_ours


def install() -> None:
    if not dist.is_available():
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is replaced
        for name in torch._C._dispatch_get_all_op_names():
            space, _, operation = name.partition("::")
            if space != "c10d" or "." in operation:
                continue
            if "work" in str(getattr(torch.ops.c10d, operation).default._schema).lower():
                _theirs.impl(operation, _collective(operation), "PrivateUse1", allow_override=True)
    _serve_point_to_point()
    _serve_coalescing()
    _serve_works()
