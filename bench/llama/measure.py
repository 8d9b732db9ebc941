"""Checks the llama example's tokens, and measures it in turns with llama.cpp and transformers."""

import argparse
import random
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from agreement import agrees
from profile_shares import shares
from to_gguf import write_gguf

THREADS, PROMPT_TOKENS = "2", 128
TOKENS = {1: 64, 16: 32}  # for each request, by their number
# The work, its requests, its line of a report, and the target as a ratio to the faster peer.
ROWS = [
    ("decoding 1 request", 1, "decoding", 1.1),
    ("decoding 16 requests", 16, "decoding", 1.5),
    ("reading 16 prompts", 16, "reading prompts", 1.0),
]
MEMORY_TARGET, OVERHEAD_TARGET = 1.1, 2
WORDS = "the tide came in and boats rose with it while people on shore watched a storm pass"
UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def missed(met: bool) -> str:
    return "" if met else " MISSED"


@dataclass
class Run:
    ids: list[list[str]]
    report: str

    def rate(self, phase: str) -> float:
        return float(re.findall(rf"{phase}: .*at ([0-9.]+) a second", self.report)[0])

    def bytes_of(self, what: str) -> float:
        number, unit = re.findall(rf"{what}: ([0-9.]+) (.iB)", self.report)[0]
        return float(number) * UNITS[unit]


