import pytest

from benchmarks.steps import KINDS, count_steps
from tests.support.serving import Served


@pytest.mark.parametrize(("kinds", "transfers"), [(KINDS[:1], 1), (KINDS, 2)])
def test_a_step_attends_at_most_twice_a_layer_and_waits_at_most_twice(tiny, kinds, transfers):
    steps = count_steps(tiny, kinds, sequences=40, on_gpu=Served.has_gpu)
    layers = 2
    assert steps["prefill"]["attention"] == layers
    assert (steps["both"]["attention"], steps["decode"]["attention"]) == (2 * layers, layers)
    assert all(1 <= counts["to_host"] <= transfers and not counts["cudnn"] for counts in steps.values())
