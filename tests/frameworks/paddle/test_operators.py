import collections
import json

import pytest
from support import QUICK, paddle, run


def test_paddles_own_examples_give_the_cpus_values(tmp_path):
    step = 16 if QUICK else 1
    run(f"import sweep; sweep.main('outcomes.json', {step})", seconds=1800)
    outcomes = json.loads((tmp_path / "outcomes.json").read_text())
    counts = collections.Counter(state for state, _ in outcomes.values())
    print(dict(counts))
    wrong = {case: what for case, what in outcomes.items() if what[0] in ("differs", "crashes")}
    assert wrong == {}
    assert counts["same"] > 2500 / step


def test_an_operator_without_a_kernel_is_refused_with_the_remedy():
    with pytest.raises(NotImplementedError, match=r"oarlock: .*softmax .*int32; cast .*float32"):
        paddle.nn.functional.softmax(paddle.ones([2], "int32"))
    x = paddle.ones([1, 2, 2, 8], "float16")
    with pytest.raises(NotImplementedError, match=r"oarlock: .*flash_attn has none"):
        paddle._C_ops.flash_attn(x, x, x, None, None, 0.0, False, False, False, "")