class Bench:
    def __init__(self, options: argparse.Namespace, model: Any, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        chooser = random.Random(0)
        texts = [" ".join(chooser.choices(WORDS.split(), k=PROMPT_TOKENS)) for _ in range(16)]
        tokenizer = tokenizers.Tokenizer.from_file(f"{options.folder}/tokenizer.json")
        self.ids = [tokenizer.encode(text).ids[:PROMPT_TOKENS] for text in texts]
        for requests in TOKENS:
            lines = tokenizer.decode_batch(self.ids[:requests])
            (scratch / f"{requests}.txt").write_text("\n".join(lines))
        script = str(Path(__file__).with_name("transformers_peer.py"))
        self.peers = {"transformers bf16": [sys.executable, script, options.folder]}
        for kind in ("f16", "bf16"):
            file = Path(options.llama_cpp).with_name(f"{Path(options.folder).name}-{kind}.gguf")
            if not file.exists():
                write_gguf(model, file, kind)
            self.peers[f"llama.cpp {kind}"] = [options.llama_cpp, str(file), "0"]
            self.peers[f"llama.cpp {kind}, flash attention"] = [options.llama_cpp, str(file), "1"]

    def example(self, requests: int, tokens: int) -> list[str]:
        return [
            *(self.options.example, "--model", self.options.folder, "--device", "cpu"),
            *("--threads", THREADS, "--ids", "--ignore-eos", "--tokens", str(tokens)),
            *("--prompts", str(self.scratch / f"{requests}.txt")),
        ]

    def run(self, command: list[str], requests: int) -> Run:
        prompts = [list(map(str, ids)) for ids in self.ids[:requests]]
        given = "\n".join(map(" ".join, prompts))
        command = [*self.options.wrap, *command]
        done = subprocess.run(command, input=given, capture_output=True, text=True, check=True)
        ids = [line.split() for line in done.stdout.splitlines()]
        assert [text[:PROMPT_TOKENS] for text in ids] == prompts, command
        return Run([text[PROMPT_TOKENS:] for text in ids], done.stderr)

    def ours(self, requests: int) -> Run:
        timed = ["/usr/bin/time", "-f", "resident: %M KiB"]
        return self.run([*timed, *self.example(requests, TOKENS[requests])], requests)

    def peer(self, name: str, requests: int) -> Run:
        return self.run([*self.peers[name], THREADS, str(TOKENS[requests])], requests)

    def contenders(self) -> dict[int, set[str]]:
        """Tries each peer once, and keeps those within a tenth of the best at any work."""
        firsts = [text[0] for text in self.ours(16).ids]
        rates = {}
        for name in self.peers:
            runs = {requests: self.peer(name, requests) for requests in TOKENS}
            rates[name] = [runs[requests].rate(phase) for _, requests, phase, _ in ROWS]
            same = sum(text[0] == first for text, first in zip(runs[16].ids, firsts, strict=True))
            print(f"{name}: {rates[name]}; {same} of 16 first tokens are ours", flush=True)
        kept: dict[int, set[str]] = {requests: set() for requests in TOKENS}
        for row, (_, requests, _, _) in enumerate(ROWS):
            best = max(own[row] for own in rates.values())
            kept[requests] |= {name for name, own in rates.items() if own[row] >= 0.9 * best}
        return kept

    def compare(self) -> None:
        contenders = self.contenders()
        runs: dict[tuple[str, int], list[Run]] = {}
        for _ in range(self.options.rounds):
            for requests, names in contenders.items():
                runs.setdefault(("ours", requests), []).append(self.ours(requests))
                for name in names:
                    runs.setdefault((name, requests), []).append(self.peer(name, requests))
        for work, requests, phase, target in ROWS:
            both = ["ours", *contenders[requests]]
            rates = {name: [run.rate(phase) for run in runs[name, requests]] for name in both}
            medians = {name: statistics.median(own) for name, own in rates.items()}
            peer = max(contenders[requests], key=medians.__getitem__)
            ratios = [a / b for a, b in zip(rates["ours"], rates[peer], strict=True)]
            ratio = statistics.median(ratios)
            print(
                f"{work}: {medians['ours']:.0f} tokens a second, {peer} {medians[peer]:.0f}; ratio "
                f"{ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f}), target {target}"
                f"{missed(ratio >= target)}"
            )
        for requests in TOKENS:
            self.report_costs(requests, runs["ours", requests])

    def report_costs(self, requests: int, runs: list[Run]) -> None:
        run = max(runs, key=lambda one: one.bytes_of("resident"))
        resident, needed = run.bytes_of("resident"), run.bytes_of("weights") + run.bytes_of("cache")
        others = int(re.findall(r"(\d+) others", run.report)[0])
        command = self.example(requests, 256 if requests == 1 else 64)
        profiles = [shares(self.options.wrap, command) for _ in runs]
        profiles.sort(key=lambda percents: percents["the model"], reverse=True)
        least, overhead, most = (100 - profiles[at]["the model"] for at in (0, len(runs) // 2, -1))
        parts = (f"{kind} {share:.2f}%" for kind, share in profiles[len(runs) // 2].items())
        print(
            f"serving {requests}:\n  peak resident memory {resident / 2**20:.1f} MiB, "
            f"{resident / needed:.3f} of the weights and the cache, target {MEMORY_TARGET}"
            f"{missed(resident <= MEMORY_TARGET * needed)}\n"
            f"  {others} driver allocations but the cache's after warm-up{missed(others == 0)}\n"
            f"  median profile: {', '.join(parts)}\n"
            f"  all but the model: {overhead:.2f}% ({least:.2f} to {most:.2f}), "
            f"target {OVERHEAD_TARGET}%{missed(overhead < OVERHEAD_TARGET)}",
            flush=True,
        )


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench llama", description=__doc__)
    parser.add_argument("example", help=argparse.SUPPRESS)
    parser.add_argument("folder", help=argparse.SUPPRESS)
    parser.add_argument("--llama-cpp", help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--wrap", type=shlex.split, default=[], help="starts each timed program")
    parser.add_argument("--check", nargs="+", metavar="DEVICE", help="only compare the tokens")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(options.folder, dtype=torch.float32)
    print(f"PyTorch {torch.__version__}, transformers {transformers.__version__}")
    example = [options.example, "--model", options.folder]
    good = agrees(example, options.folder, model.eval(), options.check or ["cpu"])
    if not options.check:
        with tempfile.TemporaryDirectory() as scratch:
            Bench(options, model, Path(scratch)).compare()
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
