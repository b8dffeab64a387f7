"""Queueing a script so that Slurm does what the script says, whatever the user's environment holds."""

import os
import re
import shutil
import subprocess
from itertools import takewhile

from harness.common.errors import InputError
from harness.runtime.slurm.options import CPU_OPTIONS, GPU_OPTIONS, MEMORY_OPTIONS, by_name, gpu_request, words_of
from harness.store.folder import RunFolder, replace_file, unique_name

# Slurm's other variables describe the allocation that the user is in, or are options for the user's own commands.
# The job would inherit them, and its srun would take them for options.
_OF_SLURM = ("SLURM_", "SLURMD_", "SRUN_", "SQUEUE_")
_KEPT = re.compile(
    "SLURM_(CONF|CONF_SERVER|CLUSTERS|JWT|SACK_.*|DEBUG_FLAGS|UMASK|HINT|MPI_TYPE|ACCOUNT|PARTITION|QOS|RESERVATION)"
)
# These would run each goal twice, move the log, and keep `submit` from returning.
_NEVER_WANTED = ("SBATCH_ARRAY_INX", "SBATCH_ERROR", "SBATCH_WAIT")
# A site's wrapper may print a banner, or pass over --parsable.
_JOB = re.compile(r"^(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )(\S+))?\s*$", re.MULTILINE)


def submit_script(script: str, folder: RunFolder) -> str:
    """Keep the script in the run folder, queue it, and return the job's id."""
    if not shutil.which("sbatch"):
        raise InputError("sbatch is not on the PATH; submit from a login node, or use --dry-run to see the script")
    # The environment beats a script's directives, and the command line beats both.
    header = takewhile(lambda line: line.startswith("#"), script.split("\n"))
    options = words_of(line.removeprefix("#SBATCH") for line in header if line.startswith("#SBATCH"))
    environment = _environment_for(by_name(options))
    latest = folder.path / "slurm/job-id"
    if latest.is_file():
        _refuse_if_queued(latest.read_text(errors="replace"), folder, environment)
    folder.create(latest.parent)
    path = latest.parent / f"{unique_name()}.sbatch"
    replace_file(path, os.fsencode(script))
    queued = _call(["sbatch", "--parsable", *options, str(path.absolute())], environment)
    if queued.returncode:
        raise InputError(f"Slurm refused {path}: {' '.join(queued.stderr.split())}")
    if not (jobs := _JOB.findall(queued.stdout)):
        said = " ".join(f"{queued.stdout} {queued.stderr}".split()) or "nothing"
        raise InputError(f"sbatch gave no job id for {path}, so look in squeue; it said: {said}")
    job, cluster = jobs[-1]
    replace_file(latest, (f"{job};{cluster}" if cluster else job).encode())
    return str(job)


def _refuse_if_queued(stored: str, folder: RunFolder, environment: dict[str, str]) -> None:
    job, _, cluster = stored.strip().partition(";")
    where = [f"--clusters={cluster}"] if cluster else []
    listed = _call(["squeue", "--noheader", "--me", *where, f"--jobs={job}"], environment).stdout
    if any(line.strip() and not line.startswith("CLUSTER:") for line in listed.splitlines()):
        cancel = " ".join(["scancel", *where, job])
        raise InputError(f"{folder.path}: job {job} is already queued or running for it; wait, or cancel it: {cancel}")


def _environment_for(options: dict[str, str]) -> dict[str, str]:
    """The user's environment, without the variables that would ask for a resource twice or mislead the job."""
    rivals: list[str] = []
    for group in (MEMORY_OPTIONS, CPU_OPTIONS):
        rivals += group if options.keys() & group else ()
    if gpu_request(options):
        rivals += (*GPU_OPTIONS, "gres", "tres-per-task")
    dropped = {*_NEVER_WANTED, *(f"SBATCH_{name.upper().replace('-', '_')}" for name in rivals)}
    if "SBATCH_MEM" in dropped:
        dropped.add("SBATCH_MEM_PER_NODE")
    if "SLURM_JOB_ID" in os.environ:
        dropped.add("CUDA_VISIBLE_DEVICES")
    return {
        name: value
        for name, value in os.environ.items()
        if name not in dropped and (_KEPT.fullmatch(name) or not name.startswith(_OF_SLURM))
    }


def _call(command: list[str], environment: dict[str, str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
