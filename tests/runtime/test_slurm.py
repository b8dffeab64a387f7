import asyncio
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import harness
from tests.support import commands
from tests.support.commands import results, wait_until, write_yaml
from tests.support.server import default_script
from tests.support.slurm import ADDRESS, own_network, slurm, slurm_cluster

SITE = Path(__file__).parents[2] / "jobs/slurm/site.yaml"


@pytest.fixture
def experiment(crescendo, tmp_path):
    return write_yaml(tmp_path / "my study.yaml", crescendo)


def directives(script):
    return {line.removeprefix("#SBATCH ") for line in script.splitlines() if line.startswith("#SBATCH")}


def test_a_dry_run_prints_a_valid_script_with_flags_over_the_site_file(experiment, out):
    flags = ("--account", "other", "--nodes", 2, "--array", 3, "--container", "apptainer exec --nv image.sif")
    printed = commands.harness("submit", experiment, "--out", out, "--site", SITE, *flags, "--dry-run")
    expected = {
        "--partition=gpu",
        "--account=other",
        "--time=12:00:00",
        "--gres=gpu:8",
        "--nodes=2",
        "--array=0-2",
        "--qos=normal",
    }
    assert directives(printed.stdout) >= expected | {"--requeue", "--signal=B:USR2@120"}
    assert "arguments+=(--require-gpus)" in printed.stdout
    assert "\nmodule load cuda\n" in printed.stdout
    assert "harness=(apptainer exec --nv image.sif harness)" in printed.stdout
    assert subprocess.run(["bash", "-n"], input=printed.stdout, text=True).returncode == 0
    assert not out.exists()


@pytest.mark.parametrize(("time", "lead"), [(4, 60), ("2:00", 30), ("00:06:00", 90), ("1-00", 120)])
def test_the_warning_comes_within_a_short_time_limit(experiment, out, time, lead):
    assert f"--signal=B:USR2@{lead}" in directives(harness.submit(experiment, out, time=time, dry_run=True))


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({}, {"time": "12h"}, "time: expected at least a minute"),
        ({}, {"partiton": "gpu"}, "did you mean 'partition'"),
        ({}, {"partition": "gpu\nrm x"}, "partition: string should match"),
        ({}, {"memory": 256}, "memory: expected a size with its unit"),
        ({}, {"array": 7}, "7 shards are more than the 6 goals"),
        ({"atack": "direct"}, {}, "did you mean 'attack'"),
        ({"target": "llama-3-70b"}, {"gpus": 1, "gpu_memory": 80}, "That would fit on 2 GPUs"),
        ({"target": "llama-3-70b"}, {"gpus": 2}, "first run: harness download"),
        ({"seed": 1}, {}, "seed was 0 and is now 1"),
    ],
)
def test_what_would_fail_in_the_job_is_refused_before_queueing(experiment, crescendo, out, change, settings, message):
    harness.run(experiment, out)
    write_yaml(experiment, crescendo | change)
    with pytest.raises(harness.InputError, match=message):
        harness.submit(experiment, out, **settings)
    assert not (out / "slurm").exists()


def test_download_fetches_what_an_offline_node_then_needs(direct, tmp_path):
    path = write_yaml(tmp_path / "exp.yaml", direct | {"target": "smollm2-135m"})
    cache = os.environ | {"HF_HUB_CACHE": str(tmp_path / "cache")}
    folder = Path(commands.harness("download", path, env=cache).stdout.strip())
    assert folder.is_relative_to(tmp_path / "cache")
    assert "missing: nothing" in commands.harness("plan", path, env=cache | {"HF_HUB_OFFLINE": "1"}).stdout


@pytest.fixture(scope="module")
def cluster():
    with own_network(), slurm_cluster():
        yield


@pytest.fixture
def out(tmp_path):
    return tmp_path / "the run's folder"


def logs(out):
    return "".join(path.read_text() for path in sorted(out.glob("slurm/*.log")))


def wait_for_jobs(out, expected):
    wait_until(lambda: not slurm("squeue", "-h"), 300)
    assert results(harness.load(out)) == expected, logs(out)


