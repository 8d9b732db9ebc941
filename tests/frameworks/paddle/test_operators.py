import collections
import json

from support import QUICK, run


def test_paddles_own_examples_give_the_cpus_values(tmp_path):
    step = 16 if QUICK else 1
    run(f"import sweep; sweep.main('outcomes.json', {step})", seconds=1800)
    outcomes = json.loads((tmp_path / "outcomes.json").read_text())
    counts = collections.Counter(state for state, _ in outcomes.values())
    print(dict(counts))
    wrong = {case: what for case, what in outcomes.items() if what[0] in ("differs", "crashes")}
    assert wrong == {}
    assert counts["same"] > 2500 / step
