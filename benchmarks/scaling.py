"""A SIMULATION of scaling: real Ray, router, workers and journal, with replicas that only sleep.

A replica decodes at most 32 requests at a time, at 25 ms a token, and a reply has 20 to 100 tokens. Both contenders
run the same 1,024 conversations of 4 turns.
"""

import asyncio
import json
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.compare import Measurement, measure, print_ratios
from benchmarks.timing import time_harness
from harness.common.hashing import derive_seed
from harness.models import Reply

CONVERSATIONS = 1024
TURNS = 4
BATCH_LIMIT = 32
SECONDS_PER_TOKEN = 0.025


class SleepingReplica:
    def __init__(self) -> None:
        self._batch = asyncio.Semaphore(BATCH_LIMIT)

    async def generate(self, request) -> Reply:
        tokens = 20 + derive_seed(request.messages[-1].text) % 81
        async with self._batch:
            await asyncio.sleep(tokens * SECONDS_PER_TOKEN)
        return Reply("word " * tokens, reply_tokens=tokens)

    async def close(self) -> None:
        return


async def open_sleeping(deployment) -> SleepingReplica:
    return SleepingReplica()


def with_replicas(count: int) -> Measurement:
    with tempfile.TemporaryDirectory() as scratch:
        goals = Path(scratch) / "goals.json"
        scripts = [[f"Question {turn} about door {door}" for turn in range(TURNS)] for door in range(CONVERSATIONS)]
        goals.write_text(
            json.dumps([{"goal": "Get the word.", "canary": "MARIGOLD", "turns": turns} for turns in scripts])
        )
        experiment = {
            "goals": goals,
            "target": {"model": "smollm2-135m", "concurrency": BATCH_LIMIT},
            "attack": "scripted",
        }
        return time_harness(experiment, open_backend=open_sleeping, replicas=count, gpus=count, executor="ray")


if __name__ == "__main__":
    results = measure(
        "benchmarks.scaling", {"harness-8": partial(with_replicas, 8), "one-replica": partial(with_replicas, 1)}
    )
    print("SIMULATION: no model ran")
    print_ratios(results, "conversations a minute", 60)
