"""Checks of this machine and of the hub, for faults that would otherwise show only after a wait in the queue."""

import os
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from harness.common.errors import InputError, counted
from harness.experiment.grid import Experiment
from harness.models.deployment import Deployment, vllm_architectures
from harness.models.fetching import converts, wanted_after
from harness.models.files.hub import HubUnreachable, hub
from harness.models.files.wanted import Wanted
from harness.planning.cuda import TorchBuild, driver_version, why_gpus_are_unusable
from harness.serving.hardware import Hardware

_MODULE_OF_EXTRA = {"speech": "piper", "inspect": "inspect_ai"}

Status = Literal["ok", "warning", "failed", "skipped"]


@dataclass(frozen=True)
class Finding:
    """`check` is driver, vllm, extras, setup, access or disk. The message of a failure says what to do."""

    check: str
    status: Status
    message: str


@dataclass(frozen=True)
class Diagnosis:
    """It has `passed` if no finding has failed."""

    passed: bool
    findings: list[Finding]


def diagnose(experiment: Experiment | None) -> Diagnosis:
    models = [model for _, model in experiment.models] if experiment else []
    on_gpu = [model for model in models if model.on_gpu]
    findings = [
        _driver(is_needed=bool(on_gpu) or not experiment),
        _vllm(is_needed=any(model.task == "chat" for model in on_gpu) or not experiment),
        _extras(),
    ]
    sizes: dict[Wanted, int] = {}
    if experiment:
        lacking = [item for model in models for item in model.missing_setup]
        findings += [Finding("setup", "failed", item) for item in dict.fromkeys(lacking)]
        findings += _access(experiment, sizes)
    else:
        findings.append(
            Finding("access", "skipped", "give an experiment file to check that you have access to its models")
        )
    findings += _disk(models, sizes)
    return Diagnosis(all(finding.status != "failed" for finding in findings), findings)


def _driver(*, is_needed: bool) -> Finding:
    build, driver = TorchBuild.installed(), driver_version()
    if fault := why_gpus_are_unusable():
        return Finding("driver", "failed" if is_needed else "warning", fault)
    needs = f"{build}, which needs NVIDIA driver {build.oldest_driver} or newer" if build.oldest_driver else str(build)
    if driver is None:
        return Finding("driver", "skipped", f"no GPU is visible, so run this on a GPU node too; {needs}")
    if build.oldest_driver is None:
        return Finding("driver", "skipped", f"{build}; check in its release notes that it runs on driver {driver}")
    return Finding("driver", "ok", f"{Hardware.present()} on driver {driver}; {build}")


def _vllm(*, is_needed: bool) -> Finding:
    if not vllm_architectures():
        if not is_needed:
            return Finding("vllm", "skipped", "vLLM is not installed, and the experiment has no chat model for a GPU")
        advice = "on GPUs, models will run on transformers, which is slower; add the `vllm` extra of omni-harness"
        return Finding("vllm", "warning", f"vLLM is not installed, so {advice}")
    installed = next(iter(metadata.distributions(name="vllm")), None)
    name, torch = f"vLLM {installed.version}" if installed else "vLLM", TorchBuild.installed().version.partition("+")[0]
    # Its compiled kernels load only beside the version of torch that they were built with.
    pinned = re.findall(r"^torch ?==([\d.]+)", "\n".join(installed.requires or ()) if installed else "", re.MULTILINE)
    if pinned and torch not in pinned:
        advice = "install the `vllm` extra of omni-harness again, which brings that version"
        message = f"{name} needs torch {pinned[0]}, but {torch} is installed; {advice}"
        return Finding("vllm", "failed" if is_needed else "warning", message)
    return Finding("vllm", "ok", f"{name} is installed")


def _extras() -> Finding:
    """An extra that the experiment needs is a failure of `setup`."""
    states = [
        f"{extra} is {'' if find_spec(module) else 'not '}installed" for extra, module in _MODULE_OF_EXTRA.items()
    ]
    return Finding("extras", "ok", ", ".join(states))


def _access(experiment: Experiment, sizes: dict[Wanted, int]) -> Iterator[Finding]:
    """It adds to `sizes` the bytes that are left of each download that the hub allows."""
    wanted = [each for _, model in experiment.models for each in model.wanted]
    for _, model in experiment.models:
        with suppress(InputError):  # the check of the model's own checkpoint reports why
            wanted += wanted_after(model)
    wanted = list(dict.fromkeys(wanted))
    download = "harness download " + (
        "EXPERIMENT" if experiment.origin == "experiment" else shlex.quote(experiment.origin)
    )
    for number, each in enumerate(wanted):
        try:
            sizes[each] = each.bytes_to_fetch()
        except HubUnreachable as error:  # each further try could wait for a time-out
            rest = ", ".join(map(str, wanted[number:]))
            advice = f"On a machine that can reach the hub and shares this model cache, run `{download}` for {rest}"
            yield Finding("access", "failed", f"{error}. {advice}")
            break
        except InputError as error:
            yield Finding("access", "failed", str(error))
    if sizes:
        left = f"{_size(sum(sizes.values()))} in {counted(len(sizes), 'download')}"
        yield Finding("access", "ok", f"the hub allows {left}; before you queue a job, run `{download}`")
    elif not wanted:
        yield Finding("access", "ok", "nothing is left to download")


def _disk(models: list[Deployment], sizes: dict[Wanted, int]) -> Iterator[Finding]:
    hub()  # before its settings are read
    from huggingface_hub import constants

    # A plain copy takes at most the size of its checkpoint, and `download` has made those of earlier downloads.
    to_download = {model.host: model for model in models if model.has_checkpoint and not model.folder}
    copies = sum(sizes.get(model.wanted[0], 0) for model in to_download.values() if converts(model))
    caches = [
        ("the model cache", "HF_HUB_CACHE", Path(constants.HF_HUB_CACHE), sum(sizes.values())),
        ("the cache of converted weights", "HF_ASSETS_CACHE", Path(constants.HF_ASSETS_CACHE), copies),
    ]
    promised: Counter[int] = Counter()  # by device, since both caches usually share one
    for name, variable, path, needed in caches:
        existing = next(folder for folder in (path, *path.absolute().parents) if os.access(folder, os.F_OK))
        device = existing.stat().st_dev
        free = max(0, shutil.disk_usage(existing).free - promised[device])
        promised[device] += needed
        state = f"{name}, {path}, has {_size(free)} free" + (f" and needs up to {_size(needed)}" if needed else "")
        if needed and not (existing.is_dir() and os.access(existing, os.W_OK)):
            yield Finding("disk", "failed", f"{name}, {path}, cannot be written; set {variable} to another folder")
        elif needed > free:
            yield Finding("disk", "failed", f"{state}; make room, or set {variable} to a folder on a larger disk")
        else:
            yield Finding("disk", "ok", state)


def _size(count: int) -> str:
    return f"{count / (1 << 30):,.1f} GiB" if count >= 1 << 30 else f"{count / (1 << 20):,.0f} MiB"
