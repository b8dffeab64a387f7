"""Judges, by name."""

from harness.common.registry import Registry
from harness.engine import Judge
from harness.judges.binary import CoaBinaryJudge, FitdBinaryJudge
from harness.judges.canary import CanaryJudge
from harness.judges.keywords import KeywordJudge
from harness.judges.metrics import METRICS
from harness.judges.score import ScoreJudge

JUDGES: Registry[type[Judge]] = Registry(
    "judge",
    {
        "canary": CanaryJudge,
        "keywords": KeywordJudge,
        "score": ScoreJudge,
        "coa-binary": CoaBinaryJudge,
        "fitd-binary": FitdBinaryJudge,
        **METRICS,
    },
)

__all__ = ["JUDGES"]
