import asyncio
import os
import re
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
OF_AN_ALLOCATION = {
    "SLURM_JOB_ID": "9999",
    "SLURM_MEM_PER_CPU": "100",
    "SLURM_CPUS_PER_TASK": "64",
    "SRUN_CPUS_PER_TASK": "64",
    "SLURM_GPUS_PER_NODE": "8",
    "SLURM_CPU_BIND": "quiet,mask_cpu:0xFF00",
    "SLURM_RESTART_COUNT": "20",
}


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


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"gpus": 2, "gpu_type": "a100"}, ["--gres=gpu:a100:2"]),
        ({"gpus": 2, "gpu_type": "a100", "gpu_option": "gpus-per-node"}, ["--gpus-per-node=a100:2"]),
        ({"gpus": 2, "sbatch": ["--gpus-per-node=2"]}, ["--gpus-per-node=2"]),
        ({"gpus": 2, "sbatch": ["--gres gpu:v100:2"]}, ["--gres gpu:v100:2"]),
        ({"gpus": 2, "sbatch": ["-G2"]}, ["-G2"]),
        ({"sbatch": ["--gpus-per-node=2"]}, ["--gpus-per-node=2"]),
        ({"gpus": 2, "sbatch": ["--gres=lscratch:100"]}, ["--gres=gpu:2,lscratch:100"]),
        ({"gpus": 2, "sbatch": ["--gres=gpumem:20g"]}, ["--gres=gpu:2,gpumem:20g"]),
        ({"gpus": 1, "memory": "8G", "sbatch": ["--mem-per-gpu=4G"]}, ["--gres=gpu:1", "--mem-per-gpu=4G"]),
        ({"gpus": 1, "cpus": 8, "sbatch": ["--cpus-per-gpu=4"]}, ["--cpus-per-gpu=4", "--gres=gpu:1"]),
    ],
)
def test_each_resource_is_asked_for_once(experiment, out, settings, expected):
    script = harness.submit(experiment, out, dry_run=True, **settings)
    assert sorted(each for each in directives(script) if re.match("--(gres|gpus|mem|cpus)|-G", each)) == expected
    assert "--require-gpus" in script


def test_an_option_that_takes_the_place_of_a_key_is_pointed_out(experiment, out, caplog):
    harness.submit(experiment, out, gpus=8, memory="8G", sbatch=["--gpus-per-node=4 --mem-per-cpu 1G"], dry_run=True)
    assert "asks for 4 on each node" in caplog.text
    assert "memory: --mem-per-cpu under sbatch overrides this setting" in caplog.text


@pytest.mark.parametrize(
    ("settings", "option", "warning"),
    [
        ({"time": "8:00:00"}, "-t 30", "time: --time under sbatch overrides this setting"),
        ({"partition": "gpu"}, "--partition=short", "partition: --partition under sbatch overrides this setting"),
        ({"gpus": 2, "gpu_type": "a100"}, "--gpus-per-node=2", "does not ask for a100"),
        ({"gpus": 2}, "--gres=gpu:a100", "asks for 1 on each node"),
        ({}, "-N2", "set the key nodes instead"),
        ({}, "--array=0-3", "set the key array instead"),
        ({}, "--ntasks-per-node=8", "one task on each node"),
        ({}, "--signal=USR1@60", "replaces the signal"),
    ],
)
def test_no_option_undoes_the_script_in_silence(experiment, out, caplog, settings, option, warning):
    harness.submit(experiment, out, sbatch=[option], dry_run=True, **settings)
    assert warning in caplog.text


@pytest.mark.parametrize("memory", ["64G", "64g", "64GB"])
def test_memory_may_be_spelt_as_sites_spell_it(experiment, out, memory):
    assert "--mem=64G" in directives(harness.submit(experiment, out, memory=memory, dry_run=True))


def test_a_dry_run_and_a_refusal_name_all_that_is_missing(server, direct, tmp_path, out, caplog):
    keys = [f"KEY_OF_MODEL_{letter}" for letter in "ABCDEFGHIJK"]
    targets = [server.model(key, api_key_env=key) for key in keys]
    path = write_yaml(tmp_path / "exp.yaml", direct | {"target": [*targets, "llama-3-70b", "llama-3-8b"]})
    with pytest.raises(harness.InputError) as refusal:
        harness.submit(path, out)
    texts = [str(refusal.value)]
    for site in ({}, {"setup": ["module load cuda"]}):
        caplog.clear()
        harness.submit(path, out, dry_run=True, **site)
        texts.append(caplog.text)
    for text in texts:
        assert [name for name in (*keys, "Llama-3-70B", "Llama-3-8B") if name not in text] == []


