"""Profiles the gpt2 example on cpu for 5 s from its first token, and sorts the samples."""

import re
import subprocess
import sys
import tempfile
from collections import Counter

TARGET_PERCENT = 2
PROMPT = "Once upon a time"
# By the innermost frame outside the kernel. Whatever matches neither counts against oarlock.
ARITHMETIC = re.compile(r"backend::cpu::|dnnl|memmove|/libm\.|\(.*/example_gpt2\)")
POLLING = re.compile(r"::spin |Worker::poll|sched_yield|clock_gettime|steady_clock::now|\[vdso\]")


def record(program: str, folder: str, file: str) -> None:
    command = [program, "--model", folder, "--device", "cpu", "--prompt", PROMPT, "--tokens", "999"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as example:
        assert example.stdout is not None
        example.stdout.read(len(PROMPT) + 1)
        perf = ["perf", "record", "-q", "-g", "-e", "cpu-clock", "-F", "2000", "-o", file]
        subprocess.run([*perf, "-p", str(example.pid), "--", "sleep", "5"], check=True)
        example.kill()


def kind_of(sample: str) -> str:
    frame = next((line for line in sample.splitlines() if "[kernel" not in line), "")
    if ARITHMETIC.search(frame):
        return "arithmetic"
    return "polling for work" if POLLING.search(frame) else "bookkeeping"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        record(sys.argv[1], sys.argv[2], f"{scratch}/samples")
        script = ["perf", "script", "-i", f"{scratch}/samples", "-F", "ip,sym,dso", "--no-inline"]
        text = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    kinds = Counter(kind_of(sample.strip()) for sample in text.split("\n\n") if sample.strip())
    percents = {kind: 100 * count / kinds.total() for kind, count in kinds.most_common()}
    shares = ", ".join(f"{kind} {percent:.2f}%" for kind, percent in percents.items())
    missed = " MISSED" if percents.get("bookkeeping", 0) >= TARGET_PERCENT else ""
    print(f"{kinds.total()} samples: {shares}; target for bookkeeping {TARGET_PERCENT}%{missed}")


if __name__ == "__main__":
    main()
