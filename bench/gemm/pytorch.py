"""PyTorch as a contestant; turns.hpp has the protocol."""

import statistics
import sys
import time
from collections.abc import Callable

import torch


def prepare(line: str) -> Callable[[], object]:
    name, *numbers = line.split()
    m, n, k, transposed, batch = map(int, numbers)
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[name]
    outer = (batch,) if batch > 1 else ()
    a = torch.rand(*outer, m, k).to(dtype)
    b = torch.rand(*outer, *((n, k) if transposed else (k, n))).to(dtype)
    c = torch.empty(*outer, m, n, dtype=dtype)
    weights = b.mT if transposed else b
    return lambda: torch.matmul(a, weights, out=c)


def main() -> None:
    torch.set_num_threads(2)
    prepared = ""
    for line in sys.stdin:
        if line != prepared:
            run, prepared = prepare(line), line
            run()
        seconds = []
        end = time.perf_counter() + 0.02
        while (start := time.perf_counter()) < end:
            run()
            seconds.append(time.perf_counter() - start)
        print(statistics.median_low(seconds), flush=True)


if __name__ == "__main__":
    with torch.inference_mode():
        main()
