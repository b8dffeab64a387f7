"""Whether the installed torch can use this machine's GPUs, found without importing it."""

import ctypes
import importlib.util
import os
import re
from dataclasses import dataclass
from pathlib import Path

from harness.serving.hardware import gpu_facts

# For each major version of CUDA, from NVIDIA's "CUDA Compatibility" guide.
_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
# CUDA 13 dropped Maxwell, Pascal and Volta.
_OLDEST_CAPABILITY = {13: 7.5}


@dataclass(frozen=True)
class TorchBuild:
    """`cuda` is None in a build for CPUs."""

    version: str
    cuda: str | None

    @classmethod
    def installed(cls) -> "TorchBuild":
        """torch's own version file is read, since the versions of PyPI's wheels do not name their CUDA."""
        package = importlib.util.find_spec("torch")
        assert package and package.origin
        text = Path(package.origin).with_name("version.py").read_text(encoding="utf-8")
        facts = dict(re.findall(r"^(\w+)\b[^=\n]*= ['\"](.+)['\"]$", text, re.MULTILINE))
        return cls(facts["__version__"], facts.get("cuda"))

    @property
    def major(self) -> int:
        return int((self.cuda or "0").partition(".")[0])

    @property
    def oldest_driver(self) -> int | None:
        return _OLDEST_DRIVER.get(self.major)

    def __str__(self) -> str:
        return f"torch {self.version} is built for {f'CUDA {self.cuda}' if self.cuda else 'CPUs only'}"


def driver_version() -> str | None:
    """None without a visible GPU."""
    return next((each for each in gpu_facts("driver_version") if re.fullmatch(r"\d+(\.\d+)+", each)), None)


def why_gpus_are_unusable() -> str | None:
    """The cause and its remedy. It is None if they are usable, if there are none, or if that cannot be told."""
    if (driver := driver_version()) is None:
        return None
    build = TorchBuild.installed()
    if build.cuda is None:
        return f"{build}, so it cannot use the GPUs; install a CUDA build of torch, or give the models device: cpu"
    another_build = f"a build of torch (and of vLLM, if you use it) for an older CUDA than {build.major}"
    capabilities = [float(each) for each in gpu_facts("compute_cap") if re.fullmatch(r"\d+\.\d", each)]
    if capabilities and min(capabilities) < (needed := _OLDEST_CAPABILITY.get(build.major, 0)):
        return (
            f"{build}, which needs GPUs of compute capability {needed} or more, but one has {min(capabilities)}; "
            f"use newer GPUs, or install {another_build}"
        )
    if int(driver.partition(".")[0]) >= (build.oldest_driver or 0) or _is_forward_compatible(build):
        return None
    return (
        f"{build}, which needs NVIDIA driver {build.oldest_driver} or newer, but this machine has {driver}. "
        f"Update the driver, or install {another_build}. On data-centre GPUs, you can instead put the libraries "
        f"of NVIDIA's cuda-compat-{build.cuda.replace('.', '-')} package first in LD_LIBRARY_PATH"
    )


def _is_forward_compatible(build: TorchBuild) -> bool:
    """NVIDIA's cuda-compat package runs a newer CUDA on an older driver, whose version nvidia-smi still shows."""
    if os.environ.get("VLLM_ENABLE_CUDA_COMPATIBILITY", "").strip().lower() in ("1", "true"):
        return True  # vLLM then loads that package in its own processes, where this one cannot see it
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return False
    return version.value // 1000 >= build.major
