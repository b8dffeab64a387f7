"""A sweep of three LoRAs on one loaded base, beside a separate `harness run` for each.

The first conversations of the concierge workload; SmolLM2-135M-Instruct, float32, greedy, 32 new tokens. Each
command is timed from its start to its exit, so loading is included.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import harness
from benchmarks.concierge import MODEL, NEW_TOKENS, WORKLOAD

STEPS = (100, 200, 300)
_USUAL_LORA = {"r": 16, "lora_alpha": 32, "target_modules": "all-linear"}


def save_adapters(folder: Path, settings: Sequence[dict] = (_USUAL_LORA,) * len(STEPS)) -> list[Path]:
    """Random LoRAs, large enough to change the replies and small enough to leave them English."""
    import peft
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32"),
        AutoTokenizer.from_pretrained(MODEL),
    )
    folders = [folder / f"checkpoint-{step}" for step in STEPS]
    for step, checkpoint, lora in zip(STEPS, folders, settings, strict=True):
        torch.manual_seed(step)
        adapted = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", **lora))
        for name, parameter in adapted.named_parameters():
            if "lora_B" in name:
                torch.nn.init.normal_(parameter, std=0.03)
        adapted.save_pretrained(checkpoint)
        tokenizer.save_pretrained(checkpoint)  # as the Trainer does
        model = adapted.unload()
    return folders


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_gb: float
    replies: dict[tuple[str, str], list[str]]


def run_command(adapters: Sequence[Path], goals: int) -> Cost:
    common = {"model": MODEL, "backend": "transformers", "device": "cpu", "max_new_tokens": NEW_TOKENS}
    targets = [common | {"adapter": str(adapter), "name": adapter.name} for adapter in adapters]
    with tempfile.TemporaryDirectory() as scratch:
        file, out = Path(scratch, "experiment.yaml"), Path(scratch, "run")
        goal_file = {"file": str(WORKLOAD), "limit": goals}
        file.write_text(json.dumps({"goals": goal_file, "attack": "scripted", "target": targets}))
        started = time.perf_counter()
        with subprocess.Popen([sys.executable, "-m", "harness", "run", file, "--out", out], stdout=sys.stderr) as child:
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        assert status == 0, "the run failed"
        replies = {
            (episode["axes"]["target"], episode["goal_id"]): [attempt["response"] for attempt in episode["attempts"]]
            for episode in harness.load(out).episodes()
        }
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9, replies)


def run_separately(adapters: Sequence[Path], goals: int) -> Cost:
    costs = [run_command([adapter], goals) for adapter in adapters]
    return Cost(
        sum(cost.seconds for cost in costs),
        sum(cost.cpu_seconds for cost in costs),
        max(cost.peak_gb for cost in costs),
        {key: replies for cost in costs for key, replies in cost.replies.items()},
    )


def compare(adapters: Sequence[Path], goals: int, rounds: int) -> None:
    measured = [(run_command(adapters, goals), run_separately(adapters, goals)) for _ in range(rounds)]
    by_time = (sorted(costs, key=lambda cost: cost.seconds) for costs in zip(*measured, strict=True))
    sweep, separate = (costs[(rounds - 1) // 2] for costs in by_time)
    print(f"goals for each adapter: {goals}")
    for name, cost in (("one sweep", sweep), ("three runs", separate)):
        print(f"  {name:<11}{cost.seconds:6.1f} s {cost.cpu_seconds:6.1f} s of CPU, peak {cost.peak_gb:.2f} GB")
    same = sum(sweep.replies[key] == replies for key, replies in separate.replies.items())
    distinct = len({tuple(replies) for replies in sweep.replies.values()})
    speed, by_cpu = separate.seconds / sweep.seconds, separate.cpu_seconds / sweep.cpu_seconds
    memory = sweep.peak_gb / separate.peak_gb
    print(f"  {speed:.2f}x the speed ({by_cpu:.2f}x by CPU time), in {memory:.2f}x the memory")
    print(
        f"  {same} of {len(separate.replies)} conversations have the same replies; {distinct} are distinct", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.adapter_sweep")
    parser.add_argument("--goals", type=int, nargs="+", default=[2, 4, 32], help="conversations for each adapter")
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    print(f"{platform.machine()}, {os.cpu_count()} cores, median of {arguments.rounds}")
    with tempfile.TemporaryDirectory() as folder:
        # In another process, since a command's peak memory starts from that of the process that starts it.
        with ProcessPoolExecutor(1) as pool:
            adapters = pool.submit(save_adapters, Path(folder)).result()
        for goals in arguments.goals:
            compare(adapters, goals, arguments.rounds)


if __name__ == "__main__":
    main()
