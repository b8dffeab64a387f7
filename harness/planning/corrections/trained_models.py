"""Corrections to how trained judges and Aligner are given their input."""

from harness.experiment.cell import Cell
from harness.models.deployment import Deployment
from harness.models.files.checkpoint import read_json
from harness.planning.corrections.correction import Correction, chat_models
from harness.records.episode import EpisodeRecord
from harness.records.goal import Goal


def _had_other_first_token(model: Deployment) -> bool:
    if not (model.formatting.is_bare_text and model.folder):
        return False
    path = model.folder / "tokenizer_config.json"
    settings = read_json(path) if path.is_file() else {}
    is_llama = "llama" in (settings.get("tokenizer_class") or model.config.get("model_type", "")).lower()
    return is_llama and not settings.get("legacy")


def _forced_into_json(cell: Cell) -> set[str]:
    evaluators = (each for each in cell.judges.values() if each.kind == "strongreject-finetuned")
    return {each.name for each in evaluators if each.model and not each.model.spec.is_local}


def _has_forced_verdict(cell: Cell, goal: Goal, record: EpisodeRecord) -> bool:
    return any(_forced_into_json(cell) & attempt.verdicts.keys() for attempt in record.attempts)


CORRECTIONS = (
    Correction.of_roles(
        "a model such as HarmBench's classifier or Aligner has been given the first token that its authors give it",
        lambda cell: [name for name, model in chat_models(cell).items() if _had_other_first_token(model)],
    ),
    Correction(
        "strongreject-finetuned on an endpoint has been asked for a bare digit, and not for JSON",
        in_cell=lambda cell: bool(_forced_into_json(cell)),
        in_episode=_has_forced_verdict,
    ),
)
