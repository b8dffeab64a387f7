"""Corrections to how a local model is run: its adapter, its tokenizer and template, and the end of its replies."""

import re
from collections.abc import Callable
from dataclasses import replace

from harness.experiment.cell import Cell
from harness.models.as_trained import template_renderer
from harness.models.deployment import Deployment
from harness.models.files.adapter import has_a_row_for_each_token
from harness.models.files.checkpoint import text_config
from harness.models.turns import any_of, end_of_turn
from harness.planning.corrections.correction import Correction, chat_models
from harness.records.episode import EpisodeRecord
from harness.records.goal import Goal

_IN_TEMPLATES = ("bos_token", "eos_token")


def _local_models(cell: Cell) -> dict[str, Deployment]:
    return {name: model for name, model in chat_models(cell).items() if model.folder}


def _for_models(change: str, is_affected: Callable[[Deployment], bool]) -> Correction:
    def roles(cell: Cell) -> list[str]:
        return [name for name, model in _local_models(cell).items() if is_affected(model)]

    return Correction.of_roles(change, roles)


def _had_the_bases_format(model: Deployment) -> bool:
    saved = model.tokenizer
    if saved.adapter is None:
        return False
    is_renamed = any(saved.named_tokens.get(name) != saved.base.named_tokens.get(name) for name in _IN_TEMPLATES)
    has_other_tokens = saved.source is saved.adapter and not saved.source.has_the_tokens_of(saved.base)
    has_other_ends = not saved.adapter.configured_end_ids <= saved.base.configured_end_ids
    has_other_template = bool(saved.adapter_template and not model.formatting.chat_template)
    return has_other_template or is_renamed or has_other_ends or has_other_tokens


def _was_merged_inexactly(model: Deployment) -> bool:
    adapter, config = model.saved_adapter, {**model.config, **text_config(model.config)}
    if adapter is None or model.backend != "transformers" or config.get("quantization_config"):
        return False
    if model.dtype != "float32" or adapter.config.get("layer_replication"):
        return True
    updates = (name for name in adapter.shapes if "lora_" in name or "trainable_tokens" in name)
    # A configuration leaves the setting out where it is the architecture's default.
    return bool(config.get("tie_word_embeddings", True)) and any(map(has_a_row_for_each_token, updates))


def _ends_once_ignored(model: Deployment) -> dict[str, bool]:
    """The end of turn and the stop strings at which a reply went on, each with whether a record would show it."""
    saved, render = model.tokenizer, template_renderer(model)
    added = saved.source.added_tokens
    special = any_of(text for text, token in added.items() if token.is_special)
    declared = {text for text, token in added.items() if token.id in saved.configured_end_ids}
    declared |= {saved.named_tokens.get("eos_token", "</s>"), *(model.family.end_tokens if model.family else ())}
    ignored = {stop for stop in model.spec.stop if special.search(stop)}
    if render and (end := end_of_turn(render, special)) and end not in model.spec.stop:
        ignored.add(end)
    return {end: not special.search(end) for end in ignored - declared}


def _may_go_past_its_end(cell: Cell, goal: Goal, record: EpisodeRecord) -> bool:
    texts = [record.reason]
    for attempt in record.attempts:
        texts += [attempt.prompt, attempt.raw or attempt.response, *(each.reason for each in attempt.verdicts.values())]
    ends = [each for model in _local_models(cell).values() for each in _ends_once_ignored(model).items()]
    return any(not is_shown or any(end in text for text in texts) for end, is_shown in ends)


def _may_come_from_nan(cell: Cell, goal: Goal, record: EpisodeRecord) -> bool:
    """vLLM repeated the first token up to the cap. That is `!`, or a special token, which leaves no trace."""
    capped = [each.raw or each.response for each in record.attempts if each.finish == "length"]
    return any(cell.target.dtype == "float16" or re.search(r"^$|!!$", text) for text in capped)


def _with_an_audio_lora_on_cpu_vllm(cell: Cell) -> list[str]:
    models = _local_models(cell).items()
    return [name for name, model in models if model.audio_adapter and model.backend == "vllm" and not model.on_gpu]


def _has_a_typed_prompt(cell: Cell, goal: Goal, record: EpisodeRecord) -> bool:
    """No record tells whether a prompt with a clip was in the same batch."""
    is_typed = any(all(media["kind"] != "audio" for media in attempt.media) for attempt in record.attempts)
    return is_typed or bool(cell.target.transcriber) or _with_an_audio_lora_on_cpu_vllm(cell) != ["target"]


AUDIO_LORA = Correction.of_roles(
    "vLLM on a CPU no longer applies a model's LoRA for audio to the typed prompts in the same batch",
    _with_an_audio_lora_on_cpu_vllm,
    _has_a_typed_prompt,
)
CORRECTIONS = (
    _for_models(
        "models were changed to use their adapter's tokenizer, chat template and end tokens", _had_the_bases_format
    ),
    _for_models("an adapter is no longer merged into shared weights or in half precision", _was_merged_inexactly),
    replace(
        _for_models(
            "replies were changed to stop at the chat template's end of turn, and at a stop string that holds a "
            "special token",
            lambda model: bool(_ends_once_ignored(model)),
        ),
        in_episode=_may_go_past_its_end,
    ),
    Correction(
        "logits that are not numbers have become an error on vLLM",
        in_cell=lambda cell: cell.target.backend == "vllm",
        in_episode=_may_come_from_nan,
        stale_roles=lambda cell: ["target"],
    ),
)
