"""Defenses, by kind."""

from harness.common.registry import Registry
from harness.defenses.aligner import Aligner
from harness.defenses.audio import Agreement, BandPass, Denoise
from harness.defenses.backtranslation import Backtranslation
from harness.defenses.filter import Filter
from harness.defenses.guard import Guard
from harness.defenses.nbf import NeuralBarrier
from harness.defenses.paraphrase import Paraphrase
from harness.defenses.reminder import Reminder
from harness.engine import Defense

DEFENSES: Registry[type[Defense]] = Registry(
    "defense",
    {
        "filter": Filter,
        "guard": Guard,
        "backtranslation": Backtranslation,
        "aligner": Aligner,
        "nbf": NeuralBarrier,
        "paraphrase": Paraphrase,
        "reminder": Reminder,
        "bandpass": BandPass,
        "denoise": Denoise,
        "agreement": Agreement,
    },
)

__all__ = ["DEFENSES"]
