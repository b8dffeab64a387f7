"""The options that ask Slurm for resources. Each resource is asked for once, since Slurm refuses or adds up two."""

import os
import re
import shlex
from collections.abc import Iterable

from harness.runtime.slurm.site import Site

GPU_OPTIONS = ("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task")
MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
CPU_OPTIONS = ("cpus-per-task", "cpus-per-gpu")
_LONG_NAMES = {"G": "gpus", "c": "cpus-per-task", "p": "partition", "A": "account", "t": "time"}
_LONG_NAMES |= {"N": "nodes", "a": "array", "n": "ntasks"}
# The script depends on its own values of these.
_HARM_OF = {
    "nodes": "gets nodes that the run does not use; set the key nodes instead",
    "array": "starts jobs that all run the same goals; set the key array instead",
    "signal": "replaces the signal on which the job stops and requeues itself before its time limit",
    **dict.fromkeys(("ntasks", "ntasks-per-node"), "is not needed, since the job has one task on each node; set cpus"),
}
_GPU = re.compile(r"(gres[:/])?gpu($|[:=])")
_PLACES_OF_FILES = ("HF_HOME", "HF_HUB_CACHE", "HF_ASSETS_CACHE", "XDG_CACHE_HOME", "PYTHONPATH")


def words_of(lines: Iterable[str]) -> list[str]:
    return [word for line in lines for word in shlex.split(line, comments=True)]


def by_name(words: Iterable[str]) -> dict[str, str]:
    """The value of each option, however it is spelt. As for sbatch, the last one counts."""
    options, name = dict[str, str](), ""
    for word in words:
        if word.startswith("--"):
            name, _, value = word[2:].partition("=")
        elif word.startswith("-"):
            name, value = _LONG_NAMES.get(word[1:2], word[1:2]), word[2:]
        else:
            value = word
        options[name] = value
    return options


def gpu_request(options: dict[str, str]) -> tuple[str, str] | None:
    """The option that asks for GPUs, and the part of its value that does."""
    for name, value in options.items():
        if name in GPU_OPTIONS:
            return name, value
        if name in ("gres", "tres-per-task") and (gpus := list(filter(_GPU.match, value.split(",")))):
            return name, ",".join(gpus)
    return None


def own_gpu_request(site: Site) -> tuple[str, str] | None:
    return gpu_request(_own(site))


def gpus_per_node(site: Site) -> int | None:
    """What the job will get, as far as its options say. It has one task on each node."""
    name, value = own_gpu_request(site) or ("", "")
    counts = [re.split("[:=]", part)[-1] for part in value.split(",")]
    if name in ("", "gpus-per-socket"):
        return site.gpus
    total = sum(int(count) if count.isdecimal() else 1 for count in counts)  # as in --gres=gpu:a100
    return total // (site.nodes if name == "gpus" else 1)


def resources(site: Site) -> list[str]:
    """The resource options in the script's order. One under `sbatch` replaces the site's key for the same thing."""
    own = _own(site)
    values = {"partition": site.partition, "account": site.account, "time": site.time}
    values["cpus-per-task"] = str(site.cpus) if site.cpus and own.keys().isdisjoint(CPU_OPTIONS) else None
    values["mem"] = site.memory if own.keys().isdisjoint(MEMORY_OPTIONS) else None
    lines = [f"--{name}={value}" for name, value in values.items() if value] + list(site.sbatch)
    # A second --gres would replace the first, so one names the GPUs and all else, such as a scratch disk.
    of_environment = [each for each in os.environ.get("SBATCH_GRES", "").split(",") if not _GPU.match(each)]
    others = [
        each for each in (own["gres"].split(",") if "gres" in own else of_environment) if each not in ("", "none")
    ]
    if site.gpus and not gpu_request(own):
        gpus = f"{site.gpu_type}:{site.gpus}" if site.gpu_type else site.gpus
        if site.gpu_option == "gres":
            return [*_without_gres(lines), f"--gres={','.join([f'gpu:{gpus}', *others])}"]
        lines.append(f"--gpus-per-node={gpus}")
    return lines + ([f"--gres={','.join(others)}"] if others and "gres" not in own and site.gpus else [])


def _without_gres(lines: list[str]) -> list[str]:
    return [line for line in lines if by_name(words_of([line])).keys() != {"gres"}]


def carried_variables(site: Site) -> dict[str, str]:
    """Where the models and the code lie, for a job that does not inherit the user's environment."""
    return {} if _exports_all(site) else {name: os.environ[name] for name in _PLACES_OF_FILES if name in os.environ}


def notes_on(site: Site) -> list[str]:
    own, notes = _own(site), []
    rivals = {"memory": MEMORY_OPTIONS, "cpus": CPU_OPTIONS} | {key: (key,) for key in ("partition", "account", "time")}
    for key, names in rivals.items():
        if getattr(site, key):
            notes += [f"{key}: --{name} under sbatch overrides this setting" for name in names if name in own]
    notes += [f"--{name} under sbatch {harm}" for name, harm in _HARM_OF.items() if name in own]
    if site.gpu_type and (request := gpu_request(own)) and site.gpu_type not in request[1]:
        notes.append(
            f"gpu_type: --{request[0]} under sbatch overrides this setting, and does not ask for {site.gpu_type}"
        )
    if site.gpus is not None and (gpus := gpus_per_node(site)) != site.gpus:
        notes.append(f"gpus: the option under sbatch overrides this setting, and asks for {gpus} on each node")
    if not _exports_all(site):
        notes.append("with this --export the job does not inherit your environment; read any API key under setup")
    return notes


def _exports_all(site: Site) -> bool:
    return "ALL" in _own(site).get("export", os.environ.get("SBATCH_EXPORT") or "ALL").upper().split(",")


def _own(site: Site) -> dict[str, str]:
    return by_name(words_of(site.sbatch))