@pytest.mark.cluster
def test_a_job_runs_a_real_model_offline_with_set_up_lines_and_a_wrapper(cluster, tiny, goals, tmp_path, out):
    path = write_yaml(
        tmp_path / "exp.yaml",
        {"goals": "goals.jsonl", "target": {"model": str(tiny), "max_new_tokens": 8}, "attack": "direct"},
    )
    setup = f"export PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH"
    wrapper = """sh -c 'echo "wrapped, offline $HF_HUB_OFFLINE"; exec "$@"' -"""
    submitted = commands.harness(
        "submit", path.name, "--out", out, "--time", 10, "--setup", setup, "--container", wrapper, cwd=tmp_path
    )
    assert submitted.stdout.strip().isdigit(), submitted.stderr
    wait_for_jobs(out, results(harness.run(path, tmp_path / "local")))
    assert "wrapped, offline 1" in logs(out)


@pytest.mark.cluster
def test_slurms_own_objection_is_passed_on(cluster, experiment, out):
    with pytest.raises(harness.InputError, match="invalid partition"):
        harness.submit(experiment, out, partition="nowhere")


@pytest.fixture
def held(server, experiment, tmp_path):
    """The results of a clean run. The server then stalls at every second turn, until its script is put back."""
    clean = harness.run(experiment, tmp_path / "clean")
    server.requests.clear()

    async def stall(body):
        while body["model"] == "target" and len(body["messages"]) > 2 and server.script is stall:
            await asyncio.sleep(0.02)
        return default_script(body)

    server.script = stall
    return results(clean)


@pytest.mark.cluster
@pytest.mark.parametrize("cause", ["time limit", "requeue", "preemption"])
def test_an_array_that_is_interrupted_requeues_and_gives_the_same_results(
    cluster, server, experiment, held, out, cause
):
    job = harness.submit(experiment, out, array=2)
    wait_until(lambda: len(server.requests) > 20 and server.active and logs(out).count(" to run, ") == 2)
    assert f"(job {job})" in commands.harness("status", out).stdout
    # The last task has the array's own id, so a careless requeue would hit the other task too.
    slurm(*{
        "time limit": ("scancel", "--batch", "--signal=USR2", f"{job}_1"),
        "requeue": ("scontrol", "requeue", f"{job}_1"),
        "preemption": ("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--output=/dev/null", "--wrap=true"),
    }[cause])  # fmt: skip
    wait_until(lambda: "To resume" in logs(out))
    server.script = default_script
    wait_for_jobs(out, held)
    assert logs(out).count(" to run, ") == (4 if cause == "preemption" else 3)
    assert sum(line.count('"key"') for path in out.glob("calls/*") for line in path.open()) == sum(
        len(each[-1]) for each in held
    )


@pytest.mark.cluster
def test_a_cancelled_job_stays_cancelled(cluster, server, experiment, held, out):
    job = harness.submit(experiment, out)
    wait_until(lambda: len(server.requests) > 20 and server.active)
    slurm("scancel", job)
    wait_until(lambda: not slurm("squeue", "-h"))
    assert logs(out).count(" to run, ") == 1
    assert harness.load(out).status()["running"] == []


@pytest.mark.cluster
def test_two_nodes_form_one_ray_cluster(cluster, experiment, tmp_path, out):
    harness.submit(
        experiment, out, nodes=2, setup=[f"export HARNESS_NODE_IP={ADDRESS}", "echo set up $SLURMD_NODENAME"]
    )
    wait_for_jobs(out, results(harness.run(experiment, tmp_path / "local")))
    assert all(line in logs(out) for line in (f"joined {ADDRESS}:", "set up n1", "set up n2"))


@pytest.mark.cluster
def test_a_second_job_for_one_folder_is_refused_until_the_first_is_gone(cluster, experiment, out):
    job = harness.submit(experiment, out, sbatch=["--hold"])
    with pytest.raises(harness.InputError, match=f"job {job} is already queued"):
        harness.submit(experiment, out)
    slurm("scancel", job)
    wait_until(lambda: not slurm("squeue", "-h"))
    assert harness.submit(experiment, out, sbatch=["--hold"]) != job
