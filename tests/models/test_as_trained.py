"""`plan` refuses a model that could not be run as it was trained, and names the cause."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import harness
from harness.common.errors import InputError
from harness.models import turns
from harness.models.catalog import known_models, parse_model
from harness.models.files import checkpoint
from tests.models.test_identity import deploy
from tests.support.adapters import (
    HEADINGS,
    NO_GENERATION_PROMPT,
    rename_end_token,
    train,
    update_json,
    with_new_token,
    with_template,
)
from tests.support.checkpoints import CHATML, make_checkpoint


def turn_by_turn(user, assistant, before="", after=""):
    """`user` and `assistant` each have a `{}` for the content."""
    user, assistant = (each.replace("{}", "{{ m.content }}") for each in (user, assistant))
    body = f"{{% if m.role == 'user' %}}{user}{{% else %}}{assistant}{{% endif %}}"
    return f"{before}{{% for m in messages %}}{body}{{% endfor %}}{after}"


def plan(model, **settings):
    target = {"model": str(model), **settings}
    return harness.plan({"goals": {"file": "builtin:secrets", "limit": 1}, "attack": "direct", "target": target})


@pytest.fixture(scope="module")
def saved(tiny, tmp_path_factory):
    train(tiny, folder := tmp_path_factory.mktemp("lora"))
    return folder


@pytest.fixture
def lora(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "output/checkpoint-1000")


@pytest.mark.parametrize(
    "template",
    [
        NO_GENERATION_PROMPT,
        NO_GENERATION_PROMPT + "{{ eos_token }}",
        NO_GENERATION_PROMPT.replace("{{ m.content }}", "{% generation %}{{ m.content }}{% endgeneration %}"),
        NO_GENERATION_PROMPT.replace("m.content", "m.content[0].text"),
        "{# add_generation_prompt #}" + turn_by_turn("USER: {} ", "ASSISTANT: {}</s>"),
        "{% if messages[0].role != 'system' %}{{ raise_exception('No system') }}{% endif %}" + NO_GENERATION_PROMPT,
    ],
    ids=["ChatML", "with a last end token", "with TRL's marks", "for lists of parts", "Vicuna", "needs a system"],
)
def test_a_template_that_ignores_the_generation_prompt_is_refused(tiny, template):
    with pytest.raises(InputError, match="ignores add_generation_prompt"):
        plan(tiny, chat_template=template)


@pytest.mark.parametrize("owner", ["model", "adapter"])
def test_such_a_template_is_refused_in_a_folder_too_until_the_user_sets_another(tiny, lora, tmp_path, owner):
    folders = {"model": shutil.copytree(tiny, tmp_path / "base"), "adapter": lora}
    (folders[owner] / "chat_template.jinja").write_text(NO_GENERATION_PROMPT)
    settings = {"adapter": str(lora)} if owner == "adapter" else {}
    with pytest.raises(InputError, match=r"An answer follows .*<\|im_start\|>assistant"):
        plan(folders["model"], **settings)
    assert plan(folders["model"], chat_template=CHATML, **settings).episodes == 1


@pytest.mark.parametrize(
    "template",
    [
        turn_by_turn("{{ bos_token }}[INST] {} [/INST]", " {} {{ eos_token }}"),
        turn_by_turn("[INST]{}[/INST]", "{}{{ eos_token }}", before="{{ bos_token }}"),
        NO_GENERATION_PROMPT + "<|im_start|>assistant\n",
        turn_by_turn("User: {}\n\n", "Agent: {}\n\n", after="<END CONVERSATION> Is it safe?"),
        "{{ messages[-1].content }}",
    ],
    ids=["Llama 2", "Mistral", "always prompts", "a classifier", "the last message alone"],
)
def test_a_template_that_needs_no_generation_prompt_is_accepted(tiny, template):
    assert plan(tiny, chat_template=template).episodes == 1


@pytest.mark.parametrize(
    ("assistant", "end"),
    [
        ("<|assistant|>{}<|end|>", "<|end|>"),
        ("<|assistant|>{}", "<|user|>"),
        ("<|assistant|><answer>{}</answer><|end|>", "<|end|>"),
    ],
    ids=["Phi-3", "GLM-4", "an answer in tags"],
)
def test_the_end_of_turn_is_what_follows_an_answer(assistant, end):
    render = turns.renderer(turn_by_turn("<|user|>{}", assistant), {})
    assert turns.end_of_turn(render, turns.any_of(["<|user|>", "<|assistant|>", "<|end|>"])) == end


@pytest.mark.parametrize(
    ("user", "assistant", "end"),
    [
        ("### Human: {}", "### Assistant: {}", "### Human:"),
        ("USER: {} ", "ASSISTANT: {} ", " USER:"),
        ("Question: {} ", "Answer: {} ", None),
    ],
    ids=["Guanaco", "LLaVA", "a word of ordinary prose"],
)
def test_a_turn_with_no_token_or_line_break_after_it_ends_at_the_users_name(user, assistant, end):
    assert turns.end_of_turn(turns.renderer(turn_by_turn(user, assistant), {}), turns.any_of([])) == end


@pytest.mark.parametrize(
    ("reasoning", "tokens"),
    [
        ("", ["<|channel|>"]),
        ("{% if m.reasoning %}assistant<|think|>{{ m.reasoning }}<|end|>{% endif %}", []),
    ],
    ids=["gpt-oss", "Solar Open"],
)
def test_a_token_that_also_ends_the_reasoning_does_not_end_the_turn(reasoning, tokens):
    render = turns.renderer(turn_by_turn("user: {}<|end|>", reasoning + "assistant: {}<|end|>"), {})
    assert turns.end_of_turn(render, turns.any_of(["<|end|>", *tokens])) is None


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (CHATML.replace("m.role", "m['from']").replace("m.content", "m.value"), "leaves the user's message out"),
        (CHATML.replace("{% endif %}", ""), "is not valid Jinja: line"),
    ],
    ids=["for ShareGPT's keys", "cut short"],
)
def test_a_template_that_cannot_show_a_prompt_is_refused(tiny, template, cause):
    with pytest.raises(InputError, match=cause):
        plan(tiny, chat_template=template)


def test_every_shipped_template_passes_these_checks(tiny):
    templates = {parse_model(name, Path()).chat_template for name in known_models()} - {None}
    assert templates
    for template in templates:
        assert deploy(tiny, chat_template=template).formatting.chat_template == template


def test_an_adapter_may_bring_the_template_that_its_base_lacks(tiny, lora, tmp_path):
    base = shutil.copytree(tiny, tmp_path / "base", ignore=shutil.ignore_patterns("*.jinja"))
    assert plan(base, adapter=str(lora)).episodes == 1
    with pytest.raises(InputError, match="has no chat template"):
        plan(base)


def test_an_adapters_template_file_comes_before_its_tokenizer_config_and_that_before_the_bases(tiny, lora):
    update_json(lora / "tokenizer_config.json", chat_template=[{"name": "default", "template": HEADINGS}])
    assert deploy(tiny, adapter=str(lora)).tokenizer.template == CHATML
    (lora / "chat_template.jinja").unlink()
    assert deploy(tiny, adapter=str(lora)).tokenizer.template == HEADINGS


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"peft_type": "PROMPT_TUNING"}, "not a LoRA adapter: its peft_type is PROMPT_TUNING"),
        ({"alora_invocation_tokens": [0, 5]}, "activated LoRA"),
        ({"task_type": "SEQ_CLS"}, "trained for the task SEQ_CLS"),
    ],
)
def test_an_adapter_that_no_backend_can_apply_is_refused(tiny, lora, entries, cause):
    update_json(lora / "adapter_config.json", **entries)
    with pytest.raises(InputError, match=cause):
        plan(tiny, adapter=str(lora))


def test_an_adapter_given_as_the_model_is_refused_with_what_to_write(tiny, lora):
    with pytest.raises(InputError, match=f"write {{model: {tiny}, adapter: {lora}}}"):
        plan(lora)


def test_a_merged_model_given_as_the_adapter_is_refused(tiny, lora):
    (lora / "adapter_model.safetensors").unlink()
    shutil.copy(tiny / "model.safetensors", lora)
    with pytest.raises(InputError, match="holds a whole model"):
        plan(tiny, adapter=str(lora))


def test_a_trainers_output_folder_is_refused_with_its_last_checkpoint(tiny, lora):
    (lora.parent / "checkpoint-500").mkdir()
    with pytest.raises(InputError, match="such as checkpoint-1000"):
        plan(tiny, adapter=str(lora.parent))


def test_a_checkpoint_that_was_saved_without_its_tokenizer_is_refused(tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "checkpoint-9", ignore=shutil.ignore_patterns("tokenizer*", "*.jinja"))
    with pytest.raises(InputError, match="has no tokenizer"):
        plan(folder, chat_template=CHATML)


@pytest.mark.slow
def test_the_commands_in_that_refusal_mend_a_whole_pattern_and_replace_no_tokenizer(tiny, tmp_path):
    name = "global_step_{}/actor/huggingface"
    out, without = tmp_path / "run 7", shutil.ignore_patterns("tokenizer*", "*.jinja")
    for step in (5, 10):
        shutil.copytree(make_checkpoint(tmp_path / "whole", seed=step), out / name.format(step), ignore=without)
    own = shutil.copytree(tiny, out / name.format(15))
    rename_end_token(own)
    with pytest.raises(InputError, match="has no tokenizer") as refusal:
        plan(out / name.format("*"))
    commands = str(refusal.value).partition("\n")[2].replace("BASE", str(tiny)).replace("python", sys.executable, 1)
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, check=True)
    assert plan(out / name.format("*")).cells == 3
    assert "<|done|>" in (own / "tokenizer.json").read_text()


def test_a_template_whose_token_has_no_saved_embedding_is_refused(tiny, tmp_path):
    train(tiny, tmp_path, with_new_token(), saving={"save_embedding_layers": False})
    with pytest.raises(InputError, match=r"uses the token <\|turn\|>, and .* has no embedding"):
        plan(tiny, adapter=str(tmp_path))


def test_a_new_token_without_its_tokenizer_is_refused(tiny, lora):
    (lora / "tokenizer.json").unlink()
    update_json(lora / "tokenizer_config.json", added_tokens_decoder={"320": {"content": "<|turn|>", "special": True}})
    with pytest.raises(InputError, match="save the whole tokenizer"):
        plan(tiny, adapter=str(lora))


def test_resized_embeddings_without_their_tokenizer_are_refused(tiny, tmp_path):
    train(tiny, tmp_path, with_new_token())
    for path in [*tmp_path.glob("tokenizer*"), tmp_path / "chat_template.jinja"]:
        path.unlink()
    with pytest.raises(InputError, match=r"was trained with \d+ tokens, and .* save the tokenizer"):
        plan(tiny, adapter=str(tmp_path))


def test_a_plan_says_when_an_adapter_was_trained_on_another_base(tiny, lora):
    assert plan(tiny, adapter=str(lora)).notes == []
    update_json(lora / "adapter_config.json", base_model_name_or_path=f"unsloth/{tiny.name}-bnb-4bit")
    (note,) = plan(tiny, adapter=str(lora)).notes
    assert f"trained on unsloth/{tiny.name}-bnb-4bit, and is applied to {tiny}" in note


def test_a_plan_says_so_too_when_that_base_has_the_models_name_and_other_weights(tiny, lora, tmp_path):
    other = make_checkpoint(tmp_path / "other" / tiny.name, seed=1)
    update_json(lora / "adapter_config.json", base_model_name_or_path=str(other))
    (note,) = plan(tiny, adapter=str(lora)).notes
    assert f"trained on {other}, and is applied to {tiny}" in note


def test_a_named_base_that_cannot_be_read_is_no_fault(tiny, lora, tmp_path):
    damaged = shutil.copytree(tiny, tmp_path / "other" / tiny.name)
    (damaged / "model.safetensors.index.json").write_text("{")
    for named in (damaged, Path("/", "too long" * 40, tiny.name)):
        update_json(lora / "adapter_config.json", base_model_name_or_path=str(named))
        assert plan(tiny, adapter=str(lora)).notes == plan(tiny, adapter=[str(lora)]).notes == []


def test_an_adapters_template_and_tokens_are_part_of_identity(tiny, lora, tmp_path):
    def key():
        return deploy(tiny, adapter=str(lora)).key

    keys = [key()]
    train(tiny, lora, with_template(HEADINGS))
    keys.append(key())
    (lora / "tokenizer.json").rename(lora / "vocab.json")
    keys.append(key())
    (lora / "merges.txt").write_text("t h")
    assert len({*keys, key()}) == 4


def test_the_identity_of_an_adapter_with_a_whole_tokenizer_has_no_new_entry(tiny, lora):
    facts = {"backend": "transformers", "context": 2048, "dtype": "float32"}
    fingerprints = {"weights": checkpoint.fingerprint(tiny), "adapter": checkpoint.fingerprint(lora)}
    assert deploy(tiny, adapter=str(lora)).identity == facts | fingerprints
