"""The example's work through transformers, with its report. Give FOLDER THREADS TOKENS.

Each line of standard input has the ids of one prompt. A bare loop is faster than generate().
"""

import sys
import time

import torch
import transformers


def main() -> None:
    folder, threads, tokens = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    torch.set_num_threads(threads)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).eval()
    prompts = torch.tensor([[int(word) for word in line.split()] for line in sys.stdin])
    with torch.inference_mode():
        # A fast processor makes its kernels for each shape at their first use.
        start = time.perf_counter()
        model(prompts[:1], logits_to_keep=1)
        if time.perf_counter() - start < 0.6:
            step = model(prompts, use_cache=True, logits_to_keep=1)
            model(prompts[:, :1], past_key_values=step.past_key_values)

        start = time.perf_counter()
        step = model(prompts, use_cache=True, logits_to_keep=1)
        made = [step.logits.argmax(-1)]
        read = time.perf_counter()
        for _ in range(tokens - 1):
            step = model(made[-1], past_key_values=step.past_key_values, use_cache=True)
            made.append(step.logits.argmax(-1))
        end = time.perf_counter()
    print(f"reading prompts: at {prompts.numel() / (read - start):.1f} a second", file=sys.stderr)
    print(
        f"decoding: at {len(prompts) * (tokens - 1) / (end - read):.1f} a second", file=sys.stderr
    )
    for text in torch.cat([prompts, *made], 1).tolist():
        print(*text)


if __name__ == "__main__":
    main()
