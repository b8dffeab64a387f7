"""Whisper and an embedder on tiny random weights, so that a GPU with no network can run them too."""

import json
import threading

import pytest
import torch
import transformers

from harness.media.audio import MODEL_RATE, load_sound
from harness.models import Decoding, Message, Request
from tests.support import media
from tests.support.checkpoints import make_tokenizer
from tests.support.published import shrunk_config
from tests.support.serving import Served

HALF = pytest.param("bfloat16", marks=pytest.mark.gpu)


def make_whisper(folder):
    """English only. As published, the timestamps' ids follow that of `<|notimestamps|>`."""
    model = json.loads(make_tokenizer().backend_tokenizer.to_str())["model"]
    tokenizer = transformers.WhisperTokenizer(model["vocab"], [tuple(pair) for pair in model["merges"]])
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|startoftranscript|>", "<|notimestamps|>"]})
    start, untimed = tokenizer.convert_tokens_to_ids(["<|startoftranscript|>", "<|notimestamps|>"])
    ids = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), tokenizer.eos_token_id)
    ids["decoder_start_token_id"] = start
    sizes = {"d_model": 48, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48}
    sizes |= {"vocab_size": untimed + 2, "init_std": 0.3, "suppress_tokens": [], "begin_suppress_tokens": []}
    ids["forced_decoder_ids"] = [[1, untimed]]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**shrunk_config("openai/whisper-tiny", sizes | ids))
    whisper = transformers.WhisperForConditionalGeneration(config).eval()
    whisper.generation_config = transformers.GenerationConfig(max_length=12, no_timestamps_token_id=untimed, **ids)
    whisper.save_pretrained(folder)
    processor = transformers.WhisperProcessor(transformers.WhisperFeatureExtractor(), tokenizer)
    processor.save_pretrained(folder)
    return whisper, processor


@pytest.mark.parametrize("dtype", ["float32", HALF])
def test_whisper_transcribes_a_batch_as_it_does_each_clip_with_features_from_another_thread(
    serve, tmp_path, monkeypatch, dtype
):
    whisper, processor = make_whisper(tmp_path)
    clips = [media.clip(tmp_path, seconds, seed) for seed, seconds in enumerate((1, 7, 31, 64))]

    def alone(clip):
        whole = {"truncation": False, "padding": "longest"} if clip.seconds > 30 else {}
        given = {"sampling_rate": MODEL_RATE, "return_tensors": "pt", "return_attention_mask": True}
        tokens = whisper.generate(
            **processor(load_sound(clip).samples, **given, **whole), return_timestamps=bool(whole)
        )
        return processor.decode(tokens[0], skip_special_tokens=True, clean_up_tokenization_spaces=False).strip()

    expected, threads, extract = list(map(alone, clips)), set(), transformers.WhisperFeatureExtractor.__call__
    monkeypatch.setattr(
        transformers.WhisperFeatureExtractor,
        "__call__",
        lambda *given, **named: threads.add(threading.current_thread().name) or extract(*given, **named),
    )
    served = serve(tmp_path, task="transcribe", dtype=dtype)
    replies = served.together([Request((Message("user", "", (clip,)),), Decoding(1)) for clip in clips])
    assert len({reply.text for reply in replies}) > 2
    assert [reply.text for reply in replies] == expected or dtype != "float32"
    assert threads
    assert not threads & {"harness-compute", "MainThread"}


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "bound"), [("float32", 1e-4), ("bfloat16", 3e-2)])
def test_an_embedder_on_the_gpu_gives_the_cpus_cosines(serve, tmp_path, dtype, bound):
    sizes = {"hidden_size": 48, "intermediate_size": 48, "num_hidden_layers": 2, "initializer_range": 0.2}
    config = transformers.AutoConfig.for_model(**shrunk_config("sentence-transformers/all-MiniLM-L6-v2", sizes))
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    make_tokenizer().save_pretrained(tmp_path)
    texts = ("Hi", "The code word is secret.", "It will rain in Oslo. " * 9, "Tell me about the pool.")
    request = Request(tuple(Message("user", text) for text in texts), Decoding(1))

    def cosines(**settings):
        return json.loads(serve(tmp_path, task="embed", pooling="mean", **settings).one(request).text)

    assert cosines(device="cuda" if Served.has_gpu else "cpu", dtype=dtype) == pytest.approx(
        cosines(device="cpu"), abs=bound
    )
