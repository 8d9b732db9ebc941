"""Compares the example's tokens with those of Hugging Face's tokenizers and transformers."""

import random
import subprocess
from typing import Any

import tokenizers
import torch

PROMPTS = [
    "Once upon a time",
    "<|im_start|>user\nWhat is 1234 + 56?<|im_end|>\n<|im_start|>assistant\n",
    "def fibonacci(n):\n    if n < 2:\n\treturn n\n\n",
    "I'm sure they've said it's 3.14159, isn't it?  ",
    "Où est la bibliothèque ? Grüße aus Köln, señor",
    "今天天气很好\uff0c我们去",
    "Привет, мир! 🙂🚀",
    "The tide came in, and the boats rose with it. " * 25,
]
TOKENS = 40
# Two logits that are closer than this share of the greater may be equal in bf16.
BF16_ERROR = 2**-7


def ids_from(command: list[str], prompt: str, tokens: int) -> list[int]:
    options = ["--ids", "--ignore-eos", "--prompt", prompt, "--tokens", str(tokens)]
    done = subprocess.run([*command, *options], capture_output=True, check=True)
    return [int(word) for word in done.stdout.split()]


def odd_texts() -> list[str]:
    """Mixtures of every class of character that the tokenizer tells apart."""
    pieces = [*" \t\n\r\x04\x0b\x1d\x85\xa0\u180e\u2003\u2028\u200b\u3000'.-_<|>0179²½٣Ⅷ"]
    pieces += [*"aSéß\u0301ж中あ한🙂\U00050000", "'s", "'ll", "'RE", "  ", " the", "<|im_end|>"]
    chooser = random.Random(0)
    return ["".join(chooser.choices(pieces, k=1000)) for _ in range(5)]


def agrees(example: list[str], folder: str, model: Any, devices: list[str]) -> bool:
    """`model` is in f32. It reads the example's text, and so judges every token of that."""
    tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    texts = odd_texts() + PROMPTS
    same = sum(ids_from(example, text, 0) == tokenizer.encode(text).ids for text in texts)
    print(f"tokenizer: {same} of {len(texts)} texts agree")
    good = same == len(texts)
    for device in devices:
        gaps = []
        for prompt in PROMPTS:
            ids = torch.tensor(ids_from([*example, "--device", device], prompt, TOKENS))
            with torch.inference_mode():
                logits = model(ids[None, :-1], logits_to_keep=TOKENS).logits[0]
            best, chosen = logits.max(-1).values, logits[range(TOKENS), ids[-TOKENS:]]
            gaps += ((best - chosen) / best.abs()).tolist()
        good &= max(gaps) <= BF16_ERROR
        print(
            f"{device}: {gaps.count(0)} of {len(gaps)} tokens are the best of transformers in f32; "
            f"the worst is {max(gaps):.2%} below it, and bf16's error is {BF16_ERROR:.2%}"
            f"{'' if max(gaps) <= BF16_ERROR else ' DIFFERS'}",
            flush=True,
        )
    return good
