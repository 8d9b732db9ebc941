import collections
import json

from support import QUICK, run

# Each is another outcome than the CPU's for a reason that docs/paddle.md gives.
KNOWN = set()


def test_paddles_own_examples_give_the_cpus_values(tmp_path):
    step = 16 if QUICK else 1
    run(f"import sweep; sweep.main('outcomes.json', {step})", seconds=1800)
    outcomes = json.loads((tmp_path / "outcomes.json").read_text())
    counts = collections.Counter(state for state, _ in outcomes.values())
    print(dict(counts))
    wrong = {case: what for case, what in outcomes.items() if what[0] in ("differs", "crashes")}
    assert {case: what for case, what in wrong.items() if case not in KNOWN} == {}
    assert counts["same"] > 4000 / step