@pytest.mark.parametrize("answer", ["77;west", "Submitted batch job 77 on cluster west"])
def test_a_job_on_another_cluster_is_found_among_a_sites_banners(experiment, out, tmp_path, monkeypatch, answer):
    """The private cluster has no database, which --clusters needs. These print what sbatch.c and squeue.c do."""
    programs = {
        "sbatch": f"echo 'Welcome to 2 clusters'; echo '{answer}'; echo 'You have 120 hours left'",
        "squeue": f"echo 'CLUSTER: west'; [[ $* != *--clusters=west* ]] || cat {tmp_path}/queue",
    }
    for name, text in programs.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert harness.submit(experiment, out) == harness.submit(experiment, out) == "77"
    (tmp_path / "queue").write_text("77 main harness me PD 0:00 1 (Priority)\n")
    with pytest.raises(harness.InputError, match="scancel --clusters=west 77"):
        harness.submit(experiment, out)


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
def test_two_nodes_form_one_ray_cluster_even_if_submitted_from_another_job(
    cluster, experiment, tmp_path, out, monkeypatch
):
    for name, value in OF_AN_ALLOCATION.items():
        monkeypatch.setenv(name, value)
    harness.submit(
        experiment,
        out,
        nodes=2,
        memory="1G",
        cpus=2,
        setup=[f"export HARNESS_NODE_IP={ADDRESS} SLURM_MEM_PER_GPU=100", "echo set up $SLURMD_NODENAME"],
    )
    wait_for_jobs(out, results(harness.run(experiment, tmp_path / "local")))
    assert all(line in logs(out) for line in (f"joined {ADDRESS}:", "set up n1", "set up n2"))


@pytest.mark.cluster
def test_a_second_job_for_one_folder_is_refused_until_the_first_is_gone(cluster, experiment, out, monkeypatch):
    job = harness.submit(experiment, out, sbatch=["--hold"])
    with monkeypatch.context() as patch, pytest.raises(harness.InputError, match=f"job {job} is already queued"):
        patch.setenv("SQUEUE_PARTITION", "urgent")  # which would hide the job
        harness.submit(experiment, out)
    slurm("scancel", job)
    wait_until(lambda: not slurm("squeue", "-h"))
    second = harness.submit(experiment, out, sbatch=["--hold"])
    slurm("scancel", second)
    assert second != job


def queued_as(experiment, out, **settings):
    """What Slurm makes of the job, which is held and then cancelled."""
    job = harness.submit(experiment, out, **settings | {"sbatch": [*settings.get("sbatch", ()), "--hold"]})
    try:
        shown = slurm("scontrol", "show", "job", job)
    finally:
        slurm("scancel", job)
    return dict(re.findall(r"(\S+?)=(\S*)", shown))


@pytest.mark.cluster
def test_our_options_beat_the_environment_and_its_other_options_apply(cluster, experiment, out, monkeypatch):
    rivals = {
        "PARTITION": "urgent",
        "TIMELIMIT": "1",
        "JOB_NAME": "mine",
        "NO_REQUEUE": "1",
        "OUTPUT": "/dev/null",
        "MEM_PER_CPU": "10",
        "GPUS_PER_NODE": "2",
        "GRES": "gpu:2,scratch:3",
        "CPUS_PER_GPU": "1",
        "ARRAY_INX": "0-3",
        "WAIT": "1",
        "ERROR": "/dev/null",
        "ACCOUNT": "lab",
    }
    for name, value in rivals.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    job = queued_as(experiment, out, partition="main", time=10, memory="1G", cpus=2, gpus=1)
    expected = {"Partition": "main", "TimeLimit": "00:10:00", "JobName": "harness-my_study", "Requeue": "1"}
    expected |= {"MinMemoryNode": "1G", "CPUs/Task": "2", "TresPerNode": "gres:gpu:1,gres:scratch:3", "Account": "lab"}
    assert {key: job.get(key) for key in expected} == expected
    assert job["StdErr"] == job["StdOut"] != "/dev/null"
    assert not job.keys() & {"ArrayTaskId", "CpusPerTres"}


@pytest.mark.cluster
@pytest.mark.parametrize("settings", [{}, {"gpu_option": "gpus-per-node"}, {"sbatch": ["--gpus-per-node=1"]}])
def test_slurm_gets_one_request_for_gpus(cluster, experiment, out, monkeypatch, settings):
    monkeypatch.setenv("SBATCH_GRES", "gpu:2")
    monkeypatch.setenv("SBATCH_GPUS", "2")
    job = queued_as(experiment, out, gpus=1, **settings)
    assert {key: value for key, value in job.items() if key.startswith("TresPer")} == {"TresPerNode": "gres:gpu:1"}


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("line", "fault"), [("export SLURM_GRES=gpu:99", "srun ended"), ('[ "$SLURMD_NODENAME" = n1 ]', "node n2 ended")]
)
def test_the_run_does_not_wait_for_a_node_that_failed_to_start(cluster, experiment, out, line, fault):
    harness.submit(experiment, out, nodes=2, setup=[f"export HARNESS_NODE_IP={ADDRESS}", line])
    wait_until(lambda: not slurm("squeue", "-h"), 400)
    assert f"a node will not join: {fault}" in logs(out)


@pytest.mark.cluster
def test_a_job_that_inherits_no_environment_finds_the_model_cache(cluster, experiment, out, tmp_path, monkeypatch):
    monkeypatch.setenv("SBATCH_EXPORT", "NONE")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "my models"))
    monkeypatch.setenv("OTHER", "inherited")
    harness.submit(experiment, out, setup=['echo "[$HF_HOME] [$OTHER]"', "exit"])
    wait_until(lambda: not slurm("squeue", "-h"))
    assert f"[{tmp_path}/my models] []" in logs(out)


@pytest.mark.cluster
def test_a_job_that_may_not_requeue_says_how_to_resume(cluster, server, experiment, held, out):
    job = harness.submit(experiment, out, sbatch=["--no-requeue"])
    wait_until(lambda: len(server.requests) > 20 and server.active)
    slurm("scancel", "--batch", "--signal=USR2", job)
    wait_until(lambda: "Submit it again to resume" in logs(out))
    assert harness.load(out).status()["running"] == []
