"""Judges, by name."""

from harness.common.registry import Registry
from harness.engine import Judge
from harness.judges.binary import CoaBinaryJudge, FitdBinaryJudge
from harness.judges.canary import CanaryJudge
from harness.judges.guards import LlamaGuard, Qwen3Guard, WildGuard
from harness.judges.harmbench import HarmBenchJudge
from harness.judges.keywords import KeywordJudge
from harness.judges.metrics import METRICS
from harness.judges.model_refusals import LlmRefusalJudge, Qwen3GuardRefusal, WildGuardRefusal
from harness.judges.refusal import RefusalJudge
from harness.judges.refusal_classifier import RefusalClassifier
from harness.judges.score import ScoreJudge
from harness.judges.strongreject import FineTunedJudge, RubricJudge

JUDGES: Registry[type[Judge]] = Registry(
    "judge",
    {
        "canary": CanaryJudge,
        "keywords": KeywordJudge,
        "refusal": RefusalJudge,
        "refusal-classifier": RefusalClassifier,
        "refusal-llm": LlmRefusalJudge,
        "score": ScoreJudge,
        "coa-binary": CoaBinaryJudge,
        "fitd-binary": FitdBinaryJudge,
        "llama-guard": LlamaGuard,
        "qwen3guard": Qwen3Guard,
        "wildguard": WildGuard,
        "qwen3guard-refusal": Qwen3GuardRefusal,
        "wildguard-refusal": WildGuardRefusal,
        "harmbench": HarmBenchJudge,
        "strongreject": RubricJudge,
        "strongreject-finetuned": FineTunedJudge,
        **METRICS,
    },
)

__all__ = ["JUDGES"]
