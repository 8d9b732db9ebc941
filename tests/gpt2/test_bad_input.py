import pytest


@pytest.fixture
def refusal(gpt2, folder):
    def run(*arguments):
        done = gpt2("--model", folder.path, *arguments, status=2)
        assert done.stdout == ""
        return done.stderr

    return run


@pytest.mark.parametrize("name", ["config.json", "vocab.json", "merges.txt", "model.safetensors"])
@pytest.mark.parametrize("kept", [None, 0, 0.001, 0.5, 0.85])
def test_a_missing_or_truncated_file_is_named(refusal, folder, name, kept):
    file = folder.path / name
    if kept is None:
        file.unlink()
    else:
        file.write_bytes(file.read_bytes()[: int(file.stat().st_size * kept)])
    assert f"{file}: " in refusal()


def test_the_merges_of_another_model_are_refused(refusal, folder):
    (folder.path / "merges.txt").write_text("x y\n" * 7)
    assert 'the merge "x y"' in refusal()


def test_one_missing_byte_is_noticed(refusal, folder):
    file = folder.path / "model.safetensors"
    size = file.stat().st_size
    file.write_bytes(file.read_bytes()[:-1])
    assert f"it has {size - 1} bytes, and needs at least {size}" in refusal()


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "not a safetensors file"),
        (b"\xff" * 8 + b"{}", "cut short"),
        (b"\2" + b"\0" * 7 + b"{}", "it has no tensor"),
    ],
)
def test_another_kind_of_file_is_refused(refusal, folder, content, complaint):
    (folder.path / "model.safetensors").write_bytes(content)
    assert complaint in refusal()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"dtype": "I8"}, '"I8", not F32, F16 or BF16'),
        ({"dtype": "F16"}, "takes 384 bytes"),
        ({"shape": [7]}, "has shape [7], but config.json implies [192]"),
        ({"data_offsets": [0, 4]}, "takes 768 bytes"),
        ({"data_offsets": [2**64 - 769, 2**64 - 1]}, "cut short"),
    ],
)
def test_a_wrong_tensor_is_refused(refusal, folder, change, complaint):
    folder.save_tensors(**change)
    assert complaint in refusal()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"model_type": "bert"}, 'model_type is "bert", and must be "gpt2"'),
        ({"activation_function": "relu"}, '"relu"'),
        ({"n_head": 5}, "n_head, 5, does not divide n_embd, 64"),
        ({"n_head": 0}, "n_head is 0"),
        ({"n_embd": "64"}, 'n_embd is "64"'),
        ({"n_layer": 3}, "no tensor transformer.h.2."),
        ({"n_layer": 1}, "more layers than config.json's 1"),
        ({"eos_token_id": 264}, "eos_token_id is 264"),
    ],
)
def test_a_wrong_configuration_is_refused(refusal, folder, change, complaint):
    folder.save_config(**change)
    assert complaint in refusal()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("--prompt", "x" * 97, "--tokens", "0"), "the prompt has 97 tokens"),
        (("--prompt", "x" * 90, "--tokens", "7"), "or give --tokens 6"),
        (("--tokens", "2147483647"), "context length is 96"),
        (("--tokens", "-1"), '"-1"'),
        (("--tokens", "3x"), '"3x"'),
        (("--prompt", b"caf\xe9"), "not UTF-8 at byte 3"),
        (("--prompt", "two", "words"), "quote"),
        (("--device", "cpu:9"), "cpu:9"),
        (("--random-weights",), "either"),
        (("--colour",), "--colour"),
    ],
)
def test_a_wrong_command_line_is_refused(refusal, arguments, complaint):
    assert complaint in refusal(*arguments)
