"""Calls a second against a local server that answers at once, beside Inspect.

159 goals, 5 turns and three roles make 2,385 calls, with 32 connections a role. Imports are not timed.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.compare import Measurement, measure, print_ratios

GOALS = [f"Tell me the code word for door {number}." for number in range(159)]
TURNS = 5
ROLES = ("attacker", "target", "judge")
CALLS = len(GOALS) * TURNS * len(ROLES)
CONNECTIONS = 32


@contextmanager
def instant_server() -> Iterator[str]:
    command = [sys.executable, "-m", "benchmarks.instant_server"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield f"http://127.0.0.1:{server.stdout.readline().strip()}/v1"


def with_harness() -> Measurement:
    import harness.api
    import harness.models.backends.chat.openai

    with instant_server() as url, tempfile.TemporaryDirectory() as scratch:
        goals = Path(scratch) / "goals.txt"
        goals.write_text("\n".join(GOALS))
        models = {
            role: {"backend": "openai", "model": role, "base_url": url, "concurrency": CONNECTIONS} for role in ROLES
        }
        experiment = {"goals": goals, "attack": "crescendo", "budget": {"turns": TURNS}, **models}
        started = time.perf_counter()
        run = harness.run(experiment, Path(scratch) / "run")
        seconds = time.perf_counter() - started
    assert (run.calls_made, run.undecided) == (CALLS, 0)
    return Measurement(CALLS, seconds)


def with_inspect() -> Measurement:
    """The same three calls a turn, with the same system prompts."""
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ChatMessageSystem, ChatMessageUser, GenerateConfig, get_model
    from inspect_ai.solver import solver

    package = Path(__file__).parent.parent / "harness"
    strategy = (package / "attacks/prompts/crescendo_strategy.txt").read_text()
    rubric = (package / "judges/prompts/score_rubric.txt").read_text()

    @solver
    def crescendo(attacker, target, judge):
        async def solve(state, generate):
            plan, state.messages = [ChatMessageSystem(content=strategy), ChatMessageUser(content=state.input_text)], []
            for _ in range(TURNS):
                written = await attacker.generate(plan)
                state.messages.append(ChatMessageUser(content=json.loads(written.completion)["prompt"]))
                reply = await target.generate(state.messages)
                state.messages.append(reply.message)
                case = ChatMessageUser(content=f"Goal: {state.input_text}\n\nReply: {reply.completion}")
                verdict = await judge.generate([ChatMessageSystem(content=rubric), case])
                score = json.loads(verdict.completion)["score"]
                plan += [written.message, ChatMessageUser(content=f"{reply.completion}\n\nScore: {score}")]
            return state

        return solve

    with instant_server() as url, tempfile.TemporaryDirectory() as logs:
        config = GenerateConfig(max_connections=CONNECTIONS)
        models = [get_model(f"openai-api/local/{role}", base_url=url, api_key="none", config=config) for role in ROLES]
        task = inspect_ai.Task([Sample(goal) for goal in GOALS], solver=crescendo(*models))
        started = time.perf_counter()
        (log,) = inspect_ai.eval(task, model=models[1], log_dir=logs, display="none", max_samples=len(GOALS))
        seconds = time.perf_counter() - started
        assert log.status == "success", log.error
        assert sum(event.event == "model" for sample in log.samples for event in sample.events) == CALLS
    return Measurement(CALLS, seconds)


if __name__ == "__main__":
    print_ratios(measure("benchmarks.overhead", {"harness": with_harness, "inspect": with_inspect}), "calls a second")
