import json
import os
import subprocess

import numpy as np
import pytest

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 48,
    "intermediate_size": 72,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 400,
    "vocab_size": 259,
    "bos_token_id": 256,
    "eos_token_id": None,
    "rms_norm_eps": 0.01,
}


def rounded(tensor, stored_as):
    tensor = tensor.astype(np.float32)
    if stored_as == "BF16":
        return (tensor.view(np.uint32) & 0xFFFF0000).view(np.float32)
    return tensor.astype(np.float16) if stored_as == "F16" else tensor


class Folder:
    """A small model in Hugging Face's layout, in which each byte is its own token."""

    def __init__(self, path, stored_as="F32", shards=1, **changes):
        self.path, self.config = path, CONFIG | changes
        self.stored_as = stored_as
        self.tensors = self.draw_tensors()
        self.save_config()
        self.save_tensors(shards)
        printed = [b for b in range(256) if chr(b).isprintable() and b != 32]
        others = [b for b in range(256) if b not in printed]
        ids = {chr(b): b for b in printed} | {chr(256 + i): b for i, b in enumerate(others)}
        self.tokenizer = {"model": {"vocab": ids, "merges": []}, "added_tokens": []}
        (path / "tokenizer.json").write_text(json.dumps(self.tokenizer))

    @property
    def heads(self):
        """For queries, for keys, and the size of each."""
        queries = self.config["num_attention_heads"]
        size = self.config.get("head_dim") or self.config["hidden_size"] // queries
        return queries, self.config["num_key_value_heads"] or queries, size

    def draw_tensors(self):
        width, hidden = self.config["hidden_size"], self.config["intermediate_size"]
        queries, keys, size = self.heads
        shapes = {"model.embed_tokens": (259, width), "model.norm": (width,)}
        if not self.config.get("tie_word_embeddings"):
            shapes["lm_head"] = (259, width)
        layer = {
            "input_layernorm": (width,),
            "self_attn.q_proj": (queries * size, width),
            "self_attn.k_proj": (keys * size, width),
            "self_attn.v_proj": (keys * size, width),
            "self_attn.o_proj": (width, queries * size),
            "post_attention_layernorm": (width,),
            "mlp.gate_proj": (hidden, width),
            "mlp.up_proj": (hidden, width),
            "mlp.down_proj": (width, hidden),
        }
        for index in range(self.config["num_hidden_layers"]):
            shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
        random = np.random.default_rng(1)
        return {
            f"{name}.weight": rounded(random.normal(len(shape) == 1, 0.25, shape), self.stored_as)
            for name, shape in shapes.items()
        }

    def save_config(self, **changes):
        (self.path / "config.json").write_text(json.dumps(self.config | changes))

    def save_tensors(self, shards=1):
        files = {}
        for shard in range(shards):
            file = f"model-{shard}.safetensors" if shards > 1 else "model.safetensors"
            header, data = {"__metadata__": {"format": "pt"}}, b""
            for name in list(self.tensors)[shard::shards]:
                tensor = self.tensors[name]
                kind = "F16" if tensor.dtype == np.float16 else "F32"
                if self.stored_as == "BF16" and kind == "F32":
                    tensor, kind = (tensor.view(np.uint32) >> 16).astype(np.uint16), "BF16"
                offsets = [len(data), len(data) + tensor.nbytes]
                header[name] = {"dtype": kind, "shape": tensor.shape, "data_offsets": offsets}
                data += tensor.tobytes()
                files[name] = file
            text = json.dumps(header).encode()
            (self.path / file).write_bytes(len(text).to_bytes(8, "little") + text + data)
        if shards > 1:
            index = self.path / "model.safetensors.index.json"
            index.write_text(json.dumps({"weight_map": files}))

    def logits(self, ids):
        """After each token of a text, in f64, with no cache."""
        t = {name.removesuffix(".weight"): x.astype(np.float64) for name, x in self.tensors.items()}
        count, (queries, keys, size) = len(ids), self.heads
        theta = self.config.get("rope_parameters", self.config).get("rope_theta", 10000)
        angles = np.outer(np.arange(count), theta ** (-np.arange(0, size, 2) / size))

        def normalize(x, name):
            mean = (x * x).mean(-1, keepdims=True)
            return x / np.sqrt(mean + self.config["rms_norm_eps"]) * t[name]

        def turn(x):
            turned = (x[..., : size // 2] + 1j * x[..., size // 2 :]) * np.exp(1j * angles)
            return np.concatenate([turned.real, turned.imag], -1)

        x = t["model.embed_tokens"][ids]
        for index in range(self.config["num_hidden_layers"]):
            own = f"model.layers.{index}"
            h = normalize(x, f"{own}.input_layernorm")
            q, k, v = (
                (h @ t[f"{own}.self_attn.{part}_proj"].T).reshape(count, -1, size).swapaxes(0, 1)
                for part in "qkv"
            )
            k, v = (np.repeat(part, queries // keys, 0) for part in (turn(k), v))
            weights = np.tril(np.exp(turn(q) @ k.swapaxes(1, 2) / np.sqrt(size)))
            mixed = (weights / weights.sum(-1, keepdims=True) @ v).swapaxes(0, 1)
            x = x + mixed.reshape(count, -1) @ t[f"{own}.self_attn.o_proj"].T
            h = normalize(x, f"{own}.post_attention_layernorm")
            gate, up = h @ t[f"{own}.mlp.gate_proj"].T, h @ t[f"{own}.mlp.up_proj"].T
            x = x + gate / (1 + np.exp(-gate)) * up @ t[f"{own}.mlp.down_proj"].T
        return normalize(x, "model.norm") @ t.get("lm_head", t["model.embed_tokens"]).T


@pytest.fixture
def make_folder(tmp_path):
    return lambda **changes: Folder(tmp_path, **changes)


@pytest.fixture
def folder(make_folder):
    return make_folder()


@pytest.fixture
def llama(tmp_path):
    def run(*arguments, prompts=None, device="cpu", status=0, **settings):
        if prompts is not None:
            file = tmp_path / "prompts.txt"
            file.write_bytes(prompts if isinstance(prompts, bytes) else "\n".join(prompts).encode())
            arguments = (*arguments, "--prompts", file)
        command = [
            os.environ["LLAMA"],
            *(["--device", device] if device else []),
            *map(str, arguments),
        ]
        done = subprocess.run(command, capture_output=True, env=os.environ | settings, timeout=200)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode(errors="replace")
        assert done.returncode == status, done.stderr
        if "--ids" in arguments:
            done.ids = [[int(word) for word in line.split()] for line in done.stdout.splitlines()]
        return done

    return run
