"""Handing freed memory back to the system."""

import ctypes
import gc

import torch

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def release_freed_memory() -> None:
    """glibc keeps the holes that replaced tensors leave, which can add up to the size of the model."""
    if _malloc_trim:
        _malloc_trim(0)


def release_model() -> None:
    """Free a dropped model's memory now: the next may be on vLLM, which starts only if its whole share is free."""
    gc.collect()
    torch.cuda.empty_cache()
    release_freed_memory()
