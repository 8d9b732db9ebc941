"""Profiles the example from the end of its warm-up, and sorts the samples of all its threads."""

import re
import subprocess
import tempfile
from collections import Counter

# By the innermost frame outside the kernel. Whatever matches neither counts as bookkeeping.
MODEL = re.compile(r"backend::cpu::|dnnl|/libm\.|/example_llama\)")
POLLING = re.compile(r"::spin |::poll |wait_slowly|sched_yield|clock_gettime|_clock::now|\[vdso\]")


def kind_of(sample: str) -> str:
    frame = next((line for line in sample.splitlines() if "[kernel" not in line), "")
    if MODEL.search(frame):
        return "the model"
    return "polling" if POLLING.search(frame) else "bookkeeping"


def shares(wrap: list[str], command: list[str]) -> dict[str, float]:
    """In percent. Serving starts with the first sample in one of the example's kernels."""
    with tempfile.TemporaryDirectory() as scratch:
        file = f"{scratch}/samples"
        record = ["perf", "record", "-q", "-g", "-m", "8M", "-e", "cpu-clock", "-F", "1000"]
        subprocess.run([*wrap, *record, "-o", file, *command], capture_output=True, check=True)
        script = ["perf", "script", "-i", file, "-F", "ip,sym,dso", "--no-inline"]
        text = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    samples = [sample.strip() for sample in text.split("\n\n") if sample.strip()]
    serving = [index for index, sample in enumerate(samples) if "HostKernels" in sample]
    kinds = Counter(map(kind_of, samples[serving[0] : serving[-1]]))
    return {kind: 100 * count / kinds.total() for kind, count in kinds.most_common()}
