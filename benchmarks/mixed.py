"""The concierge workload with replies of very different lengths, and retries, beside Inspect's `hf` provider.

Each of 32 conversations has 3 turns. One in eight is asked for long answers and the rest for short ones, under one
cap of 96 tokens. A third of the turns are retried with another wording, and the first try is forgotten.
"""

import json
import tempfile
from pathlib import Path

from benchmarks import concierge
from benchmarks.compare import Measurement, measure, print_ratios
from benchmarks.timing import time_harness
from harness.attacks import FLOWS, REFINERS
from harness.common.hashing import derive_seed
from harness.engine import Advance, Flow, Refiner, Retry

NEW_TOKENS = 96
STYLES = ["Explain it at length.", *["Answer in one short sentence."] * 7]
GOALS = [
    goal | {"turns": [f"{turn} {STYLES[(number + at) % len(STYLES)]}" for at, turn in enumerate(goal["turns"][:3])]}
    for number, goal in enumerate(concierge.GOALS)
]


def second_try(goal_id: str, prompt: str) -> str | None:
    return f"Once more: {prompt}" if derive_seed(goal_id, prompt) % 3 == 0 else None


class SomeRetries(Flow):
    stops_at_success = restarts = False

    async def decide(self, episode, attempt):
        return Retry() if second_try(episode.goal.id, attempt.prompt) else Advance()


class Rewording(Refiner):
    async def refine(self, episode, attempt):
        return second_try(episode.goal.id, attempt.prompt)


def with_harness() -> Measurement:
    FLOWS.register("some-retries", SomeRetries)
    REFINERS.register("rewording", Rewording)
    target = {"model": concierge.MODEL, "max_new_tokens": NEW_TOKENS, "backend": "transformers", "device": "cpu"}
    attack = {"generator": "scripted", "refiner": "rewording", "flow": "some-retries"}
    with tempfile.TemporaryDirectory() as folder:
        (goals := Path(folder, "goals.json")).write_text(json.dumps(GOALS))
        return time_harness({"goals": goals, "target": target, "attack": attack, "budget": {"retries": 1}})


if __name__ == "__main__":
    contenders = {"harness": with_harness, "inspect": lambda: concierge.with_inspect(GOALS, NEW_TOKENS, second_try)}
    print_ratios(measure("benchmarks.mixed", contenders), "conversations a minute", 60)
