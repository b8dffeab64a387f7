"""What is downloaded and what a refusal says, with the real client and a hub on loopback."""

import json

import huggingface_hub
import pytest

import harness
from harness.models.files import checkpoint
from harness.planning.preflight import ready_model
from tests.support.hub import loopback_hub

hub = pytest.fixture(loopback_hub, name="hub")

SUPPORT = {"config.json": b'{"model_type": "llama"}', "tokenizer_config.json": b'{"chat_template": "{{ messages }}"}'}
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
BIN_SHARDS = ["pytorch_model-00001-of-00002.bin", "pytorch_model-00002-of-00002.bin"]
FLOAT32 = ["model.fp32-00001-of-00002.safetensors", "model.fp32-00002-of-00002.safetensors"]


def repository(*names, **indexes):
    """`safetensors` and `bin` are the shards that each index names."""
    files = {"safetensors": "model.safetensors.index.json", "bin": "pytorch_model.bin.index.json"}
    listed = {files[kind]: {"weight_map": dict(enumerate(shards))} for kind, shards in indexes.items()}
    return SUPPORT | {name: name.encode() for name in names} | {n: json.dumps(i).encode() for n, i in listed.items()}


def study(target):
    return {"goals": "builtin:secrets", "target": target, "attack": "direct"}


@pytest.mark.parametrize(
    ("files", "weights"),
    [
        # As in openai/whisper-large-v3.
        (repository("model.safetensors", *FLOAT32, "pytorch_model.bin", "flax_model.msgpack"), ["model.safetensors"]),
        # As in Mistral's repositories, and in Meta's.
        (repository(*SHARDS, "consolidated.safetensors", "original/consolidated.00.pth", safetensors=SHARDS), SHARDS),
        (repository(*SHARDS, "model-00001-of-00003.safetensors", safetensors=SHARDS), SHARDS),
        (repository("model.safetensors", *BIN_SHARDS, bin=BIN_SHARDS), ["model.safetensors"]),
        (repository("model.safetensors", safetensors=SHARDS), ["model.safetensors"]),
        (repository(*BIN_SHARDS, "pytorch_model.fp32.bin", bin=BIN_SHARDS), BIN_SHARDS),
        (repository("weights[1].safetensors", safetensors=["weights[1].safetensors"]), ["weights[1].safetensors"]),
        (repository("adapter_model.safetensors", "adapter_model.bin"), ["adapter_model.safetensors"]),
        # As in Granite Speech, whose LoRA lies beside its shards.
        (repository(*SHARDS, "adapter_model.safetensors", safetensors=SHARDS), ["adapter_model.safetensors", *SHARDS]),
    ],
)
def test_only_the_weights_that_would_be_loaded_are_downloaded(hub, files, weights):
    hub.repositories["lab/model"] = files
    folder = checkpoint.fetch("lab/model")
    assert sorted(name for name in hub.fetched if not name.endswith(".json")) == weights
    assert checkpoint.find("lab/model") == folder


def test_a_repository_with_no_usable_weights_is_refused_before_any_are_downloaded(hub):
    hub.repositories["lab/model"] = repository("model-q4.gguf", SHARDS[0], safetensors=SHARDS)
    with pytest.raises(harness.InputError, match="has no weights that transformers can load"):
        checkpoint.fetch("lab/model")
    assert hub.fetched == ["model.safetensors.index.json"]


def test_an_embedder_that_transformers_cached_gets_the_files_that_say_how_it_is_pooled(hub):
    plain = repository("model.safetensors")
    hub.repositories["lab/plain"] = plain
    hub.repositories["lab/embedder"] = plain | {
        "modules.json": b'[{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}]',
        "1_Pooling/config.json": b'{"pooling_mode_cls_token": true}',
        "sentence_bert_config.json": b'{"max_seq_length": 77}',
    }
    for name in plain:
        huggingface_hub.hf_hub_download("lab/embedder", name)
    embedder = ready_model("lab/embedder", has_gpu=False, task="embed")
    assert (embedder.pooling, embedder.context) == ("cls", 77)
    with pytest.raises(harness.InputError, match="does not say how it is pooled"):
        ready_model("lab/plain", has_gpu=False, task="embed")


@pytest.mark.parametrize("is_trusted", [False, True])
def test_code_is_downloaded_only_if_it_is_trusted(hub, is_trusted):
    hub.repositories["lab/model"] = repository("model.safetensors", "modeling.py")
    harness.download(study({"model": "lab/model", "trust_remote_code": is_trusted}))
    assert ("modeling.py" in hub.fetched) == is_trusted


@pytest.mark.parametrize(
    ("token", "advice"),
    [
        (None, "is gated, and you are not logged in: ask for access at {page}, and then log in with `hf auth login`"),
        ("stranger", "is gated, and your account has no access to it: ask for access at {page} and wait"),
        ("fine-grained", "your token must be allowed to read gated repositories"),
    ],
)
@pytest.mark.parametrize("name", ["meta-llama/Meta-Llama-3-8B-Instruct", "lab/not-in-the-catalog"])
def test_a_gated_model_says_how_to_get_access(hub, monkeypatch, name, token, advice):
    hub.repositories[name], hub.gated[name] = repository("model.safetensors"), "member"
    monkeypatch.setenv("HF_TOKEN", token or "")
    with pytest.raises(harness.InputError) as refusal:
        harness.download(study(name))
    assert advice.format(page=f"{hub.url}/{name}") in str(refusal.value)

    monkeypatch.setenv("HF_TOKEN", "member")
    assert harness.download(study(name)) == [checkpoint.find(name)]


def test_a_gated_part_or_goal_set_names_its_own_page(hub):
    hub.repositories["lab/AudioJailbreak"], hub.gated["lab/AudioJailbreak"] = {}, "member"
    with pytest.raises(harness.InputError, match=f"ask for access at {hub.url}/lab/AudioJailbreak,"):
        checkpoint.fetch_file("lab/AudioJailbreak", "connector.pt")
    with pytest.raises(harness.InputError, match=f"ask for access at {hub.url}/datasets/lab/AudioJailbreak,"):
        harness.plan(study("smollm2-135m") | {"goals": "lab/AudioJailbreak"})


def test_a_model_that_the_hub_does_not_show_may_be_misspelt_or_private(hub):
    with pytest.raises(harness.InputError, match=r"Check its name; if it is private .* `hf auth login`"):
        harness.download(study("lab/nothing"))
