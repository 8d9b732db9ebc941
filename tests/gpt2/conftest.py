import json
import os
import subprocess

import numpy as np
import pytest

CONFIG = {
    "model_type": "gpt2",
    "n_layer": 2,
    "n_embd": 64,
    "n_head": 4,
    "n_positions": 96,
    "vocab_size": 264,
    "eos_token_id": 263,
}
MERGES = ["a a", "Ġ t", "h e", "Ġt he", "Ã ©", "Ġ Ġ", "1 2"]


def vocabulary():
    """Each byte is its own number, and the merges follow."""
    printed = [b for b in range(256) if chr(b).isprintable() and b != 32]
    others = [b for b in range(256) if b not in printed]
    ids = {chr(b): b for b in printed} | {chr(256 + i): b for i, b in enumerate(others)}
    ids |= {merge.replace(" ", ""): 256 + i for i, merge in enumerate(MERGES)}
    return ids | {"<|endoftext|>": 263}


def random_tensors():
    random = np.random.default_rng(1)
    width = CONFIG["n_embd"]
    shapes = {"wte.weight": (264, width), "wpe.weight": (96, width)}
    layers = {"ln_f": (width,)}
    for layer in range(CONFIG["n_layer"]):
        layers |= {
            f"h.{layer}.ln_1": (width,),
            f"h.{layer}.attn.c_attn": (width, 3 * width),
            f"h.{layer}.attn.c_proj": (width, width),
            f"h.{layer}.ln_2": (width,),
            f"h.{layer}.mlp.c_fc": (width, 4 * width),
            f"h.{layer}.mlp.c_proj": (4 * width, width),
        }
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    tensors = {name: random.normal(0, 0.2, shape) for name, shape in shapes.items()}
    for name, shape in layers.items():
        tensors[f"{name}.weight"] += len(shape) == 1
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


class Folder:
    """A small model in Hugging Face's layout."""

    def __init__(self, path):
        self.path = path
        self.tensors = random_tensors()
        self.save_config()
        self.save_tensors()
        (path / "vocab.json").write_text(json.dumps(vocabulary()))
        (path / "merges.txt").write_text("\n".join(["#version: 0.2", *MERGES, ""]), "utf-8")

    def save_config(self, **changes):
        (self.path / "config.json").write_text(json.dumps(CONFIG | changes))

    def save_tensors(self, prefix="transformer.", stored_as="F32", **changes):
        header, data = {}, b""
        for name, tensor in self.tensors.items():
            if stored_as == "F16":
                tensor = tensor.astype(np.float16)
            if stored_as == "BF16":
                tensor = (tensor.view(np.uint32) >> 16).astype(np.uint16)
            offsets = [len(data), len(data) + tensor.nbytes]
            entry = {"dtype": stored_as, "shape": tensor.shape, "data_offsets": offsets}
            header[prefix + name] = entry | changes
            data += tensor.tobytes()
        text = json.dumps(header).encode()
        text += b" " * (5 - len(text) % 4)  # no tensor is aligned, as in distilgpt2
        (self.path / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)

    def use_tokenizer_json(self, as_pairs=False, model=None, **parts):
        merges = [merge.split() for merge in MERGES] if as_pairs else MERGES
        model = {"vocab": vocabulary(), "merges": merges} | (model or {})
        (self.path / "tokenizer.json").write_text(json.dumps({"model": model} | parts))
        (self.path / "vocab.json").unlink()
        (self.path / "merges.txt").unlink()


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def gpt2():
    def run(*arguments, device="cpu", status=0, **settings):
        command = [os.environ["GPT2"], "--device", device, *arguments]
        done = subprocess.run(command, capture_output=True, env=os.environ | settings, timeout=200)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode(errors="replace")
        assert done.returncode == status, done.stderr
        return done

    return run
