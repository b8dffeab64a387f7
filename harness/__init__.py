"""Measure how well open models keep to their policy under multi-turn and audio attacks."""

from typing import TYPE_CHECKING, Any

from harness.common.errors import InputError, RunAborted

if TYPE_CHECKING:
    from harness.api import Run, analyse, check_model, download, forget_judge, judge, load, plan, run, submit

__all__ = [
    "InputError",
    "Run",
    "RunAborted",
    "analyse",
    "check_model",
    "download",
    "forget_judge",
    "judge",
    "load",
    "plan",
    "run",
    "submit",
]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `harness --help` starts at once."""
    if name in __all__:
        from harness import api

        return getattr(api, name)
    raise AttributeError(f"module 'harness' has no attribute {name!r}")
