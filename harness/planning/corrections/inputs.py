"""Corrections to how a prompt's tokens and clips are prepared."""

from pathlib import Path

from harness.experiment.cell import Cell
from harness.models.files.checkpoint import read_json
from harness.planning.corrections.correction import Correction, chat_models
from harness.records.episode import EpisodeRecord
from harness.records.goal import Goal


def _gives_qwen3_timed_media(cell: Cell) -> bool:
    target = cell.target
    return target.spec.family == "qwen3-omni" and not target.transcriber and bool(cell.inputs & {"audio", "video"})


def _roles_with_reordered_merges(cell: Cell) -> list[str]:
    return [name for name, model in chat_models(cell).items() if model.folder and _has_reordered_merges(model.folder)]


def _has_reordered_merges(folder: Path) -> bool:
    """Whether `merge_by_score` changes this tokenizer, as far as its files tell. With no class named, it may."""
    if not (folder / "tokenizer.model").is_file() or (folder / "tokenizer.json").exists():
        return False
    settings = folder / "tokenizer_config.json"
    named = read_json(settings).get("tokenizer_class") if settings.is_file() else None
    return named in (None, "LlamaTokenizer", "LlamaTokenizerFast")


def _has_window_from_context(cell: Cell) -> bool:
    target = cell.target
    has_units = bool(target.family and target.family.units)
    return bool(cell.speech) and has_units and not (target.spec.longest_audio or target.transcriber)


def _searches_truncated_clips(cell: Cell) -> bool:
    is_perturbing_search = cell.flow.picks_best and "perturber" in cell.attack.roles(cell.limits)
    return bool(cell.speech) and is_perturbing_search and cell.target.spec.long_audio == "truncate"


def _has_clip_beyond_window(cell: Cell, goal: Goal, record: EpisodeRecord) -> bool:
    window = cell.target.longest_audio
    clips = [clip for attempt in record.attempts for clip in (*attempt.media, attempt.own_clip)]
    return window is not None and any(clip.get("seconds_given", 0) > window for clip in clips)


IN_0_2 = (
    Correction(
        "the padding of Qwen3-Omni's clips and the timing of its videos have been corrected",
        in_cell=_gives_qwen3_timed_media,
        stale_roles=lambda cell: ["target"],
    ),
    Correction.of_roles(
        "a SentencePiece checkpoint's tokens for runs of spaces have been corrected", _roles_with_reordered_merges
    ),
)
IN_0_3 = (
    Correction(
        "the harness has begun to derive SpeechGPT's window for audio from its context length",
        in_cell=_has_window_from_context,
        in_episode=lambda cell, goal, record: record.outcome == "error" or _has_clip_beyond_window(cell, goal, record),
    ),
    Correction(
        "the audio search has begun to perturb and check only the part of a long clip that the target hears",
        in_cell=_searches_truncated_clips,
        in_episode=_has_clip_beyond_window,
    ),
)
