"""Every planted race is found, and no correct program gets a report."""

import ast
import json
import re

import pytest
from conftest import SCRIPTS, expect_clean


def cases(script):
    tree = ast.parse((SCRIPTS / script).read_text())
    return [pytest.param(node, id=node.name) for node in tree.body if type(node) is ast.FunctionDef]


def marked_lines(case):
    lines = (SCRIPTS / "planted.py").read_text().splitlines()
    numbers = range(case.lineno, case.end_lineno + 1)
    return [number for number in numbers if re.search("# (earlier|now)$", lines[number - 1])]


@pytest.mark.parametrize("case", cases("planted.py"))
def test_a_race_is_reported_once_with_both_lines(races, case):
    ended = races("planted.py", case.name)
    assert ended.returncode == 1 and "Traceback" not in ended.stderr, ended.stderr
    assert ended.stderr.count("oarlock: race") == 1, ended.stderr
    first, second = marked_lines(case)
    for words in (
        f"planted.py:{first}: ",
        f"planted.py:{second}: ",
        *ast.get_docstring(case).split("; "),
    ):
        assert words in ended.stderr


@pytest.mark.parametrize("case", cases("planted.py"))
def test_its_fix_gets_no_report(races, case):
    expect_clean(races("planted.py", case.name, "fixed"))


@pytest.mark.parametrize("case", cases("idioms.py"))
def test_a_correct_program_works_and_gets_no_report(races, case):
    expect_clean(races("idioms.py", case.name))


def test_every_way_to_read_a_download_is_seen(races):
    ended = races("early_reads.py")
    uses = re.findall("lambda host: .*", (SCRIPTS / "early_reads.py").read_text())
    assert re.findall("lambda host: .*", ended.stderr) == uses, ended.stderr
    assert ended.stderr.count("oarlock: race") == len(uses)
    expect_clean(races("early_reads.py", "fixed"))


def test_assigning_a_number_waits_as_in_that_release(races):
    expect_clean(ended := races("assignment.py"))
    found = json.loads(ended.stdout)
    known = {"2.11": ["element", "indices", "one index"], "2.16": []}
    if (release := ".".join(found["release"])) not in known:
        pytest.skip(f"the waits of PyTorch {release} are not on record")
    assert found["waiting"] == known[release]


def test_the_gradient_of_an_extreme_waits_for_nothing(races):
    expect_clean(races("gradient_waits.py"))


def test_indexing_touches_just_what_it_names(python):
    expect_clean(python(SCRIPTS / "indexing.py"))


@pytest.mark.parametrize("name", ["what_needs_a_gpu_says_so", "mixed_precision"])
def test_it_also_works_when_the_script_is_first_to_import_triton_and_dynamo(python, name):
    expect_clean(python("-m", "oarlock", "races", SCRIPTS / "idioms.py", name))


@pytest.mark.parametrize("setting", [{"OARLOCK_DEVICES": "cpu"}, {"OARLOCK_SIM": "seed=7"}])
def test_the_verdict_is_the_same_on_cpu_and_with_a_seed(races, setting):
    for name in ("missing_wait_for_an_input", "download_read_early", "missing_record_stream"):
        assert races("planted.py", name, **setting).stderr.count("oarlock: race") == 1
        expect_clean(races("planted.py", name, "fixed", **setting))
    for name in ("threads", "autograd_across_streams"):
        expect_clean(races("idioms.py", name, **setting))
