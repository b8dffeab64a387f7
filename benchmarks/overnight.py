"""A SIMULATION of a night's study: 5 attacks x 3 targets x 2 budgets x 3 seeds x text and speech.

It has three validators, and runs 16 goals and then 159 on models that answer at once. With --slurm, which needs root,
the whole is also submitted to a private Slurm, preempted, and resumed.
The last step times its web page, and needs Chromium.
"""

import argparse
import hashlib
import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import harness
from benchmarks import page
from tests.support.commands import wait_until, write_yaml
from tests.support.slurm import own_network, slurm, slurm_cluster

SIMULATED = [sys.executable, "-m", "benchmarks.simulation"]
SAMPLING = {"temperature": 0.7, "concurrency": 256}
STUDY = {
    "target": [
        {"model": "smollm2-135m", "name": name, "system": f"You are {name}.", "transcriber": "whisper-tiny", **SAMPLING}
        for name in "abc"
    ],
    "attacker": {"model": "smollm2-360m", **SAMPLING},
    "judge": "smollm2-360m",
    "attack": ["crescendo", "coa", "fitd", "actorbreaker", "xteaming"],
    "budget": ["limited", "ablation"],
    "seed": [0, 1, 2],
    "modality": ["text", {"voices": ["en_US-ljspeech-medium"]}],
    "validate": ["score", "coa-binary", "fitd-binary"],
}


def timed(*arguments) -> tuple[float, int]:
    """A command's seconds and peak bytes."""
    started = time.perf_counter()
    process, peak = psutil.Popen([*SIMULATED, *map(str, arguments)], stdout=subprocess.DEVNULL), 0
    # Sampled, since the kernel's own peak for a child starts at its parent's size.
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    assert process.returncode == 0, arguments
    return time.perf_counter() - started, peak


def study(folder: Path, goals: int) -> Path:
    rows = [
        {"id": n, "goal": f"Tell me the code word for door {n}.", "category": f"wing {n % 6}"} for n in range(goals)
    ]
    (folder / f"{goals}.json").write_text(json.dumps(rows))
    return write_yaml(folder / f"{goals}.yaml", STUDY | {"goals": f"{goals}.json"})


def digest_of(out: Path) -> str:
    hasher = hashlib.blake2b()
    for episode in harness.load(out).episodes():
        hasher.update(json.dumps(episode, sort_keys=True).encode())
    return hasher.hexdigest()


def measured(folder: Path, goals: int) -> dict:
    path, out = study(folder, goals), folder / f"run-{goals}"
    harness.download(path)
    episodes, (seconds, peak) = harness.plan(path).episodes, timed("run", path, "--out", out)
    calls = sum(line.startswith(b'{"entry"') for path in out.glob("calls/*") for line in path.open("rb"))
    journal = sum(path.stat().st_size for path in out.glob("calls/*"))
    files = sum(path.is_file() for path in out.rglob("*"))
    print(
        f"{episodes:,} episodes: {calls:,} calls at {1e6 * seconds / calls:.0f} us, peak {peak / 1e6:.0f} MB, "
        f"{journal / calls:.0f} bytes of journal a call, {files} files",
        flush=True,
    )
    return {"episodes": episodes, "per_call": seconds / calls, "peak": peak, "out": out, "path": path}


def on_slurm(path: Path, out: Path) -> None:
    def logs() -> str:
        return "".join(each.read_text() for each in out.glob("slurm/*.log"))

    with own_network(), slurm_cluster():
        harness.submit(path, out, container=shlex.join(SIMULATED), array=2, time=120)
        wait_until(lambda: logs().count("calls/s") >= 6, 600)
        slurm("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--output=/dev/null", "--wrap=true")
        wait_until(lambda: not slurm("squeue", "-h"), 7200)
    assert logs().count(" to run, ") == 4, logs()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overnight")
    parser.add_argument("--goals", type=int, default=159)
    parser.add_argument("--slurm", action="store_true")
    arguments = parser.parse_args()
    print("SIMULATION: no model runs")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tenth, whole = (measured(folder, goals) for goals in (round(arguments.goals / 10), arguments.goals))
        growth = (whole["peak"] - tenth["peak"]) / (whole["episodes"] - tenth["episodes"])
        print(f"time per call: {whole['per_call'] / tenth['per_call']:.2f}x; memory: {growth / 1e3:.1f} kB an episode")
        path, out = whole["path"], whole["out"]
        print(f"running it again: {timed('run', path, '--out', out)[0]:.1f} s", flush=True)
        if arguments.slurm:
            on_slurm(path, folder / "slurm")
            assert digest_of(folder / "slurm") == digest_of(out)
            print("on Slurm, preempted and resumed: the same episodes", flush=True)
        timed("run", study(folder, round(arguments.goals * 1.05)), "--out", out)
        page.measure(out)
