"""Times gemm on cpu beside PyTorch and oneDNN, which take turns with it on two threads."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

ROWS = [1, 2, 4, 8, 16, 32, 64, 128, 256, 1024]
WEIGHTS = ["576x576", "1536x576", "768x3072", "2048x2048", "4096x4096"]
HALVED_ROWS = [2, 4, 6, 8, 10, 12, 14, 16, 20, 26, 32, 48, 66, 128, 256, 512]
ELEMENT_BYTES = {"f32": 4, "bf16": 2, "i8": 1}
UNCACHED_BYTES = 512 << 20
PARTS = ["shapes", "memory", "halves", "batch"]


class Case(NamedTuple):
    dtype: str
    m: int
    n: int
    k: int
    transposed: int
    batch: int = 1

    def __str__(self) -> str:
        layout = "n by k" if self.transposed else "k by n"
        return f"{self.dtype:4} {self.m:4} x {self.n:5} x {self.k:5}, weights {layout}"


class Contestant:
    def __init__(self, name: str, command: list[str]) -> None:
        self.name = name
        environment = {key: text for key, text in os.environ.items() if "OPENBLAS" not in key}
        environment["THP_MEM_ALLOC_ENABLE"] = "1"  # huge pages for PyTorch, as the others have
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment)

    def turn(self, case: Case) -> float:
        assert self.process.stdin and self.process.stdout
        time.sleep(0.01)  # the last one's threads stop spinning
        self.process.stdin.write(f"{' '.join(map(str, case))}\n".encode())
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"{self.name} failed on {case}")
        return float(answer)


def verdict(what: str, figure: float, target: float, at_most: bool = False) -> None:
    met = figure <= target if at_most else figure >= target
    print(f"== {what}: {figure:.2f}; target {target}{'' if met else ' MISSED'}", flush=True)


class Contest:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.ours = Contestant("ours", [options.ours])
        self.onednn = Contestant("oneDNN", [options.onednn])
        script = str(Path(__file__).with_name("pytorch.py"))
        self.pytorch = Contestant("PyTorch", [sys.executable, script])

    def seconds(self, turns: Sequence[tuple[Contestant, Case]]) -> list[float]:
        """The first one's median, and the others by their median ratio to it within a round.

        A shared machine changes speed by the second, which neighbouring turns mostly escape.
        """
        rounds = [[who.turn(case) for who, case in turns] for _ in range(self.options.rounds)]
        first = statistics.median(times[0] for times in rounds)
        ratios = [[seconds / times[0] for seconds in times] for times in rounds]
        return [first * statistics.median(column) for column in zip(*ratios, strict=True)]

    def ratio(self, case: Case) -> float:
        """Our rate over the fastest peer's."""
        peers = [self.onednn] if case.dtype == "i8" else [self.onednn, self.pytorch]
        everyone = [self.ours, *peers]
        times = self.seconds([(who, case) for who in everyone])
        work = 2e-9 * case.batch * case.m * case.n * case.k
        rates = [f"{who.name} {work / s:6.1f}" for who, s in zip(everyone, times, strict=True)]
        print(f"{case}: {', '.join(rates)} Gop/s: {min(times[1:]) / times[0]:.2f}", flush=True)
        return min(times[1:]) / times[0]

    def cases(self, dtype: str, rows: Sequence[int]) -> Iterable[Case]:
        for weights in self.options.weights:
            n, k = map(int, weights.split("x"))
            yield from (Case(dtype, m, n, k, transposed) for transposed in (0, 1) for m in rows)

    def shapes(self, dtype: str) -> None:
        ratios = {case: self.ratio(case) for case in self.cases(dtype, self.options.rows or ROWS)}
        mean = statistics.geometric_mean(ratios.values())
        verdict(f"{dtype}, geometric mean", mean, 0.9 if dtype == "i8" else 1.1)
        worst = min(ratios, key=ratios.__getitem__)
        verdict(f"the worst shape, {worst}", ratios[worst], 0.85)

    def memory(self, dtype: str) -> None:
        ratios = []
        n = UNCACHED_BYTES // 8192 // ELEMENT_BYTES[dtype]
        for transposed in (0, 1):
            for m in (1, 2, 3, 4):
                case = Case(dtype, m, n, 8192, transposed)
                readers = [(self.onednn, case._replace(m=-streams)) for streams in (1, 4, 8)]
                ours, *reading = self.seconds([(self.ours, case), *readers])
                ratios.append(min(reading) / ours)
                rates = [f"{UNCACHED_BYTES / s / 1e9:.1f}" for s in (ours, min(reading))]
                print(f"{case}: ours {rates[0]}, reading {rates[1]} GB/s: {ratios[-1]:.2f}")
        verdict(f"{dtype}, few rows over reading, at worst", min(ratios), 0.85)

    def halves(self, dtype: str) -> None:
        ratios = {}
        for case in self.cases(dtype, self.options.rows or HALVED_ROWS):
            half = case._replace(m=(case.m + 1) // 2)
            whole, part = self.seconds([(self.ours, case), (self.ours, half)])
            ratios[case] = whole / (2 * part)
        worst = max(ratios, key=ratios.__getitem__)
        verdict(f"time over two halves, at worst, {worst}", ratios[worst], 1.1, at_most=True)

    def batch(self, dtype: str) -> None:
        ratios = [self.ratio(Case(dtype, 64, 64, 64, transposed, 96)) for transposed in (0, 1)]
        verdict(f"{dtype}, a batch of 96, at worst", min(ratios), 0.9)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench gemm", description=__doc__)
    parser.add_argument("--ours", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--onednn", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    # oneDNN has no bf16 on x86 without AVX-512.
    features = Path("/proc/cpuinfo").read_text().split()
    lacks_bf16 = "sse2" in features and "avx512f" not in features
    types = [name for name in ELEMENT_BYTES if name != "bf16" or not lacks_bf16]
    parser.add_argument("--types", nargs="+", choices=ELEMENT_BYTES, default=types)
    parser.add_argument("--rows", nargs="+", type=int)
    parser.add_argument("--weights", nargs="+", default=WEIGHTS, metavar="NxK")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    contest = Contest(options)
    for part in options.parts:
        for dtype in options.types:
            getattr(contest, part)(dtype)


if __name__ == "__main__":
    main()
