import json
import os

import numpy as np
import pytest

PROMPTS = ["x", "Sixteen bytes...", "More than a prompt's piece, and than a group's lanes. " * 3]
TOKENS = 24


def assert_greedy(folder, texts, error):
    """Each token is the best, or within `error` of it as a share of the greatest logit."""
    for prompt, ids in zip(PROMPTS, texts, strict=True):
        assert bytes(ids[:-TOKENS]) == prompt.encode()
        logits = folder.logits(ids[:-1])[-TOKENS:]
        gaps = logits.max(-1) - logits[range(TOKENS), ids[-TOKENS:]]
        assert gaps.max() <= error * logits.max()
        assert np.count_nonzero(gaps) <= 3
    assert len({id for ids in texts for id in ids[-TOKENS:]}) > 15


@pytest.fixture
def generate(llama):
    def run(folder, *more, **settings):
        arguments = ("--model", folder.path, "--ids", "--tokens", TOKENS, *more)
        return llama(*arguments, prompts=PROMPTS, OARLOCK_CHECK="1", **settings).ids

    return run


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"num_key_value_heads": None},
        {"num_key_value_heads": 3},
        {"num_key_value_heads": 1, "head_dim": 38},
        {"tie_word_embeddings": True},
        {"rope_theta": 50},
        {"rope_parameters": {"rope_type": "default", "rope_theta": 50.0}},
        {"shards": 3},
    ],
    ids=str,
)
def test_tokens_equal_numpys(generate, make_folder, changes):
    folder = make_folder(**changes)
    assert_greedy(folder, generate(folder), 1e-5)


@pytest.mark.parametrize("precision", ["mixed", "half", "full"])
@pytest.mark.parametrize(("stored_as", "error"), [("BF16", 2**-4), ("F16", 2**-7)])
def test_a_16_bit_model_is_within_its_error(generate, make_folder, stored_as, error, precision):
    folder = make_folder(stored_as=stored_as)
    texts = generate(folder, "--precision", precision)
    assert_greedy(folder, texts, 1e-5 if precision == "full" else error)


@pytest.mark.skipif("POCL_DEVICES" not in os.environ, reason="needs PoCL")
def test_the_kernels_for_gpus_give_numpys_tokens_while_pages_swap(generate, make_folder):
    folder = make_folder(stored_as="BF16", head_dim=20)
    assert_greedy(folder, generate(folder, "--cache-pages", 15, device="opencl:0"), 2**-4)


def test_matrices_of_two_types_are_widened(generate, folder):
    folder.tensors["lm_head.weight"] = folder.tensors["lm_head.weight"].astype(np.float16)
    folder.save_tensors()
    assert_greedy(folder, generate(folder), 1e-5)


def test_a_tied_model_may_store_its_embeddings_as_the_head_or_twice(generate, make_folder):
    folder = make_folder(tie_word_embeddings=True)
    expected = generate(folder)
    folder.tensors["lm_head.weight"] = folder.tensors["model.embed_tokens.weight"]
    folder.save_tensors()
    assert generate(folder) == expected
    del folder.tensors["model.embed_tokens.weight"]
    folder.save_tensors()
    assert generate(folder) == expected


def test_a_text_stops_at_any_of_the_ends_that_the_generation_config_lists(generate, folder):
    whole = generate(folder)
    ends = [whole[0][9], whole[2][-7]]
    folder.save_config(eos_token_id=whole[1][-TOKENS])
    assert generate(folder)[1] == whole[1][:-TOKENS]
    (folder.path / "generation_config.json").write_text(json.dumps({"eos_token_id": ends}))
    for cut, ids in zip(generate(folder), whole, strict=True):
        stops = [at for at in range(len(ids) - TOKENS, len(ids)) if ids[at] in ends]
        assert cut == ids[: min(stops, default=None)]
    assert generate(folder, "--ignore-eos") == whole


def test_text_is_the_prompt_and_then_the_tokens_bytes(llama, folder):
    arguments = ("--model", folder.path, "--prompt", "Grüße ")
    made = bytes(id for id in llama(*arguments, "--ids").ids[0] if id < 256)
    assert llama(*arguments).stdout == made.decode(errors="replace") + "\n"


def test_an_empty_prompt_starts_a_text_which_may_fill_the_context(llama, folder):
    [ids] = llama("--model", folder.path, "--prompt", "", "--ids", "--tokens", 399).ids
    assert ids[0] == 256
    assert ids[1:] == folder.logits(ids[:-1]).argmax(-1).tolist()
