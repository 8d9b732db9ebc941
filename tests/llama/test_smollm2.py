import os
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
MODEL = CACHE / "oarlock" / "SmolLM2-135M-Instruct"


@pytest.mark.skipif(not (MODEL / "model.safetensors").exists(), reason="run ./dev llama first")
def test_the_text_is_what_transformers_5_generates(llama):
    prompt = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"
    done = llama("--model", MODEL, "--prompt", prompt, "--tokens", 7)
    assert done.stdout == prompt + "The capital of France is Paris.\n"
