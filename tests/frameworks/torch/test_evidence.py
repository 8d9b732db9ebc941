"""Real workloads: operators, training, FSDP2 and several ranks."""

import json
import os
import re

import pytest
from conftest import SCRIPTS, expect_clean

SPARSE = {"sparse.mm.reduce", "sparse.sampled_addmm", "to_sparse"}
# Another wait implies each of these. The all-gather stream follows its copy-in stream before each
# use, and the current stream has already waited for what comes after the last reduce-scatter.
IMPLIED = (
    r"all_gather_stream.wait_(stream.current|event)|_fsdp_state.*(rs|reduce_scatter)_state.event"
)


def test_operators_match_the_cpu(python, request):
    step = 5 if request.config.getoption("quick") else 1
    expect_clean(ended := python(SCRIPTS / "operators.py", step))
    outcomes = json.loads(ended.stdout)
    assert len(outcomes) > 600 / step
    for name, failure in outcomes.items():
        assert "only dense tensors" in failure if name in SPARSE else failure is None, name


@pytest.mark.parametrize("model", ["convolutions", "recurrent LSTM", "recurrent GRU", "gpt2"])
def test_training_gives_the_cpus_losses(races, model):
    expect_clean(races("training.py", *model.split()))


def test_distilgpt2_trains_with_the_cpus_losses(races):
    expect_clean(races("training.py", "gpt2", os.environ["DISTILGPT2"]))


def test_fsdp_needs_each_wait_that_no_other_implies(races):
    expect_clean(ended := races("fsdp.py"))
    waits = json.loads(ended.stdout)
    needed = [site for site, code in waits.items() if not re.search(IMPLIED, site + code)]
    assert len(needed) >= 6
    for site in waits:
        ended = races("fsdp.py", site)
        assert "Traceback" not in ended.stderr
        assert ("oarlock: race" in ended.stderr) == (site in needed), waits[site]


def test_two_ranks_train_as_one_process_does(python, tmp_path):
    expect_clean(ended := python("-m", "oarlock", "races", SCRIPTS / "ranks.py", tmp_path / "meet"))
    assert ended.stdout.endswith("0 0\n"), ended.stderr


def test_a_race_in_a_child_fails_the_command(python, tmp_path):
    ended = python("-m", "oarlock", "races", SCRIPTS / "ranks.py", tmp_path / "meet", "racy")
    assert ended.returncode == 1 and ended.stdout.endswith("0 1\n")
    assert ended.stderr.endswith("oarlock: found 1 race\n")
