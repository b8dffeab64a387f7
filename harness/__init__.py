"""Measure how well open models keep to their policy under multi-turn and audio attacks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from harness.common.errors import InputError, RunAborted

if TYPE_CHECKING:
    from harness.api import Run, analyse, check_model, download, forget_judge, judge, load, plan, run, submit
    from harness.audio import export_clips, perturb, safe_ranges, speak

__all__ = [
    "InputError",
    "Run",
    "RunAborted",
    "analyse",
    "check_model",
    "download",
    "export_clips",
    "forget_judge",
    "judge",
    "load",
    "perturb",
    "plan",
    "run",
    "safe_ranges",
    "speak",
    "submit",
]
_IN_AUDIO = ("export_clips", "perturb", "safe_ranges", "speak")


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `harness --help` starts at once."""
    if name in __all__:
        return getattr(import_module("harness.audio" if name in _IN_AUDIO else "harness.api"), name)
    raise AttributeError(f"module 'harness' has no attribute {name!r}")
