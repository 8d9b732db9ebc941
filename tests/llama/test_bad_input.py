import json

import numpy as np
import pytest


@pytest.fixture
def refusal(llama, folder):
    def run(*arguments, **settings):
        done = llama("--model", folder.path, *arguments, status=2, **settings)
        assert done.stdout == ""
        return done.stderr

    return run


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("model_type", "gemma"),
        ("architectures", ["LlamaForSequenceClassification"]),
        ("rope_scaling", {"rope_type": "llama3", "factor": 8}),
        ("rope_scaling", {"type": "linear", "factor": 2}),
        ("rope_scaling", {"factor": 2}),
        ("rope_parameters", {"rope_type": "yarn", "rope_theta": 10000}),
        ("rope_theta", "10000"),
        ("rope_interleaved", True),
        ("partial_rotary_factor", 0.5),
        ("attention_bias", True),
        ("mlp_bias", True),
        ("hidden_act", "gelu"),
        ("sliding_window", 64),
        ("quantization_config", {"bits": 4}),
        ("num_key_value_heads", 4),
        ("head_dim", 7),
        ("hidden_size", 0),
        ("eos_token_id", [1, "2"]),
    ],
)
def test_a_setting_that_cannot_be_run_is_named(refusal, folder, key, value):
    folder.save_config(**{key: value})
    assert f"config.json: {key}" in refusal()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"num_hidden_layers": 1}, "it has the tensor model.layers.1."),
        ({"num_hidden_layers": 3}, "it has no tensor model.layers.2."),
        ({"head_dim": 16}, "has shape [48,48], but config.json implies [96,48]"),
    ],
)
def test_weights_that_do_not_fit_the_settings_are_refused(refusal, folder, change, complaint):
    folder.save_config(**change)
    assert complaint in refusal()


def test_a_bias_that_no_setting_announces_is_refused(refusal, folder):
    folder.tensors["model.layers.0.self_attn.q_proj.bias"] = np.ones(48, np.float32)
    folder.save_tensors()
    assert "q_proj.bias" in refusal()


@pytest.mark.parametrize("name", ["tokenizer.json", "model-1.safetensors"])
def test_a_missing_file_is_named(refusal, folder, name):
    folder.save_tensors(shards=2)
    (folder.path / "model.safetensors").unlink()
    (folder.path / name).unlink()
    assert f"{name}: there is no such file" in refusal()


def test_a_sentencepiece_tokenizer_is_refused(refusal, folder):
    tokenizer = folder.tokenizer | {"pre_tokenizer": {"type": "Metaspace"}}
    (folder.path / "tokenizer.json").write_text(json.dumps(tokenizer))
    assert 'pre_tokenizer is "Metaspace"' in refusal()


@pytest.mark.parametrize("stored_as", ["F32", "F16", "BF16"])
def test_logits_that_are_no_numbers_fail_the_run(llama, make_folder, stored_as):
    folder = make_folder(stored_as=stored_as)
    folder.tensors["model.layers.0.self_attn.k_proj.weight"][3, 3] = np.nan
    folder.save_tensors()
    assert "not numbers" in llama("--model", folder.path, status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("--prompt", "x" * 390, "--tokens", 11), "or give --tokens 10"),
        (("--tokens", 2**31 - 1), "context length is 400"),
        (("--memory", "lots"), "--memory: "),
        (("--memory", "0"), "give --memory"),
        (("--cache-pages", 2), "needs 3 pages"),
        (("--precision", "double"), '"double"'),
        (("--prompts", "no such file"), "no such file: No such file"),
        (("--prompts", "."), "Is a directory"),
        (("--prompts", "file", "--prompt", "text"), "either --prompt or --prompts"),
    ],
)
def test_a_wrong_command_line_is_refused(refusal, arguments, complaint):
    assert complaint in refusal(*arguments)


@pytest.mark.parametrize(
    ("saved", "complaint"),
    [
        (b"\n \n", "it has no prompt"),
        (b"one\r\n\r\ncaf\xe9\r\n", "line 3: the prompt is not UTF-8 at byte 3"),
        (b"one\n" + b"x" * 380, "line 2: the prompt has 380 tokens"),
        (b"x" * 5000, "line 1: the prompt has 5000 bytes"),
        ("one".encode("utf-16-le"), "UTF-16 without a byte order mark"),
        ("one".encode("utf-16")[:-1], "cannot be read as UTF-16 from byte 6"),
    ],
    ids=range(6),
)
def test_a_wrong_file_of_prompts_is_refused(refusal, saved, complaint):
    assert complaint in refusal(prompts=saved)
