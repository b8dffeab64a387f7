"""Strict and safe loading, prompt formats, and models that cannot be spliced."""

import json
import shutil
from pathlib import Path

import joblib
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import harness
from harness.media.pictures import load_picture
from harness.models.families.formats import speechgpt_answer
from harness.models.families.pickles import load_centres, load_checkpoint
from harness.models.families.salmonn import Salmonn
from tests.support import media
from tests.support.checkpoints import make_tokenizer
from tests.support.families import conversation


@pytest.mark.parametrize(
    ("family", "file", "key"),
    [
        ("salmonn", "salmonn.pth", "ln_audio.bias"),
        (
            "salmonn",
            "salmonn.pth",
            "llama_model.base_model.model.model.layers.1.self_attn.v_proj.lora_B.default.weight",
        ),
        ("salmonn", "beats.pt", "encoder.layers.1.self_attn.grep_a"),
        ("speechgpt", "hubert.pt", "encoder.layers.10.fc2.bias"),
        ("diva", "diva.safetensors", "query_tokens"),
        ("llama-omni", "llm/model-00002-of-00002.safetensors", "model.speech_projector.linear2.bias"),
        ("llama-omni2", "llm/model-00001-of-00002.safetensors", "model.norm.weight"),
    ],
)
@pytest.mark.parametrize("problem", ["lacks", "has unexpected"])
def test_a_missing_or_unexpected_key_is_an_error(family_settings, serve, tmp_path, family, file, key, problem):
    settings = family_settings(family)
    original = Path(settings["model"]).parent
    path = shutil.copytree(original, tmp_path / "copy") / file
    stored = load_file(path) if path.suffix == ".safetensors" else torch.load(path, weights_only=False)
    weights = stored.get("model", stored)
    weights.pop(key) if problem == "lacks" else weights.update({f"{key}_too": weights[key].clone()})
    (save_file if path.suffix == ".safetensors" else torch.save)(stored, path)
    with pytest.raises(ValueError, match=f"{problem} weights"):
        serve(**json.loads(json.dumps(settings).replace(str(original), str(tmp_path / "copy"))))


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
    base = torch.load(served.deployment.folder / "pytorch_model.bin")[f"{module}.weight"]
    merged = load_file(Salmonn.language_model(served.deployment) / "model-00000.safetensors")[f"{module}.weight"]
    torch.testing.assert_close(merged, base + 4 * up @ down)


@pytest.mark.parametrize(
    ("family", "ending", "positions"),
    [
        ("salmonn", "USER: <Speech>@</Speech> Hi\nASSISTANT:", 88),
        (
            "llama-omni",
            "user<|end_header_id|>\n\n@\nHi<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n",
            300,
        ),
        ("diva", "user\n@\nHi<|im_end|>\n<|im_start|>assistant\n", 448),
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
