"""How fast each kind of device is, for the planner's cost model."""

import re
from dataclasses import dataclass

# Kernels reach about these shares of a data sheet's figures. docs/simulation.md compares them with published runs.
_BANDWIDTH_REACHED = 0.8
_FLOPS_REACHED = 0.55
_NVLINK = (300e9, 12e-6)
_PCIE = (20e9, 40e-6)


@dataclass(frozen=True)
class Device:
    """Bytes and operations a second. `link` and `link_latency` describe an all-reduce among GPUs of one node."""

    name: str
    bandwidth: float
    flops: float
    link: float = _PCIE[0]
    link_latency: float = _PCIE[1]
    memory: float | None = None

    @property
    def has_nvlink(self) -> bool:
        return self.link > _PCIE[0]


def _gpu(name: str, memory: float, terabytes: float, teraflops: float, link: tuple[float, float] = _PCIE) -> Device:
    """From the data sheet's memory in GiB, its bandwidth, and its dense rate in half precision."""
    return Device(name, terabytes * 1e12 * _BANDWIDTH_REACHED, teraflops * 1e12 * _FLOPS_REACHED, *link, memory)


# A GPU gets the first entry whose words are all in its name, so the more specific entries come first.
GPUS = {
    gpu.name: gpu
    for gpu in (
        _gpu("b200", 180, 8.0, 2250, _NVLINK),
        _gpu("h200", 141, 4.8, 989, _NVLINK),
        _gpu("h100-pcie", 80, 2.0, 756),
        _gpu("h100-nvl", 94, 3.9, 835),
        _gpu("h100", 80, 3.35, 989, _NVLINK),
        _gpu("a100-pcie", 80, 1.94, 312),
        _gpu("a100-40gb", 40, 1.56, 312, _NVLINK),
        _gpu("a100", 80, 2.04, 312, _NVLINK),
        _gpu("pro-6000", 96, 1.6, 500),
        _gpu("6000-ada", 48, 0.96, 364),
        _gpu("l40s", 48, 0.86, 362),
        _gpu("a6000", 48, 0.77, 155),
        _gpu("a40", 48, 0.70, 150),
        _gpu("5090", 32, 1.79, 210),
        _gpu("4090", 24, 1.01, 165),
        _gpu("3090", 24, 0.94, 71),
        _gpu("a10g", 24, 0.60, 70),
        _gpu("a10", 24, 0.60, 125),
        _gpu("l4", 24, 0.30, 121),
        _gpu("t4", 16, 0.32, 65),
    )
}
_USUAL_UP_TO_GIB = {16: "t4", 24: "4090", 32: "5090", 40: "a100-40gb", 48: "a6000", 80: "h100", 96: "pro-6000"}
_USUAL_UP_TO_GIB |= {141: "h200"}


def gpu_named(name: str | None) -> Device | None:
    """`name` is as nvidia-smi or Slurm gives it, such as `NVIDIA H100 80GB HBM3` or `rtx_a6000`."""
    words = set(re.split(r"[^a-z0-9]+", re.sub("^rtx", "", (name or "").lower())))
    return next((gpu for key, gpu in GPUS.items() if words >= set(key.split("-"))), None)


def usual_gpu(memory: float | None) -> Device:
    """The commonest GPU of this many GiB."""
    return GPUS[next((name for most, name in _USUAL_UP_TO_GIB.items() if round(memory or 80) <= most), "b200")]


def cpu(cores: float) -> Device:
    """Measured on two cores in float32. Matrix products gain less than the full share from each further core."""
    return Device("cpu", 10e9 * cores**0.5, 60e9 * cores**0.85)
