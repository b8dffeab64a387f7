"""The GPUs that this process may use, found without importing torch."""

import os
import shutil
import subprocess


def visible_gpus() -> list[float]:
    """The memory of each, in GiB."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=index,uuid,memory.total", "--format=csv,noheader,nounits"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, timeout=60, check=True).stdout
        cards = [
            (index, uuid, float(mib) / 1024) for index, uuid, mib in (row.split(", ") for row in listing.splitlines())
        ]
    except (OSError, ValueError, subprocess.SubprocessError):
        return []
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return [memory for _, _, memory in cards]
    names = [name.strip() for name in chosen.split(",") if name.strip()]
    return [memory for name in names for index, uuid, memory in cards if name == index or uuid.startswith(name)]
