"""Checks the gpt2 example's tokens against Hugging Face's, and times it beside PyTorch."""

import os
import random
import re
import statistics
import subprocess
import sys
import time
from typing import Any

import torch
import transformers

PROMPTS = [
    "Once upon a time",
    "The capital of France is",
    "def fibonacci(n):\n    if n < 2:\n\treturn n\n\n",
    "I'm sure they've said it's 3.14159, isn't it?  ",
    "Où est la bibliothèque ? Grüße aus Köln, señor",
    "今天天气很好\uff0c我们去",
    "Привет, мир! 🙂🚀",
    "One story ends.<|endoftext|>Another",
    "The tide came in, and the boats rose with it. " * 80,
]
CHECKED_TOKENS = 40
TIMED_TOKENS = 60
ROUNDS = 7


class Example:
    def __init__(self, program: str, folder: str) -> None:
        self.command = [program, "--model", folder]

    def run(self, prompt: str, tokens: int, *options: str) -> tuple[str, str]:
        command = [*self.command, "--prompt", prompt, "--tokens", str(tokens), *options]
        done = subprocess.run(command, capture_output=True, check=True)
        return done.stdout.decode(), done.stderr.decode()

    def ids(self, prompt: str, tokens: int, device: str) -> list[int]:
        text, _ = self.run(prompt, tokens, "--ids", "--device", device)
        return [int(word) for word in text.split()]

    def rate(self, prompt: str, threads: int) -> float:
        _, report = self.run(prompt, TIMED_TOKENS, "--device", "cpu", "--threads", str(threads))
        return float(re.findall(r"([0-9.]+) tokens a second", report)[0])


def odd_texts() -> list[str]:
    """Mixtures of every class of character that the tokenizer tells apart."""
    pieces = [*" \t\n\r\x0b\x1c\x85\xa0\u180e\u2003\u2028\u200b\u3000'’.-_<|>07²½٣Ⅷ"]  # noqa: RUF001
    pieces += [*"aSéß\u0301ж中あ한ا🙂", "'s", "'ll", "'RE", "  ", " the", "<|endoftext|>"]  # noqa: RUF001
    chooser = random.Random(0)
    return ["".join(chooser.choices(pieces, k=250)) for _ in range(20)]


def count_differences(example: Example, model: Any, tokenizer: Any, devices: list[str]) -> int:
    texts = odd_texts()
    wrong = sum(example.ids(text, 0, "cpu") != tokenizer.encode(text) for text in texts)
    print(f"tokenizer: {len(texts) - wrong} of {len(texts)} random texts agree")
    end = tokenizer.eos_token_id
    for prompt in PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        made = model.generate(
            **inputs, max_new_tokens=CHECKED_TOKENS, do_sample=False, pad_token_id=end
        )
        expected = made[0].tolist()
        expected = expected[:-1] if expected[-1] == end else expected
        agree = {name: example.ids(prompt, CHECKED_TOKENS, name) == expected for name in devices}
        text, _ = example.run(prompt, CHECKED_TOKENS, "--device", "cpu")
        agree["text"] = text[:-1] == tokenizer.decode(expected, clean_up_tokenization_spaces=False)
        verdicts = [f"{name} {'agrees' if same else 'DIFFERS'}" for name, same in agree.items()]
        print(f"{prompt[:24]!r}: {', '.join(verdicts)}", flush=True)
        wrong += not all(agree.values())
    return wrong


def pytorch_rate(model: Any, ids: list[int]) -> float:
    """A bare loop with a cache, which is faster than generate(). The first token is not timed."""
    with torch.inference_mode():
        step = model(torch.tensor([ids]), use_cache=True)
        start = time.perf_counter()
        for _ in range(TIMED_TOKENS - 1):
            token = step.logits[:, -1:].argmax(-1)
            step = model(token, past_key_values=step.past_key_values, use_cache=True)
        return (TIMED_TOKENS - 1) / (time.perf_counter() - start)


def compare_rates(example: Example, model: Any, tokenizer: Any) -> None:
    for threads in sorted({1, len(os.sched_getaffinity(0))}):
        torch.set_num_threads(threads)
        for prompt in (PROMPTS[0], PROMPTS[-1]):
            ids = tokenizer.encode(prompt)
            rates = [
                (example.rate(prompt, threads), pytorch_rate(model, ids)) for _ in range(ROUNDS)
            ]
            ours, theirs = map(statistics.median, zip(*rates, strict=True))
            ratios = [mine / peer for mine, peer in rates]
            print(
                f"{threads} threads, a prompt of {len(ids)}: {ours:.1f} tokens a second, "
                f"PyTorch {theirs:.1f}; ratio {ours / theirs:.2f} "
                f"({min(ratios):.2f} to {max(ratios):.2f}), target 1"
                f"{'' if ours >= theirs else ' MISSED'}",
                flush=True,
            )


def main() -> int:
    program, folder, *devices = sys.argv[1:]
    example = Example(program, folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    print(f"PyTorch {torch.__version__}, transformers {transformers.__version__}")
    wrong = count_differences(example, model, tokenizer, devices or ["cpu"])
    if not devices:
        compare_rates(example, model, tokenizer)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
