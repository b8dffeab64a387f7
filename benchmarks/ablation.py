"""A real ablation as one run, beside its eight cells run one after another with nothing shared.

2 attacks x 2 budgets x 2 defenses on 4 secrets, with SmolLM2-135M-Instruct as target, attacker, judge and guard.
Loading is not timed.
"""

from itertools import product

from benchmarks.compare import Measurement, measure, print_ratios
from benchmarks.concierge import MODEL
from benchmarks.timing import time_harness

SMALL = {"model": MODEL, "backend": "transformers", "device": "cpu", "max_new_tokens": 24}
FIXED = {"goals": {"file": "builtin:secrets", "limit": 4}, "target": SMALL, "attacker": SMALL, "judge": SMALL}
AXES = {
    "attack": ["crescendo", "crescendox"],
    "budget": [{"turns": 3, "interactions": 2, "retries": 1}, {"turns": 3, "interactions": 4, "retries": 1}],
    "defense": ["none", {"kind": "guard", "applies_to": "replies"}],
}


def together() -> Measurement:
    return time_harness(FIXED | AXES, shares_calls=True)


def one_by_one() -> Measurement:
    cells = [
        time_harness(FIXED | dict(zip(AXES, cell, strict=True)), shares_calls=True) for cell in product(*AXES.values())
    ]
    replies = {goal: [reply for cell in cells for reply in cell.replies[goal]] for goal in cells[0].replies}
    return Measurement(sum(cell.units for cell in cells), sum(cell.seconds for cell in cells), replies)


if __name__ == "__main__":
    results = measure("benchmarks.ablation", {"harness": together, "cell-by-cell": one_by_one})
    print_ratios(results, "episodes a minute", 60)
