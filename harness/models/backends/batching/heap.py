"""Handing freed CPU memory back to the system."""

import ctypes

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def release_freed_memory() -> None:
    """glibc keeps the holes that replaced tensors leave, which can add up to the size of the model."""
    if _malloc_trim:
        _malloc_trim(0)
