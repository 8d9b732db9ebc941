import os
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
MODEL = CACHE / "oarlock" / "distilgpt2"


@pytest.mark.skipif(not (MODEL / "model.safetensors").exists(), reason="run ./dev gpt2 first")
@pytest.mark.parametrize(
    ("prompt", "continuation"),
    [
        ("Once upon a time", " of war, the United States was the only country"),
        ("Grüße aus Köln, señor", ", señor, señor, se"),
        ("今天天气很好", "辩技技�"),
    ],
)
def test_the_text_is_what_transformers_5_generates(gpt2, prompt, continuation):
    done = gpt2("--model", MODEL, "--prompt", prompt, "--tokens", "10")
    assert done.stdout == prompt + continuation + "\n"
