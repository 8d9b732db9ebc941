import os
import random
import re

import pytest

chooser = random.Random(0)
PROMPTS = ["".join(chooser.choices("abc de", k=chooser.randrange(60))) + "." for _ in range(20)]


def numbers(pattern, done):
    return [int(word) for word in re.search(pattern, done.stderr).groups()]


@pytest.fixture
def serve(llama):
    return lambda *more, prompts=PROMPTS, **settings: llama(
        "--random-weights", "--tokens", 40, *more, prompts=prompts, **settings
    )


def test_a_text_is_the_same_alone_as_in_a_batch(serve):
    together = serve().stdout.splitlines()
    assert len(set("".join(line[-40:] for line in together))) > 15
    assert together[::4] == [serve(prompts=[prompt]).stdout[:-1] for prompt in PROMPTS[::4]]


def test_a_request_joins_as_soon_as_another_has_ended(llama, folder):
    arguments = ("--model", folder.path, "--ids", "--tokens", 40)
    whole = llama(*arguments, prompts=PROMPTS).ids
    folder.save_config(eos_token_id=[ids[-38] for ids in whole[:4]])
    done = llama(*arguments, prompts=PROMPTS)
    assert all(ids == full[: len(ids)] for ids, full in zip(done.ids, whole, strict=True))
    ends = [0] * 16  # the step at which each place in the batch is free
    for prompt, ids in zip(PROMPTS, done.ids, strict=True):
        ends[ends.index(min(ends))] += min(len(ids) - len(prompt) + 1, 40)
    assert numbers(r"of (\d+) decode steps", done) == [max(ends)]


@pytest.mark.parametrize("pages", [7, 8, 13, 40])
@pytest.mark.parametrize("graphs", [(), ("--no-graphs",)])
def test_swapping_and_graphs_change_no_text(serve, pages, graphs):
    done = serve("--cache-pages", pages, *graphs, OARLOCK_CHECK="1")
    assert done.stdout == serve().stdout
    swapped, beside = numbers(r"swapped out: (\d+) pages; (\d+) of", done)
    assert swapped > 0 and beside > 0
    assert numbers(r"(\d+) others", done) == [0]


@pytest.mark.parametrize(
    "options",
    ["seed=2", "seed=3,without=graphs", "seed=4,without=virtual_memory+pointers+pinned_memory"],
)
def test_a_hostile_simulator_swaps_with_no_race(serve, options):
    own = {"prompts": PROMPTS[:6], "device": "sim:0"}
    done = serve("--cache-pages", 12, OARLOCK_SIM=options, OARLOCK_CHECK="1", **own)
    assert done.stdout == serve(**own).stdout
    assert numbers(r"swapped out: (\d+)", done) > [0]


def test_a_device_without_bf16_gets_the_weights_in_f32(serve):
    done = serve(prompts=["a"], device="sim:0", OARLOCK_SIM="without=bf16")
    assert done.stdout == serve("--precision", "full", prompts=["a"]).stdout


@pytest.mark.parametrize("graphs", [(), ("--no-graphs",)])
def test_the_least_budget_that_the_refusal_names_is_enough(llama, make_folder, graphs):
    folder = make_folder(num_attention_heads=2, head_dim=256)  # a page is 128 KiB
    arguments = ("--model", folder.path, "--ids", "--tokens", 40, *graphs)
    refusal = llama(*arguments, "--memory", "1MiB", prompts=PROMPTS[:8], status=2)
    [least] = numbers(r"give --memory (\d+)MiB", refusal)
    llama(*arguments, "--memory", f"{least - 1}MiB", prompts=PROMPTS[:8], status=2)
    done = llama(*arguments, "--memory", f"{least}MiB", prompts=PROMPTS[:8])
    assert done.ids == llama(*arguments, prompts=PROMPTS[:8]).ids
    assert numbers(r"swapped out: (\d+)", done) > [0]


@pytest.mark.skipif(not os.environ.get("NVRTC"), reason="needs NVRTC")
@pytest.mark.parametrize("stored_as", ["BF16", "F16"])
def test_nvrtc_compiles_the_kernels_and_the_fake_accepts_every_call(llama, make_folder, stored_as):
    """The fake runs no kernel, so the tokens mean nothing."""
    fake = {"LD_LIBRARY_PATH": os.environ["FAKE_CUDA"], "OARLOCK_FAKE": "strict=1"}
    fake |= {"OARLOCK_NVRTC_LIBRARY": os.environ["NVRTC"], "OARLOCK_CHECK": "1"}
    arguments = ("--model", make_folder(stored_as=stored_as).path, "--cache-pages", 5, "--ids")
    done = llama(*arguments, prompts=["a", "b", "c"], device="cuda:0", **fake)
    assert numbers(r"swapped out: (\d+)", done) > [0]
    assert numbers(r"(\d+) others", done) == [0]


@pytest.mark.parametrize(
    "saved",
    [
        " é 1\nb\n".encode(),
        "\ufeff é 1\r\nb\r\n".encode(),
        "\n é 1\r \t\rb\n\n".encode(),
        "\ufeff é 1\r\nb".encode("utf-16-le"),
        "\ufeff é 1\nb\n".encode("utf-16-be"),
        "\ufeff é 1\nb\n".encode("utf-32-le"),
    ],
)
def test_a_file_of_prompts_is_read_however_it_was_saved(serve, saved):
    assert serve("--tokens", 0, prompts=saved).stdout == " é 1\nb\n"


@pytest.mark.skipif("POCL_DEVICES" not in os.environ, reason="needs PoCL")
def test_the_server_does_not_load_the_drivers_of_devices_that_lost(llama):
    done = llama("--random-weights", device=None, OARLOCK_DEVICES="cpu,opencl", LD_DEBUG="files")
    server = re.match(r"\s*(\d+):", done.stderr)[1]
    loaders = set(re.findall(r"(\d+):\s+file=\S*libpocl", done.stderr))
    assert " on cpu:0 " in done.stderr
    assert loaders and server not in loaders


def test_the_default_device_is_the_first_selected_and_a_bad_selection_is_refused(llama):
    done = llama("--random-weights", device=None, OARLOCK_DEVICES="sim:1,cpu")
    assert " on sim:1 " in done.stderr
    done = llama("--random-weights", device=None, status=2, OARLOCK_DEVICES="abacus")
    assert done.stderr.count("names no backend") == 1
