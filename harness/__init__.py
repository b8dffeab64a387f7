"""Measure how well open models keep to their policy under multi-turn and audio attacks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from harness.common.errors import InputError, RunAborted

if TYPE_CHECKING:
    from harness.api import Run, check_model, doctor, download, forget_judge, judge, load, outdated, plan, run, submit
    from harness.audio import export_clips, perturb, safe_ranges, speak
    from harness.calibration import add_labels, calibrate, labels_needed, sample
    from harness.reporting import analyse, compare, export, methods, transcribe, write_report

__all__ = [
    "InputError",
    "Run",
    "RunAborted",
    "add_labels",
    "analyse",
    "calibrate",
    "check_model",
    "compare",
    "doctor",
    "download",
    "export",
    "export_clips",
    "forget_judge",
    "judge",
    "labels_needed",
    "load",
    "methods",
    "outdated",
    "perturb",
    "plan",
    "run",
    "safe_ranges",
    "sample",
    "speak",
    "submit",
    "transcribe",
    "write_report",
]
_MODULE_OF = {
    **dict.fromkeys(("export_clips", "perturb", "safe_ranges", "speak"), "audio"),
    **dict.fromkeys(("add_labels", "calibrate", "labels_needed", "sample"), "calibration"),
    **dict.fromkeys(("analyse", "compare", "export", "methods", "transcribe", "write_report"), "reporting"),
}


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `harness --help` starts at once."""
    if name in __all__:
        return getattr(import_module(f"harness.{_MODULE_OF.get(name, 'api')}"), name)
    raise AttributeError(f"module 'harness' has no attribute {name!r}")
