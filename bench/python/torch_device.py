"""How much longer distilgpt2 takes under `oarlock races` than on PyTorch's CPU.

    python -m oarlock races bench/python/torch_device.py MODEL_FOLDER

Under the command every tensor pays a little, so the CPU's side runs in a plain Python. The two
take turns, and each figure is the best of its turns.
"""

import subprocess
import sys
import time

import torch
from transformers import GPT2LMHeadModel

TURNS = 3


def workloads(folder, device):
    model = GPT2LMHeadModel.from_pretrained(folder).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5)
    tokens = torch.arange(128, device=device).view(2, 64)

    def train():
        model.train()(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    def generate():
        length = {"min_new_tokens": 16, "max_new_tokens": 16}
        model.eval().generate(tokens[:1, :8], do_sample=False, pad_token_id=0, **length)

    return {"training step, 2 x 64 tokens": train, "generating 16 tokens": generate}


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(folder, side="cuda"):
    ours = workloads(folder, side)
    if side == "cpu":
        for name in sys.stdin:
            print(seconds(ours[name.strip()]), flush=True)
        return
    command = [sys.executable, __file__, folder, "cpu"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cpu:
        for name, work in ours.items():
            turns = []
            for _ in range(1 + TURNS):
                print(name, file=cpu.stdin, flush=True)
                turns.append((float(cpu.stdout.readline()), seconds(work)))
            plain, checked = map(min, zip(*turns[1:], strict=True))
            print(f"{name}: {checked:.3f} s, CPU {plain:.3f} s, ratio {checked / plain:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
