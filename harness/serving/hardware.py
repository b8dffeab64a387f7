"""The devices that a run may use, found without importing torch."""

import math
import os
import shutil
import subprocess
from dataclasses import dataclass, replace

from harness.common.errors import InputError, counted
from harness.serving.devices import GPUS, Device, gpu_named, usual_gpu

_UNKNOWN_MEMORY = 0.0
_CORES_FOR_A_GPU = 4


@dataclass(frozen=True)
class Hardware:
    """`nodes` has each node's number of GPUs. `memory` is the GiB of the smallest, or None if it is not known.

    GPUs that are not `real` are only slots: models are placed on them, and compute on the CPU.
    `gpu_type` is the GPUs' name, and `cpus` the cores of a node, where those are known.
    """

    nodes: tuple[int, ...] = (0,)
    memory: float | None = None
    real: bool = False
    gpu_type: str | None = None
    cpus: int | None = None

    @property
    def gpus(self) -> int:
        return sum(self.nodes)

    @property
    def gpu(self) -> Device:
        return gpu_named(self.gpu_type) or usual_gpu(self.memory)

    @property
    def node_cores(self) -> int:
        return self.cpus or _CORES_FOR_A_GPU * max(1, *self.nodes)

    @property
    def spare_cores(self) -> int:
        """The cores of a node that are left for models on the CPU, since each GPU's engine keeps one busy."""
        return max(1, self.node_cores - max(self.nodes))

    def __str__(self) -> str:
        size = f" of {self.memory:.0f} GiB" if self.memory and self.gpus else ""
        return counted(self.gpus, "GPU") + size + (f" on {len(self.nodes)} nodes" if len(self.nodes) > 1 else "")

    @classmethod
    def described(
        cls,
        gpus: int | None = None,
        memory: float | None = None,
        nodes: int = 1,
        gpu_type: str | None = None,
        cpus: int | None = None,
    ) -> "Hardware":
        """Hardware that may be elsewhere. What is not given is as on this machine."""
        if (gpus or 0) < 0 or nodes < 1 or (memory is not None and not 0 < memory < math.inf):
            raise InputError("gpus cannot be negative, and gpu_memory and nodes must be finite and above 0")
        if cpus is not None and cpus < 1:
            raise InputError("cpus: expected 1 or more")
        here = visible_gpus()
        count = len(here) if gpus is None else gpus
        if gpu_type is not None:
            if (kind := gpu_named(gpu_type)) is None:
                raise InputError(f"gpu_type: {gpu_type!r} is not known; give the nearest of {', '.join(GPUS)}")
            if not count:
                raise InputError("gpu_type: this machine has no GPU, so also give their number as gpus")
            memory = memory or kind.memory
        is_this_machine = count <= len(here) and not (gpu_type or (count and memory))
        if is_this_machine:
            gpu_type, cpus = gpu_name(), cpus or cores()
        return cls((count,) * nodes, memory or min(here, default=None) or None, count > 0, gpu_type, cpus)

    @classmethod
    def present(cls, gpus: int | None = None, memory: float | None = None, nodes: int = 1) -> "Hardware":
        """This machine, or the first `gpus` of its GPUs, on each of `nodes` like it."""
        wanted, here = cls.described(gpus, memory, nodes), len(visible_gpus())
        if 0 < here < wanted.nodes[0]:
            raise InputError(f"gpus: {gpus} are asked for, but this process sees {here}")
        if here and wanted.real:
            return replace(wanted, gpu_type=gpu_name(), cpus=cores())
        return replace(wanted, real=False)


def cores() -> int:
    return len(os.sched_getaffinity(0))


def visible_gpus() -> list[float]:
    """The memory of each GPU that this process may use, in GiB."""
    sizes = gpu_facts("memory.total")
    if sizes and _is_sliced():
        return [_UNKNOWN_MEMORY]  # CUDA gives a process one MIG slice, whose size this query does not show
    return [float(mib) / 1024 if mib.isdigit() else _UNKNOWN_MEMORY for mib in sizes]


def gpu_name() -> str | None:
    return next(iter(gpu_facts("name")), None)


def gpu_facts(field: str) -> list[str]:
    """What nvidia-smi gives as `field` for each GPU that this process may use, or for all if it has a MIG slice."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", f"--query-gpu=index,uuid,{field}", "--format=csv,noheader,nounits"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError):  # login nodes often have the tool and no driver
        return []
    cards = [row.split(", ") for row in listing.splitlines() if row.count(", ") == 2]
    if "CUDA_VISIBLE_DEVICES" in os.environ and not _is_sliced():
        cards = [card for name in _chosen() for card in cards if name == card[0] or card[1].startswith(name)]
    return [fact for _, _, fact in cards]


def _chosen() -> list[str]:
    return [name.strip() for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name.strip()]


def _is_sliced() -> bool:
    return any(name.startswith("MIG-") for name in _chosen())
