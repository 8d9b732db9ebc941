import os

import numpy as np
import pytest

OPENCL = pytest.param(
    "opencl:0", marks=pytest.mark.skipif("POCL_DEVICES" not in os.environ, reason="needs PoCL")
)
PROMPT = "Seventy-odd bytes, so that attention sees more keys than a group has lanes"


def logits_in_numpy(tensors, ids):
    """The whole text at once, in f64, with no cache."""
    t = {name: tensor.astype(np.float64) for name, tensor in tensors.items()}

    def normalize(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * t[f"{name}.weight"] + t[f"{name}.bias"]

    def linear(x, name):
        return x @ t[f"{name}.weight"] + t[f"{name}.bias"]

    count = len(ids)
    x = t["wte.weight"][ids] + t["wpe.weight"][:count]
    for block in ("h.0", "h.1"):
        qkv = linear(normalize(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
        q, k, v = qkv.reshape(count, 3, 4, 16).transpose(1, 2, 0, 3)
        weights = np.tril(np.exp(q @ k.transpose(0, 2, 1) / 4))
        mixed = (weights / weights.sum(-1, keepdims=True) @ v).transpose(1, 0, 2)
        x = x + linear(mixed.reshape(count, -1), f"{block}.attn.c_proj")
        h = linear(normalize(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
        h = h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3)))
        x = x + linear(h, f"{block}.mlp.c_proj")
    return normalize(x[-1], "ln_f") @ t["wte.weight"].T


def ids_in(done):
    return [int(word) for word in done.stdout.split()]


@pytest.mark.parametrize("device", ["cpu", "sim:0", OPENCL])
def test_tokens_equal_numpys_up_to_the_end_of_the_context(gpt2, folder, device):
    arguments = ("--model", folder.path, "--prompt", PROMPT, "--ids", "--tokens")
    expected = ids_in(gpt2(*arguments, "0"))
    room = 96 - len(expected)
    for _ in range(room):
        expected.append(int(logits_in_numpy(folder.tensors, expected).argmax()))
    assert len(set(expected[-room:])) > 5

    done = gpt2(*arguments, str(room), device=device, OARLOCK_CHECK="1")
    assert ids_in(done) == expected
    assert "of which 0 after the second token" in done.stderr


@pytest.mark.parametrize("stored_as", ["F16", "BF16"])
def test_a_16_bit_model_gives_numpys_tokens(gpt2, folder, stored_as):
    folder.tensors["ln_f.weight"] *= 3e-5  # subnormal in f16
    folder.tensors["ln_f.bias"] *= 3e-5
    folder.save_tensors(stored_as=stored_as)
    rounded = {
        name: tensor.astype(np.float16)
        if stored_as == "F16"
        else (tensor.view(np.uint32) & 0xFFFF0000).view(np.float32)
        for name, tensor in folder.tensors.items()
    }
    made = ids_in(gpt2("--model", folder.path, "--prompt", "xy", "--ids", "--tokens", "12"))
    assert len(made) == 14
    for count in range(2, 14):
        assert made[count] == logits_in_numpy(rounded, made[:count]).argmax()


@pytest.mark.parametrize(
    "options", ["seed=2", "seed=3", "seed=4,without=virtual_memory+pointers", "without=streams"]
)
def test_a_hostile_simulator_gives_the_text_of_cpu_with_no_race(gpt2, options):
    done = gpt2("--random-weights", device="sim:0", OARLOCK_SIM=options, OARLOCK_CHECK="1")
    assert done.stdout == gpt2("--random-weights").stdout
    assert len(set(done.stdout.removeprefix("Once upon a time"))) > 5


@pytest.mark.skipif(not os.environ.get("NVRTC"), reason="needs NVRTC")
def test_nvrtc_compiles_the_kernels_and_the_fake_driver_accepts_every_call(gpt2):
    """The fake runs no kernel, so the tokens mean nothing."""
    fake = {"LD_LIBRARY_PATH": os.environ["FAKE_CUDA"], "OARLOCK_FAKE": "strict=1"}
    fake["OARLOCK_NVRTC_LIBRARY"] = os.environ["NVRTC"]
    done = gpt2("--random-weights", "--ids", device="cuda:0", OARLOCK_CHECK="1", **fake)
    assert "of which 0 after the second token" in done.stderr


@pytest.mark.parametrize("prompt", ["", "é", "a", "<|endoftext|>x", "Hello", "12 ñ"])
def test_text_is_the_tokens_bytes_with_broken_characters_replaced(gpt2, folder, prompt):
    arguments = ("--model", folder.path, "--prompt", prompt, "--tokens")
    start = len(ids_in(gpt2(*arguments, "0", "--ids")))
    merged = [b"aa", b" t", b"he", b" the", "é".encode(), b"  ", b"12"]
    made = ids_in(gpt2(*arguments, "80", "--ids"))[start:]
    data = b"".join(bytes([id]) if id < 256 else merged[id - 256] for id in made)
    assert gpt2(*arguments, "80").stdout == prompt + data.decode(errors="replace") + "\n"


def test_it_stops_where_the_model_ends_the_text(gpt2, folder):
    arguments = ("--model", folder.path, "--prompt", "~", "--ids")
    whole = ids_in(gpt2(*arguments))
    end = whole[6]
    folder.save_config(eos_token_id=end)
    assert ids_in(gpt2(*arguments)) == whole[: whole.index(end)]


@pytest.mark.parametrize(
    ("prompt", "ids"),
    [
        ("", [263]),
        ("aaa the", [256, 97, 259]),
        ("  the", [32, 259]),
        ("h   ", [104, 261, 32]),
        ("\u00a0\u3000é", [194, 160, 227, 128, 128, 260]),
        ("he'the", [258, 39, 116, 258]),
        ("a<|endoftext|>a12", [97, 263, 97, 262]),
    ],
)
@pytest.mark.parametrize("layout", ["two files", "strings", "pairs"])
def test_words_are_split_and_merged_as_gpt2_does(gpt2, folder, layout, prompt, ids):
    if layout != "two files":
        folder.use_tokenizer_json(as_pairs=layout == "pairs")
    assert ids_in(gpt2("--model", folder.path, "--prompt", prompt, "--tokens", "0", "--ids")) == ids


def test_bare_tensor_names_and_files_saved_on_windows_are_read(gpt2, folder):
    arguments = ("--model", folder.path, "--prompt", "aaa the 12", "--ids")
    expected = gpt2(*arguments).stdout
    folder.save_tensors(prefix="")
    for name in ("config.json", "vocab.json", "merges.txt"):
        file = folder.path / name
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b" \r\n"))
    assert gpt2(*arguments).stdout == expected
