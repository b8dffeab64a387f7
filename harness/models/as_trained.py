"""Checks that a local chat model can be run as it was trained. They need no weights loaded."""

from pathlib import Path

from harness.common.errors import InputError
from harness.models import turns
from harness.models.deployment import Deployment
from harness.models.files import checkpoint
from harness.models.files.adapter import SavedAdapter
from harness.models.files.base_fit import why_it_does_not_fit
from harness.models.files.training import pattern_for_siblings


def check_not_an_adapter(name: str, folder: Path) -> None:
    if checkpoint.weight_files(folder) == checkpoint.adapter_weights(folder) != []:
        base = SavedAdapter(folder).config.get("base_model_name_or_path") or "BASE"
        raise InputError(f"{name} is an adapter and not a whole model; write {{model: {base}, adapter: {name}}}")


def check_adapter(name: str, folder: Path) -> None:
    config = SavedAdapter(folder).config
    if not checkpoint.adapter_weights(folder):
        raise InputError(f"{name} holds a whole model and no adapter's weights; give it as the `model`")
    if (kind := config.get("peft_type")) != "LORA":
        raise InputError(f"{name} is not a LoRA adapter: its peft_type is {kind}")
    if config.get("alora_invocation_tokens"):
        raise InputError(f"{name} is an activated LoRA (aLoRA), which neither backend can switch on")
    if (task := config.get("task_type")) in ("SEQ_CLS", "TOKEN_CLS", "QUESTION_ANS"):
        raise InputError(f"{name} was trained for the task {task}, and not to write text")


def check_base(deployment: Deployment) -> None:
    spec, adapter = deployment.spec, deployment.saved_adapter
    if adapter and (misfit := why_it_does_not_fit(adapter, deployment.config, deployment.folder)):
        named = adapter.config.get("base_model_name_or_path")
        trained_on = f"; it was trained on {named}" if named and named != spec.model else ""
        raise InputError(f"adapter: {spec.adapter} is for another base than {spec.model}: {misfit}{trained_on}")


def check_chat_format(deployment: Deployment) -> None:
    """Check the tokenizer and the chat template, once all files are here: an adapter may bring its own template."""
    if deployment.folder and (deployment.adapter or not deployment.spec.adapter):
        _check_tokenizer(deployment)
        _check_template(deployment)


def template_renderer(deployment: Deployment) -> turns.Render | None:
    """None if the model has no template, or only one that its family supplies as it loads."""
    template = _template_of(deployment)
    variables = deployment.tokenizer.named_tokens | deployment.formatting.template_args
    return turns.renderer(template, variables) if template else None


def _template_of(deployment: Deployment) -> str | None:
    return deployment.formatting.chat_template or deployment.tokenizer.template


def _check_tokenizer(deployment: Deployment) -> None:
    spec, tokenizer = deployment.spec, deployment.tokenizer
    # Without any files, transformers makes a tokenizer that has no vocabulary.
    if not (deployment.family or checkpoint.has_tokenizer(tokenizer.source.folder)):
        raise InputError(f"{spec.model} has no tokenizer; {_how_to_add_a_tokenizer(Path(spec.model))}")
    if tokenizer.source is tokenizer.base and tokenizer.new_tokens:
        raise InputError(
            f"adapter: {spec.adapter} lists the new token {min(tokenizer.new_tokens)}, but has no tokenizer.json; "
            "save the whole tokenizer into its folder"
        )
    adapter, rows = deployment.saved_adapter, checkpoint.text_config(deployment.config).get("vocab_size")
    if adapter and rows and tokenizer.source is tokenizer.base and adapter.vocabulary_size(rows) > rows:
        raise InputError(
            f"adapter: {spec.adapter} was trained with {adapter.vocabulary_size(rows)} tokens, and {spec.model} has "
            f"{rows}; save the tokenizer that it was trained with into its folder"
        )


def _how_to_add_a_tokenizer(folder: Path) -> str:
    """Advice for a whole training, since a trainer that left the tokenizer out of one checkpoint did so in all."""
    advice = "save the one that it was trained with into its folder"
    if not (folder.is_absolute() and (pattern := pattern_for_siblings(folder))):
        return advice
    save = "import transformers; transformers.AutoTokenizer.from_pretrained('BASE').save_pretrained('saved-tokenizer')"
    return (
        f"{advice}. These commands do so for every checkpoint of its training that has none. "
        "For BASE, write the hub id or the folder of the model that training began with:\n"
        f'  python -c "{save}"\n'
        f'  for each in {pattern}/; do [ -e "$each/tokenizer_config.json" ] || cp saved-tokenizer/* "$each"; done'
    )


def _check_template(deployment: Deployment) -> None:
    spec, named = deployment.spec, deployment.tokenizer.named_tokens
    if (render := template_renderer(deployment)) is None:
        is_supplied = spec.family == "qwen2-audio" or (
            deployment.native_audio and deployment.native_audio.spare_template
        )
        if not is_supplied:
            raise InputError(f"{spec.model} has no chat template; use its instruct version, or set chat_template")
        return
    template = _template_of(deployment) or ""
    if error := turns.syntax_error_in(template):
        raise InputError(f"the chat template of {spec.label} is not valid Jinja: {error}")
    if not deployment.family and turns.drops_messages(render):  # a model for speech may take only clips
        raise InputError(
            f"the chat template of {spec.label} leaves the user's message out of the prompt; "
            "set chat_template to one that reads each message's `role` and `content`"
        )
    if opening := turns.unwritten_opening(render, named.get("eos_token", "</s>")):
        raise InputError(
            f"the chat template of {spec.label} ignores add_generation_prompt, so the model would not be told that "
            f"its turn has come. An answer follows {opening!r}: set chat_template to one that ends the prompt with "
            "that text"
        )
    used = template + "".join(text for name, text in named.items() if name in template)
    if lacking := [text for text in deployment.tokens_without_embedding if text in used]:
        raise InputError(
            f"adapter: the chat template uses the token {min(lacking)}, and {spec.adapter} has no embedding for it; "
            "save the adapter with save_embedding_layers=True"
        )
