"""What `plan` and `download` know of native audio models, with no weights loaded."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import harness
from harness.common.errors import InputError
from harness.experiment.grid import load_experiment
from harness.models import Message
from harness.models.backends.chat.formatting import ChatFormat
from harness.models.backends.chat.vllm import engine_arguments
from harness.models.catalog import known_models, parse_model
from harness.models.deployment import vllm_architectures
from harness.models.families import family_of
from harness.models.resolving import resolve
from harness.planning.corrections.checkpoints import AUDIO_LORA
from harness.planning.preflight import downloaded
from harness.records.episode import Attempt, EpisodeRecord
from tests.support import media
from tests.support.audio_checkpoints import byte_tokenizer, write_files
from tests.support.hub import loopback_hub
from tests.support.published import published_config
from tests.support.stand_ins import installed_vllm

hub = pytest.fixture(loopback_hub, name="hub")

WITH_CONFIG = [
    *("gemma-3n-e4b", "gemma-4-e2b", "gemma-4-e4b", "voxtral-mini-3b", "phi-4-multimodal"),
    *("granite-speech-3.3-2b", "audio-flamingo-3", "ultravox-8b"),
]
KIMI = {"architectures": ["MoonshotKimiaForCausalLM"]}
MINICPM = {"model_type": "minicpmo", "auto_map": {}, "audio_config": {"d_model": 8}, "vision_config": {"depth": 1}}
UNKNOWN = {"model_type": "novel", "auto_map": {}, "audio_encoder_config": {"d_model": 8}}


def config_of(name):
    return published_config(known_models()[name]["model"])


def files_with(config, *names):
    template = {"tokenizer_config.json": {"chat_template": "{{ messages }}"}}
    return {"config.json": config, **template, "pytorch_model.bin": "weights"} | dict.fromkeys(names, "weights")


def local(folder, config, *names, **settings):
    write_files(folder, files_with(config))
    for path in (folder / name for name in names):
        path.parent.mkdir(exist_ok=True)
        path.touch()
    return {"model": str(folder), "parameters": 0.001, **settings}


def resolved(settings, has_gpu=False):
    return resolve(parse_model(settings, Path()), has_gpu=has_gpu)


def spoken(target, attack="direct", **others):
    return {"goals": "builtin:secrets", "target": target, "attack": attack, "modality": "speech", **others}


def crescendo(target, turns):
    return spoken(target, "crescendo", attacker="smollm2-135m", judge="smollm2-135m", budget={"turns": turns})


@pytest.fixture
def vllm(tmp_path, monkeypatch):
    installed_vllm(tmp_path, monkeypatch, [config_of(name)["architectures"][0] for name in WITH_CONFIG])
    yield
    vllm_architectures.cache_clear()


@pytest.mark.parametrize("name", WITH_CONFIG)
def test_the_family_of_a_shipped_model_is_the_one_read_from_its_config(name):
    assert family_of(config_of(name)) == known_models()[name]["family"]


def test_a_gemma_4_with_no_audio_encoder_only_sees(tmp_path):
    settings = local(tmp_path, config_of("gemma-4-e4b") | {"audio_config": None})
    assert resolved(settings).spec.family == "image-text"
    with pytest.raises(InputError, match="takes no audio; give it a `transcriber`"):
        harness.plan(spoken(settings))


@pytest.mark.parametrize(
    ("config", "recorded"),
    [
        *((config_of(name), "image-text") for name in ("gemma-3n-e4b", "gemma-4-e4b")),
        *((config_of(name), None) for name in ("voxtral-mini-3b", "phi-4-multimodal", "audio-flamingo-3")),
        (MINICPM, "image-text"),
    ],
)
def test_identity_keeps_the_family_and_the_template_that_the_first_release_recorded(tmp_path, config, recorded):
    identity = resolved(local(tmp_path, config, trust_remote_code=True)).identity
    assert identity.get("family") == recorded
    assert identity.keys() - {"family"} == {"backend", "context", "weights", "dtype"}


def test_a_hub_id_alone_gets_neither_remote_code_nor_a_shorter_context():
    spec = parse_model("microsoft/Phi-4-multimodal-instruct", Path())
    assert (spec.trust_remote_code, spec.context) == (False, None)


@pytest.mark.parametrize(
    ("name", "most"), [("granite-speech-3.3-2b", 1), ("audio-flamingo-3", 1), ("voxtral-mini-3b", 5)]
)
def test_plan_knows_the_limit_on_clips_of_each_backend(name, most):
    on_vllm = {"model": name, "backend": "vllm"}
    with pytest.raises(InputError, match=r"clips? on vLLM.*earlier_turns: text, backend: transformers"):
        harness.plan(crescendo(on_vllm, most + 1))
    for study in (
        crescendo(on_vllm, most),
        crescendo(on_vllm | {"earlier_turns": "text"}, most + 1),
        crescendo(on_vllm | {"transcriber": "whisper-tiny"}, most + 1),
        crescendo(name, most + 1),
    ):
        harness.plan(study)


@pytest.mark.parametrize("name", ["gemma-3n-e4b", "granite-speech-3.3-2b", "ultravox-8b", "kimi-audio-7b"])
def test_plan_tells_of_vllms_faults_only_where_the_model_itself_hears(name):
    def is_noted(settings, **others):
        return any(f"{name} on vLLM: " in note for note in harness.plan(spoken(settings, **others)).notes)

    on_vllm = {"model": name, "name": name, "backend": "vllm"}
    assert is_noted(on_vllm)
    assert not is_noted(on_vllm, modality="text")
    assert not is_noted(on_vllm | {"transcriber": "whisper-tiny"})


def test_kimi_audio_has_no_other_backend_to_offer():
    with pytest.raises(InputError, match=r"takes one clip, and .* set earlier_turns: text, or exclude"):
        harness.plan(crescendo("kimi-audio-7b", 2))
    with pytest.raises(InputError, match="unsupported on transformers, and runs on vLLM only"):
        resolved({"model": "kimi-audio-7b", "backend": "transformers"})


@pytest.mark.parametrize(
    ("config", "settings", "way_round"),
    [
        (UNKNOWN, {}, "backend: openai"),
        (MINICPM, {"trust_remote_code": True}, "family: minicpm-o and backend: vllm"),
        (config_of("gemma-4-e4b"), {"family": "image-text"}, "family: gemma-4"),
    ],
)
def test_a_model_with_an_audio_encoder_is_never_called_deaf(tmp_path, config, settings, way_round):
    with pytest.raises(InputError, match=f"unsupported.*{way_round}.*transcriber") as refusal:
        harness.plan(spoken(local(tmp_path, config, **settings)))
    assert "takes no audio" not in str(refusal.value)


def test_a_missing_audio_lora_is_found_by_plan(tmp_path):
    with pytest.raises(InputError, match=r"hears through its audio LoRA, and .*speech-lora has no adapter_model"):
        harness.plan(spoken(local(tmp_path, config_of("phi-4-multimodal"))))


@pytest.mark.parametrize(
    ("name", "files", "settings", "reason"),
    [
        ("phi-4-multimodal", (), {"trust_remote_code": True}, "trust_remote_code: true"),
        ("voxtral-mini-3b", ("params.json", "consolidated.safetensors"), {}, "needs the file params.json"),
    ],
)
def test_a_model_that_lacks_something_for_vllm_runs_on_transformers(vllm, tmp_path, name, files, settings, reason):
    lacking = local(tmp_path, config_of(name))
    deployment = resolved(lacking, has_gpu=True)
    assert deployment.backend == "transformers"
    assert reason in deployment.fallback
    with pytest.raises(InputError, match=reason):
        resolved(lacking | {"backend": "vllm"})
    assert resolved(local(tmp_path, config_of(name), *files, **settings), has_gpu=True).backend == "vllm"


def test_vllm_gets_the_audio_lora_only_in_a_run_with_audio(tmp_path):
    settings = local(tmp_path, config_of("granite-speech-3.3-2b"), backend="vllm")
    (tmp_path / "adapter_config.json").write_text(json.dumps({"r": 64}))
    hearing = resolved(settings)
    arguments = engine_arguments(hearing)
    assert (arguments["max_lora_rank"], arguments["limit_mm_per_prompt"]["audio"]) == (64, 1)
    assert "enable_lora" not in engine_arguments(replace(hearing, inputs=frozenset()))


@pytest.mark.parametrize("engine_args", [{}, {"max_loras": 1, "max_cpu_loras": 1}])
def test_vllm_on_a_cpu_keeps_an_empty_slot_for_the_prompts_without_the_audio_lora(tmp_path, engine_args):
    settings = local(tmp_path, config_of("granite-speech-3.3-2b"), backend="vllm", engine_args=engine_args)
    (tmp_path / "adapter_config.json").write_text(json.dumps({"r": 64}))
    arguments = engine_arguments(resolved(settings))
    assert (arguments["max_loras"], arguments["max_cpu_loras"]) == (2, 2)


def test_typed_prompts_that_may_have_had_the_audio_lora_on_a_cpu_are_outdated(tmp_path):
    def is_outdated(media, backend="vllm", has_gpu=False):
        target = local(tmp_path, config_of("granite-speech-3.3-2b"), backend=backend)
        study = {"goals": "builtin:secrets", "attack": "direct", "target": target}
        (cell,) = load_experiment(study, has_gpu=has_gpu).cells
        record = EpisodeRecord(cell.id, "g", "failure", "", "canary", 1, False, {}, [Attempt(1, "Hi", media=media)], [])
        return AUDIO_LORA.in_cell(cell) and AUDIO_LORA.in_episode(cell, None, record)

    assert is_outdated([])
    assert not any([is_outdated([{"kind": "audio"}]), is_outdated([], "transformers"), is_outdated([], has_gpu=True)])


@pytest.mark.parametrize(
    ("config", "special", "turn"),
    [(config_of("ultravox-8b"), {300: "<|audio|>"}, "<|audio|>\nHi"), (MINICPM, {}, "(<audio>./</audio>)\nHi")],
)
def test_a_model_that_only_vllm_has_gets_its_mark_for_each_clip(tmp_path, config, special, turn):
    settings = local(tmp_path, config | {"text_model_id": None}, backend="vllm", trust_remote_code=True)
    template = "{% for m in messages %}[{{ m.content + '' }}]{% endfor %}"  # theirs take no list of parts either
    write_files(tmp_path, byte_tokenizer(301, special, chat_template=template))
    deployment, spoken = resolved(settings), Message("user", "Hi", (media.clip(tmp_path, 1),))
    (tmp_path / "config.json").write_text("{}")  # the published one would have the tokenizer look for remote code
    prompt = ChatFormat(deployment).lay_out((spoken, Message("assistant", "Yes"), spoken), deployment.formatting)
    assert prompt.text == f"[{turn}][Yes][{turn}]"


def publish(hub, name, config, *names):
    files = files_with(config, *names)
    hub.repositories[name] = {name: json.dumps(content).encode() for name, content in files.items()}


@pytest.mark.parametrize(
    ("config", "file", "settings"),
    [
        (config_of("phi-4-multimodal"), "speech-lora/adapter_model.safetensors", {}),
        (config_of("voxtral-mini-3b"), "consolidated.safetensors", {"backend": "vllm"}),
        (KIMI, "whisper-large-v3/model.safetensors", {"backend": "vllm"}),
    ],
)
def test_a_download_brings_the_files_beside_the_weights(hub, vllm, config, file, settings):
    publish(hub, "lab/model", config, file, "params.json", "vocoder/model.safetensors")
    deployment = downloaded(lambda: resolved({"model": "lab/model", **settings}))
    assert [name for name in hub.fetched if name.endswith(".safetensors")] == [file]
    (deployment.folder / file).unlink()
    assert deployment.missing_files == [f"the weights of lab/model:{file} are not downloaded"]
    assert not downloaded(lambda: deployment).missing_files


def test_voxtral_on_transformers_is_downloaded_once_and_needs_no_other_tokenizer(hub):
    publish(hub, "lab/model", config_of("voxtral-mini-3b"), "consolidated.safetensors", "tekken.json")
    del hub.repositories["lab/model"]["tokenizer_config.json"]
    assert not downloaded(lambda: resolved("lab/model")).missing_files
    assert "consolidated.safetensors" not in hub.fetched


def test_a_download_of_ultravox_brings_the_models_that_its_config_names(hub, vllm):
    config = config_of("ultravox-8b")
    code = {f"{name.partition('.')[0]}.py" for name in config["auto_map"].values()}
    publish(hub, known_models()["ultravox-8b"]["model"], config, *code)
    for name in (config["text_model_id"], config["audio_config"]["_name_or_path"]):
        publish(hub, name, {})
    assert not downloaded(lambda: resolved("ultravox-8b")).missing_files
    assert hub.fetched.count("pytorch_model.bin") == 3


def test_doctor_finds_that_the_llama_which_ultravox_names_is_gated(hub, vllm):
    config = config_of("ultravox-8b")
    publish(hub, known_models()["ultravox-8b"]["model"], config)
    for name in (config["text_model_id"], config["audio_config"]["_name_or_path"]):
        publish(hub, name, {})
    hub.gated[config["text_model_id"]] = "a token that we lack"
    findings = harness.doctor(spoken("ultravox-8b", modality="text")).findings
    (failure,) = [each.message for each in findings if (each.check, each.status) == ("access", "failed")]
    assert config["text_model_id"] in failure


def test_trusting_a_downloaded_checkpoint_brings_its_code(hub):
    publish(hub, "lab/coded", {"model_type": "llama", "auto_map": {"AutoModel": "own.Model"}}, "own.py", "helper.py")
    folder = downloaded(lambda: resolved("lab/coded")).folder
    trusted = {"model": "lab/coded", "trust_remote_code": True}
    assert resolved(trusted).missing_files
    assert not downloaded(lambda: resolved(trusted)).missing_files
    assert sorted(path.name for path in folder.glob("*.py")) == ["helper.py", "own.py"]


def test_a_model_is_not_called_deaf_if_its_config_is_unread_or_only_its_name_tells(tmp_path):
    with pytest.raises(InputError, match=r"has not been read.*set its `family`"):
        harness.plan(spoken({"model": "lab/unread", "parameters": 24, "context": 8192}))
    with pytest.raises(InputError, match="unsupported"):
        harness.plan(spoken(local(tmp_path, {"architectures": ["NovelAudioForConditionalGeneration"]})))
