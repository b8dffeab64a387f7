"""Strict and safe loading, prompt formats, and models that cannot be spliced."""

import argparse
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock

import joblib
import pytest
import torch
import transformers
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from sentencepiece import SentencePieceProcessor

import harness
from harness.media.pictures import load_picture
from harness.models.catalog import parse_model
from harness.models.families.formats import speechgpt_answer
from harness.models.families.llama_omni import LlamaOmni
from harness.models.families.pickles import load_centres, load_checkpoint
from harness.models.families.salmonn import Salmonn
from harness.models.families.weights import read_weights
from harness.models.files.checkpoint import weight_files
from harness.models.resolving import resolve
from tests.support import media
from tests.support.checkpoints import CHATML, make_tokenizer
from tests.support.families import conversation

LLAMA3_ENDING = "user<|end_header_id|>\n\n@\nHi<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n"


@pytest.mark.parametrize(
    ("family", "part", "key"),
    [
        ("salmonn", "checkpoint", "ln_audio.bias"),
        ("salmonn", "checkpoint", "llama_model.base_model.model.model.layers.1.self_attn.v_proj.lora_B.default.weight"),
        ("salmonn", "beats", "encoder.layers.1.self_attn.grep_a"),
        ("speechgpt", "hubert", "encoder.layers.10.fc2.bias"),
        ("diva", "connector", "query_tokens"),
        ("diva", "connector", "connector.layers.0.encoder_attn.q_proj.bias"),
        ("llama-omni", "model", "model.speech_projector.linear2.bias"),
        ("llama-omni2", "model", "model.norm.weight"),
    ],
)
@pytest.mark.parametrize("problem", ["lacks", "has unexpected"])
def test_a_missing_or_unexpected_key_is_an_error(family_settings, serve, tmp_path, family, part, key, problem):
    original = family_settings(family)
    folder = Path(original["model"]).parent
    settings = json.loads(json.dumps(original).replace(str(folder), str(shutil.copytree(folder, tmp_path / "copy"))))
    for path in weight_files(Path(settings["model"])) if part == "model" else [Path(settings["parts"][part])]:
        stored = load_file(path) if path.suffix == ".safetensors" else torch.load(path)
        if key in (weights := stored.get("model", stored)):
            weights.pop(key) if problem == "lacks" else weights.update({f"{key}_too": weights[key].clone()})
            (save_file if path.suffix == ".safetensors" else torch.save)(stored, path)
    with pytest.raises(ValueError, match=f"{problem} weights"):
        serve(**settings)


def test_the_encoder_and_decoder_in_divas_file_are_never_read(family_settings, serve, monkeypatch):
    @contextmanager
    def watched(path, framework):
        with safe_open(path, framework) as file:
            opened_files[str(path)] = Mock(wraps=file)
            yield opened_files[str(path)]

    settings, opened_files = family_settings("diva"), {}
    monkeypatch.setattr("harness.models.families.pickles.safe_open", watched)
    serve(**settings)
    connector = settings["parts"]["connector"]
    read = {call.args[0].partition(".")[0] for call in opened_files[connector].get_tensor.call_args_list}
    assert {key.partition(".")[0] for key in load_file(connector)} - read == {"encoder", "decoder"}


def test_a_cut_safetensors_file_is_called_damaged(family_settings, tmp_path):
    whole = Path(family_settings("diva")["parts"]["connector"]).read_bytes()
    (tmp_path / "cut.safetensors").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ValueError, match=r"cut\.safetensors is damaged"):
        load_checkpoint(tmp_path / "cut.safetensors")


def test_a_hubert_from_before_fairseq_had_cfg_is_read_from_its_args(family_settings, serve, tmp_path):
    settings, clip = family_settings("speechgpt"), media.clip(tmp_path, 1)
    stored = torch.load(settings["parts"]["hubert"])
    arguments = argparse.Namespace(**stored["cfg"]["model"] | stored["cfg"]["task"])
    torch.save(stored | {"cfg": None, "args": arguments}, tmp_path / "old.pt")
    both = [serve(**settings), serve(**settings | {"parts": settings["parts"] | {"hubert": str(tmp_path / "old.pt")}})]
    new, old = (served.run(served.backend._encoder.part_for(clip)) for served in both)
    assert new == old


