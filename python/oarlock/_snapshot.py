"""Reads a PyTorch memory snapshot for `oarlock replay`, which runs this file as a script.

The pickle comes on standard input. The answer, on standard output, is a line for each of:

    device NAME                         what follows is of this device
    reserved BYTES                      PyTorch's own peak
    WHAT ADDRESS BYTES STREAM NUMBER    alloc, free, oom, or held: a block in use at the end
    end | refused CAUSE | failed CAUSE  the last line; failed is no fault of the file
"""

import gc
import io
import pickle
import resource
import signal
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

MOST_ITEMS = 20_000_000
RESERVING = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}

Record = dict[str, Any]


class Refused(Exception):
    """The file is no snapshot that can be replayed."""


class PlainUnpickler(pickle.Unpickler):
    """Makes only dicts, lists, numbers and the like, so that a file cannot run code."""

    def find_class(self, module: str, name: str) -> NoReturn:
        wanted = ascii(f"{module}.{name}"[:100])
        raise Refused(
            f"the pickle asks for the global {wanted}, which is refused: a snapshot from"
            " torch.cuda.memory._dump_snapshot holds only plain data"
        )


def restrict(which: int, most: int) -> None:
    soft, hard = resource.getrlimit(which)
    if soft == resource.RLIM_INFINITY or most < soft:
        resource.setrlimit(which, (most, hard))


def unpickle(data: bytes) -> object:
    # A few damaged bytes can ask for any amount of either. Real snapshots take a fraction of this.
    restrict(resource.RLIMIT_AS, (2 << 30) + 40 * len(data))
    restrict(resource.RLIMIT_CPU, 10 + len(data) // 1_000_000)
    restrict(resource.RLIMIT_CORE, 0)
    try:
        return PlainUnpickler(io.BytesIO(data)).load()
    except (Refused, MemoryError):
        raise
    except Exception as error:  # the unpickler may raise nearly anything
        cause = ascii(str(error)[:100])
        raise Refused(f"the pickle is damaged or cut short ({cause}); copy it again") from error


class Snapshot:
    def __init__(self, content: object) -> None:
        if not isinstance(content, dict) or "device_traces" not in content:
            raise Refused(
                "the pickle has no device_traces, and so no events; write it with"
                " torch.cuda.memory._dump_snapshot"
            )
        self.items = 0
        self.traces = [
            self.list_of(dict, trace, "a device's trace")
            for trace in self.list_of(list, content["device_traces"], "device_traces")
        ]
        self.segments: dict[int, list[Record]] = {}
        for segment in self.list_of(dict, content.get("segments", []), "segments"):
            self.list_of(dict, segment.get("blocks", []), "a segment's blocks")
            self.segments.setdefault(number(segment, "device", "a segment", 0), []).append(segment)

    def list_of(self, kind: type, value: object, what: str) -> list[Any]:
        if isinstance(value, list):
            # A small pickle can hold the same long list many times.
            self.items += len(value)
            if self.items > MOST_ITEMS:
                raise Refused(
                    f"the snapshot is too large: the limit is {MOST_ITEMS:,} events and blocks;"
                    " record fewer steps"
                )
            if all(isinstance(item, kind) for item in value):
                return value
        raise Refused(f"{what} is not a list of {kind.__name__}s; is this a memory snapshot?")

    def lines(self) -> Iterator[str]:
        replayable = False
        for device, trace in enumerate(self.traces):
            if not trace:
                continue
            segments = self.segments.get(device, [])
            yield f"device cuda:{device}"
            held = list(blocks_in_use(segments))
            for address, size, stream in held:
                yield f"held {address} {size} {stream} 0"
            for line in event_lines(trace, {block[0] for block in held}):
                replayable = replayable or not line.startswith("oom")
                yield line
            if peak := reserved_peak(trace, segments):
                yield f"reserved {peak}"
        if not replayable:
            raise Refused(
                "the snapshot has no events; call torch.cuda.memory._record_memory_history()"
                " before the work, and dump before turning it off"
            )


def number(record: Record, key: str, where: str, default: int | None = None) -> int:
    value = record.get(key, default)
    # Addresses and streams are pointers, which some releases give as signed.
    least = -(1 << 63) if key in ("addr", "address", "stream") else 0
    if type(value) is not int or not least <= value < 1 << 64:
        raise Refused(f'{where} has no whole number from 0 to 2^64 - 1 for "{key}"')
    return value % (1 << 64)


def blocks_in_use(segments: list[Record]) -> Iterator[tuple[int, int, int]]:
    """The address, requested size and stream of each."""
    for segment in segments:
        stream = number(segment, "stream", "a segment", 0)
        # Before PyTorch 2.1 a block had no address, and followed the one before it.
        address = number(segment, "address", "a segment", 0)
        for block in segment.get("blocks", []):
            address, size = (
                number(block, "address", "a block", address),
                number(block, "size", "a block"),
            )
            if block.get("state") != "inactive":
                yield address, number(block, "requested_size", "a block", size), stream
            address += size


def event_lines(trace: list[Record], held: set[int]) -> Iterator[str]:
    # A recording may have been told to skip one of the two events of a free.
    completes = any(event.get("action") == "free_completed" for event in trace)
    last_at = (
        {}
        if completes
        else {
            event["addr"]: place
            for place, event in enumerate(trace, 1)
            if type(event.get("addr")) is int
        }
    )
    for place, event in enumerate(trace, 1):
        action, where = event.get("action"), f"event {place}"
        if not isinstance(action, str):
            raise Refused(f'{where} has no "action"')
        if action == "oom":
            yield f"oom 0 {number(event, 'size', where, 0)} 0 {place}"
        elif action in ("alloc", "free_completed") or (
            action == "free_requested" and not completes
        ):
            address, size = number(event, "addr", where), number(event, "size", where)
            if action == "free_requested" and address in held and last_at.get(address) == place:
                continue  # still pending at the end
            what = "alloc" if action == "alloc" else "free"
            yield f"{what} {address} {size} {number(event, 'stream', where, 0)} {place}"


def reserved_peak(trace: list[Record], segments: list[Record]) -> int:
    """The segments are the state at the end, so this undoes the events."""
    peak = reserved = sum(number(segment, "total_size", "a segment") for segment in segments)
    for event in reversed(trace):
        if sign := RESERVING.get(event["action"]):
            reserved -= sign * number(event, "size", "a segment's event")
            peak = max(peak, reserved)
    return min(peak, (1 << 64) - 1)


def main() -> None:
    for ending in (signal.SIGINT, signal.SIGPIPE):  # end in silence with the command
        signal.signal(ending, signal.SIG_DFL)
    gc.disable()  # it would walk the growing snapshot over and over
    try:
        for line in Snapshot(unpickle(sys.stdin.buffer.read())).lines():
            print(line)
        print("end")
    except Refused as refusal:
        print("refused", refusal)
    except MemoryError:
        print("failed it ran out of memory; the file is damaged, or too large for this machine")


if __name__ == "__main__":
    main()
