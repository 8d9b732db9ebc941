"""The expected ids are those of Hugging Face's tokenizers 0.23."""

import json

import pytest
from conftest import vocabulary

BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
SPACED = BYTE_LEVEL | {"add_prefix_space": True}
DIGITS = {"type": "Digits", "individual_digits": True}
RUNS = DIGITS | {"individual_digits": False}
NO_Q = {"vocab": {("<unk>" if text == "q" else text): id for text, id in vocabulary().items()}}
TEMPLATE = {
    "type": "TemplateProcessing",
    "single": [
        {"SpecialToken": {"id": "s", "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ],
    "pair": [],
    "special_tokens": {"s": {"id": "s", "ids": [263], "tokens": ["<|endoftext|>"]}},
}


def steps(*all):
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": all}}


def added(*contents, **flags):
    off = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    return [off | flags | {"id": 264 + i, "content": text} for i, text in enumerate(contents)]


@pytest.fixture
def encode(gpt2, folder):
    """The model has room for two added tokens."""
    embeddings = folder.tensors["wte.weight"]
    folder.tensors["wte.weight"] = embeddings[[*range(264), 0, 1]]
    folder.save_tensors()
    folder.save_config(vocab_size=266)

    def run(prompt, status=0):
        arguments = ("--model", folder.path, "--prompt", prompt, "--tokens", "0", "--ids")
        done = gpt2(*arguments, status=status)
        return done.stderr if status else [int(word) for word in done.stdout.split()]

    return run


APPLIED = [
    ({"added_tokens": added("<a>", "<a>b")}, "x<a>b <a>", [120, 265, 32, 264]),
    ({"added_tokens": added("<a>", lstrip=True)}, "x \u3000<a> x", [120, 264, 32, 120]),
    ({"added_tokens": added("<a>", rstrip=True)}, "x <a> \nx", [120, 32, 264, 120]),
    ({"added_tokens": added("xy", single_word=True)}, "éxy xy.", [260, 120, 121, 32, 264, 46]),
    ({"added_tokens": added("xy", normalized=True) + added("", "yz")[1:]}, "xyz", [120, 265]),
    ({"pre_tokenizer": SPACED, "added_tokens": added("<a>")}, "the<a>the", [259, 264, 259]),
    ({"added_tokens": added("\n", lstrip=True, rstrip=True)}, "x\n\nx", [120, 264, 120]),
    ({"pre_tokenizer": SPACED}, " the", [259]),
    ({"pre_tokenizer": BYTE_LEVEL | {"use_regex": False}}, "  x", [261, 120]),
    ({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [SPACED]}}, "the", [259]),
    (steps(DIGITS, BYTE_LEVEL), "x  12", [120, 261, 49, 50]),
    (steps(DIGITS, SPACED), "1²", [32, 49, 32, 194, 178]),
    (steps(DIGITS, BYTE_LEVEL), "  \U00011f50", [261, 240, 145, 189, 144]),
    (steps(RUNS, BYTE_LEVEL), "x  12", [120, 261, 262]),
    ({"model": NO_Q}, "hqe", [258]),
    ({"model": NO_Q | {"unk_token": "<unk>"}}, "hqqe", [104, 113, 113, 101]),
    ({"model": NO_Q | {"unk_token": "<unk>", "fuse_unk": True}}, "hqqe", [104, 113, 101]),
    ({"post_processor": TEMPLATE}, "x", [263, 120]),
    ({"post_processor": SPACED, "decoder": SPACED, "normalizer": None}, "x", [120]),
    ({"model": {"merges": ["h e"], "ignore_merges": True}}, " the hea", [259, 32, 258, 97]),
    ({"truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0}}, "xy", [120, 121]),
]


@pytest.mark.parametrize(("parts", "prompt", "ids"), APPLIED)
def test_a_part_is_applied(encode, folder, parts, prompt, ids):
    folder.use_tokenizer_json(**parts)
    assert encode(prompt) == ids


@pytest.mark.parametrize(
    ("parts", "complaint"),
    [
        ({"normalizer": {"type": "Lowercase"}}, 'normalizer is "Lowercase"'),
        ({"pre_tokenizer": {"type": "Whitespace"}}, 'pre_tokenizer is "Whitespace"'),
        ({"pre_tokenizer": None}, "pre_tokenizer is null"),
        ({"post_processor": {"type": "RobertaProcessing"}}, "RobertaProcessing"),
        ({"decoder": {"type": "Metaspace"}}, 'decoder is "Metaspace"'),
        ({"model": {"type": "WordPiece"}}, 'model is "WordPiece"'),
        (steps(BYTE_LEVEL, DIGITS), 'pre_tokenizer is "Digits"'),
        ({"model": {"byte_fallback": True}}, "model.byte_fallback is true"),
        ({"model": {"dropout": 0.1}}, "model.dropout is 0.1"),
        ({"model": {"end_of_word_suffix": "</w>"}}, "model.end_of_word_suffix"),
        ({"truncation": {"max_length": 2}}, "truncation would change"),
        ({"padding": {"strategy": {"Fixed": 8}}}, "padding would change"),
        ({"padding": {"strategy": "BatchLongest", "pad_to_multiple_of": 8}}, "padding"),
        ({"added_tokens": added("", "<a>")[1:]}, "has id 265, but its place"),
        ({"added_tokens": added("<a>", "<b>", "xyz")}, "vocab_size is 266"),
        ({"added_tokens": [{"id": "264", "content": "<a>"}]}, "/added_tokens/0/id"),
        ({"sampler": {}}, "sampler is a part"),
    ],
)
def test_a_part_is_refused(encode, folder, parts, complaint):
    folder.use_tokenizer_json(**parts)
    assert complaint in encode("xyz", status=2)


def test_an_added_token_that_the_model_lacks_does_no_harm_unused(encode, folder):
    folder.use_tokenizer_json(added_tokens=added("<a>", "<b>", "<pad>"))
    assert encode("x<b>") == [120, 265]


def test_without_tokenizer_json_the_smaller_files_say_the_same(encode, folder):
    (folder.path / "added_tokens.json").write_text('{"<a>": 264}')
    options = {"add_prefix_space": True, "add_bos_token": True}
    options["added_tokens_decoder"] = {"265": {"content": "<b>", "lstrip": True}}
    (folder.path / "tokenizer_config.json").write_text(json.dumps(options))
    assert encode("the<a> <b>") == [263, 259, 264, 265]
    folder.use_tokenizer_json()
    assert "make them agree" in encode("the", status=2)


@pytest.mark.parametrize(
    ("options", "token"),
    [
        ({"pad_token": "[P]"}, "[P]"),
        ({"additional_special_tokens": ["<a>", {"content": "[P]"}]}, "[P]"),
        ({"added_tokens_decoder": {"265": {"content": "[P]"}}}, "[P]"),
        ({"split_special_tokens": True}, "<a>"),
    ],
)
def test_a_token_that_the_files_disagree_on_is_refused_in_a_prompt(encode, folder, options, token):
    folder.use_tokenizer_json(added_tokens=added("<a>", special=True))
    (folder.path / "tokenizer_config.json").write_text(json.dumps(options))
    assert encode("x") == [120]
    assert f'whether "{token}" is one token' in encode("x<a>[P]", status=2)


def test_an_added_token_that_the_model_writes_is_printed_as_it_reads(gpt2, encode, folder):
    folder.tensors["ln_f.weight"] *= 0
    folder.tensors["wte.weight"][264] = 100 * folder.tensors["ln_f.bias"]
    folder.save_tensors()
    folder.use_tokenizer_json(added_tokens=added("<é 中>"))
    assert gpt2("--model", folder.path, "--prompt", "x", "--tokens", "1").stdout == "x<é 中>\n"