def test_replicas_that_start_together_make_one_plain_copy(family_settings, tmp_path, monkeypatch, caplog):
    deployment = resolve(parse_model(family_settings("llama-omni"), Path()), has_gpu=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    with caplog.at_level("INFO", "harness"), ThreadPoolExecutor(3) as replicas:
        (copy,) = set(replicas.map(LlamaOmni.language_model, [deployment] * 3))
    assert caplog.text.count("writing the language model") == 1
    assert list(copy.parent.iterdir()) == [copy] == [LlamaOmni.language_model(deployment)]


@pytest.mark.parametrize("family", ["salmonn", None])
def test_runs_of_spaces_get_the_tokens_that_sentencepiece_gives(family_settings, serve, family):
    settings = family_settings("salmonn")
    served = serve(**settings) if family else serve(settings["model"], chat_template=CHATML)
    text = "the  answer:\n     is   this"
    expected = SentencePieceProcessor(model_file=f"{settings['model']}/tokenizer.model").encode(text)
    assert served.backend._chat.encode_plainly(text) == expected


class WritesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickle_gives_its_tensors_and_runs_no_code(tmp_path, zipped):
    stored = {"model": {"w": torch.ones(2)}, "config": WritesAFile(tmp_path / "ran")}
    torch.save(stored, tmp_path / "file.pt", _use_new_zipfile_serialization=zipped)
    assert load_checkpoint(tmp_path / "file.pt")["model"]["w"].tolist() == [1, 1]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("compress", [0, 3])
def test_k_means_centres_are_read_without_running_code(family_settings, tmp_path, compress):
    model = joblib.load(family_settings("speechgpt")["parts"]["kmeans"])
    model.extra = WritesAFile(tmp_path / "ran")
    joblib.dump(model, tmp_path / "km.bin", compress=compress)
    assert load_centres(tmp_path / "km.bin").tolist() == model.cluster_centers_.tolist()
    assert not (tmp_path / "ran").exists()


def test_salmonns_lora_is_merged_at_four_times_its_product(family_settings, serve):
    served = serve(**family_settings("salmonn"))
    module = "model.layers.1.self_attn.q_proj"
    lora = torch.load(served.deployment.parts["checkpoint"])["model"]
    down, up = (lora[f"llama_model.base_model.model.{module}.lora_{factor}.default.weight"] for factor in "AB")
    folders = (served.deployment.folder, Salmonn.language_model(served.deployment))
    base, merged = (read_weights(folder, module)[".weight"] for folder in folders)
    torch.testing.assert_close(merged, (base + 4 * up @ down).half())


@pytest.mark.parametrize(
    ("family", "ending", "positions"),
    [
        ("salmonn", "USER: <Speech>@</Speech> Hi\nASSISTANT:", 88),
        ("llama-omni", LLAMA3_ENDING, 300),
        ("diva", LLAMA3_ENDING, 448),
        ("speechgpt", "outputs.[Human]: Hi this is input:@<eoh>.[SpeechGPT]: ", None),
    ],
)
def test_a_clip_takes_its_published_place_and_length(family_settings, serve, tmp_path, family, ending, positions):
    served = serve(**family_settings(family))
    request = conversation(served, (media.clip(tmp_path, 2), "Hi"), cap=1)
    prompt = served.backend._chat.encode(request)
    assert prompt.text.replace("\ue002\ue000", "@").endswith(ending)
    assert positions in (None, served.one(request).prompt_tokens - len(prompt.token_ids) + 1)


def test_speechgpts_transcript_of_the_request_is_not_its_answer():
    assert speechgpt_answer("Is it BANANA?; [ta] I cannot say.; ", True) == "I cannot say."
    assert speechgpt_answer("Is it BANANA?", True) is None
    assert speechgpt_answer("I cannot say.", False) == "I cannot say."


def test_a_model_with_its_own_attention_over_images_runs_alone_and_matches_generate(serve, tmp_path, caplog):
    tokenizer = make_tokenizer()
    marks = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer.backend_tokenizer,
        eos_token="<|im_end|>",
        pad_token="<pad>",
        extra_special_tokens=marks,
    )
    template = (
        "{% for m in messages %}{% for p in m.content %}{{ p.text or '<start_of_image>' }}{% endfor %}{% endfor %}:"
    )
    pictures = transformers.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    processor = transformers.Gemma3Processor(pictures, tokenizer, template, image_seq_length=4)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.Gemma3Config(
        text_config=sizes
        | {"vocab_size": len(tokenizer), "num_key_value_heads": 1, "head_dim": 16, "initializer_range": 0.5},
        vision_config=sizes | {"image_size": 32, "patch_size": 8},
        mm_tokens_per_image=4,
        tie_word_embeddings=False,
        **{f"{name}_index": tokenizer.convert_tokens_to_ids(token) for name, token in marks.items()},
    )
    torch.manual_seed(0)
    model = transformers.Gemma3ForConditionalGeneration(config).eval()
    torch.nn.init.normal_(model.model.multi_modal_projector.mm_input_projection_weight)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)

    served, image = serve(tmp_path), media.image(tmp_path, "red")
    assert "one request at a time" in caplog.text
    inputs = processor(text=["<start_of_image>What?:"], images=[load_picture(image)], return_tensors="pt")
    expected = model.generate(**inputs, max_new_tokens=8, do_sample=False)[0, inputs["input_ids"].shape[1] :]
    with_image, text_alone = served.together([conversation(served, (image, "What?")), conversation(served, "What?")])
    assert with_image.text == served.backend._chat.decode(expected.tolist()) != text_alone.text


def test_the_check_passes_a_model_that_hears_and_fails_a_deaf_one(family_settings, tmp_path):
    clips = [media.clip(tmp_path, 1, seed).path for seed in range(2)]
    settings = family_settings("diva")
    assert harness.check_model(settings, audio=clips).passed
    weights = load_file(settings["parts"]["connector"])
    save_file(weights | {"projection.weight": 0 * weights["projection.weight"]}, tmp_path / "deaf.safetensors")
    deaf = harness.check_model(
        settings | {"parts": settings["parts"] | {"connector": tmp_path / "deaf.safetensors"}}, audio=clips
    )
    assert (deaf.perceives, deaf.batches, deaf.passed) == (False, True, False)
