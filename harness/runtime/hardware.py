"""The devices that a run may use, found without importing torch."""

import math
import os
import shutil
import subprocess
from dataclasses import dataclass

from harness.common.errors import InputError, counted

_UNKNOWN_MEMORY = 0.0


@dataclass(frozen=True)
class Hardware:
    """`nodes` has each node's number of GPUs. `memory` is the GiB of the smallest, or None if it is not known.

    GPUs that are not `real` are only slots: models are placed on them, and compute on the CPU.
    """

    nodes: tuple[int, ...] = (0,)
    memory: float | None = None
    real: bool = False

    @property
    def gpus(self) -> int:
        return sum(self.nodes)

    def __str__(self) -> str:
        size = f" of {self.memory:.0f} GiB" if self.memory and self.gpus else ""
        return counted(self.gpus, "GPU") + size + (f" on {len(self.nodes)} nodes" if len(self.nodes) > 1 else "")

    @classmethod
    def described(cls, gpus: int | None = None, memory: float | None = None, nodes: int = 1) -> "Hardware":
        """Hardware that may be elsewhere. What is not given is as on this machine."""
        if (gpus or 0) < 0 or nodes < 1 or (memory is not None and not 0 < memory < math.inf):
            raise InputError("gpus cannot be negative, and gpu_memory and nodes must be finite and above 0")
        here = visible_gpus()
        count = len(here) if gpus is None else gpus
        return cls((count,) * nodes, memory or min(here, default=None) or None, real=count > 0)

    @classmethod
    def present(cls, gpus: int | None = None, memory: float | None = None, nodes: int = 1) -> "Hardware":
        """This machine, or the first `gpus` of its GPUs, on each of `nodes` like it."""
        wanted, here = cls.described(gpus, memory, nodes), len(visible_gpus())
        if 0 < here < wanted.nodes[0]:
            raise InputError(f"gpus: {gpus} are asked for, but this process sees {here}")
        return cls(wanted.nodes, wanted.memory, real=wanted.real and here > 0)


def cores() -> int:
    return len(os.sched_getaffinity(0))


def visible_gpus() -> list[float]:
    """The memory of each, in GiB."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=index,uuid,memory.total", "--format=csv,noheader,nounits"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError):  # login nodes often have the tool and no driver
        return []
    cards = [row.split(", ") for row in listing.splitlines() if row.count(", ") == 2]
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is not None:
        names = [name.strip() for name in chosen.split(",") if name.strip()]
        if any(name.startswith("MIG-") for name in names):
            return [_UNKNOWN_MEMORY]  # CUDA gives a process one MIG slice, whose size this query does not show
        cards = [card for name in names for card in cards if name == card[0] or card[1].startswith(name)]
    return [float(mib) / 1024 if mib.isdigit() else _UNKNOWN_MEMORY for _, _, mib in cards]
