"""Tiny random checkpoints of our own speech families, with the published files and key names spelled out."""

import argparse
import json

import joblib
import numpy as np
import torch
import transformers
from safetensors.torch import load_file, save_file
from sklearn.cluster import MiniBatchKMeans

from tests.support.checkpoints import make_adapter, make_checkpoint, make_tokenizer

WIDTH = 64


def _linear(name, outputs=WIDTH, inputs=WIDTH, bias=True):
    weights = {f"{name}.weight": torch.randn(outputs, inputs) / inputs**0.5}
    return weights | ({f"{name}.bias": 0.1 * torch.randn(outputs)} if bias else {})


def _norm(name, width=WIDTH):
    return {f"{name}.weight": 1 + 0.1 * torch.randn(width), f"{name}.bias": 0.1 * torch.randn(width)}


def _joined(parts):
    return {key: tensor for part in parts for key, tensor in part.items()}


def _fairseq_encoder(layers):
    weights = _norm("encoder.layer_norm") | {
        "encoder.pos_conv.0.weight_g": torch.rand(1, 1, 8),
        "encoder.pos_conv.0.weight_v": torch.randn(WIDTH, WIDTH // 4, 8),
        "encoder.pos_conv.0.bias": torch.zeros(WIDTH),
    }
    for layer in (f"encoder.layers.{number}" for number in range(layers)):
        linears = [*(f"self_attn.{name}_proj" for name in ("q", "k", "v", "out")), "fc1", "fc2"]
        weights |= {key: 0.3 * each for name in linears for key, each in _linear(f"{layer}.{name}").items()}
        weights |= _norm(f"{layer}.self_attn_layer_norm") | _norm(f"{layer}.final_layer_norm")
    return weights | _norm("layer_norm", 32) | _linear("post_extract_proj", inputs=32)


def _whisper(folder, mels):
    sizes = {
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", WIDTH))
    }
    ids = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 0)
    config = transformers.WhisperConfig(vocab_size=8, num_mel_bins=mels, d_model=WIDTH, init_std=0.2, **sizes, **ids)
    model = transformers.WhisperForConditionalGeneration(config)
    model.save_pretrained(folder / "whisper")
    transformers.WhisperFeatureExtractor(mels).save_pretrained(folder / "whisper")
    return model


def _language_model(folder, model_type="llama", special=(), plain=()):
    tokenizer = make_tokenizer()
    tokenizer.add_tokens(list(special), special_tokens=True)
    tokenizer.add_tokens(list(plain))
    make_checkpoint(folder / "llm", model_type, vocab_size=len(tokenizer), max_position_embeddings=4096)
    tokenizer.save_pretrained(folder / "llm")
    return folder / "llm"


def _as_pytorch_bin(llm, **more):
    torch.save(load_file(llm / "model.safetensors") | more, llm / "pytorch_model.bin")
    (llm / "model.safetensors").unlink()


def _settings(folder, **parts):
    return {"model": str(folder / "llm"), "parts": {name: str(folder / file) for name, file in parts.items()}}


def make_llama_omni(folder, second=False):
    headers = ("<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>")
    llm = _language_model(folder, "qwen2" if second else "llama", ("<speech>",) if second else headers)
    _whisper(folder, 128)
    encoder = _joined(
        _linear(f"blocks.0.{name}", bias=name != "attn.key")
        for name in ("attn.query", "attn.key", "attn.value", "attn.out", "mlp.0", "mlp.2")
    )
    encoder |= _joined(map(_norm, ("blocks.0.attn_ln", "blocks.0.mlp_ln", "ln_post")))
    encoder |= {"conv1.weight": torch.randn(WIDTH, 128, 3) / 10, "conv2.weight": torch.randn(WIDTH, WIDTH, 3) / 10}
    encoder |= {
        "conv1.bias": torch.zeros(WIDTH),
        "conv2.bias": torch.zeros(WIDTH),
        "positional_embedding": torch.randn(1500, WIDTH),
    }
    speech = {f"model.speech_encoder.{key}": tensor for key, tensor in encoder.items()} | _linear(
        "speech_generator.output_proj"
    )
    speech |= _linear("model.speech_projector.linear1", 96, 5 * WIDTH) | _linear(
        "model.speech_projector.linear2", inputs=96
    )

    language = load_file(llm / "model.safetensors")
    shards = {"model-00002-of-00002.safetensors": speech | {"lm_head.weight": language.pop("lm_head.weight")}}
    shards["model-00001-of-00002.safetensors"] = language
    (llm / "model.safetensors").unlink()
    for name, shard in shards.items():
        save_file(shard, llm / name, {"format": "pt"})
    index = {"weight_map": {key: name for name, shard in shards.items() for key in shard}}
    (llm / "model.safetensors.index.json").write_text(json.dumps(index))
    config = json.loads((llm / "config.json").read_text()) | {"speech_encoder": "large-v3", "speech_encoder_ds_rate": 5}
    config |= {
        "model_type": "omni2_speech2s_qwen2" if second else "omni_speech2s_llama",
        "architectures": ["OmniSpeech"],
    }
    (llm / "config.json").write_text(json.dumps(config))
    return _settings(folder, whisper="whisper")


def make_diva(folder):
    _language_model(folder)
    connector = {
        f"connector.{key}": each.clone() for key, each in _whisper(folder, 128).model.decoder.state_dict().items()
    }
    own = {"query_tokens": torch.randn(448, WIDTH), **_linear("projection")}
    save_file(connector | own, folder / "diva.safetensors")
    return _settings(folder, whisper="whisper", connector="diva.safetensors") | {"family": "diva"}


def make_salmonn(folder):
    _as_pytorch_bin(_language_model(folder), **{"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(16)})
    _whisper(folder, 80)
    beats, table = _fairseq_encoder(2) | _linear("predictor", 527), torch.randn(320, 2)
    beats["patch_embedding.weight"] = torch.randn(32, 1, 16, 16) / 16
    for layer in (f"encoder.layers.{number}.self_attn" for number in range(2)):
        beats |= _linear(f"{layer}.grep_linear", 8, WIDTH // 2) | {f"{layer}.grep_a": torch.rand(1, 2, 1, 1)}
        beats[f"{layer}.relative_attention_bias.weight"] = table
    config = dict.fromkeys(("deep_norm", "gru_rel_pos", "relative_position_embedding"), True) | {
        "activation_fn": "gelu"
    }
    config |= {
        "input_patch_size": 16,
        "embed_dim": 32,
        "conv_pos": 8,
        "conv_pos_groups": 4,
        "num_buckets": 320,
        "max_distance": 800,
    }
    config |= {
        "encoder_layers": 2,
        "encoder_embed_dim": WIDTH,
        "encoder_ffn_embed_dim": WIDTH,
        "encoder_attention_heads": 2,
    }
    torch.save({"cfg": config, "model": beats}, folder / "beats.pt")

    weights = _joined(map(_norm, ("ln_speech", "ln_audio", "speech_Qformer.bert.embeddings.LayerNorm")))
    weights |= _linear("speech_llama_proj") | {"speech_query_tokens": torch.randn(1, 1, WIDTH)}
    weights["speech_Qformer.bert.embeddings.position_ids"] = torch.arange(512)[None]
    for number in range(2):
        layer = f"speech_Qformer.bert.encoder.layer.{number}"
        for attention, inputs in (("attention", WIDTH), ("crossattention", 2 * WIDTH)):
            weights |= _joined(_linear(f"{layer}.{attention}.self.{name}", inputs=inputs) for name in ("key", "value"))
            weights |= _linear(f"{layer}.{attention}.self.query") | _linear(f"{layer}.{attention}.output.dense")
            weights |= _norm(f"{layer}.{attention}.output.LayerNorm")
        weights |= _linear(f"{layer}.intermediate_query.dense") | _linear(f"{layer}.output_query.dense")
        weights |= _norm(f"{layer}.output_query.LayerNorm")
        for name, outputs in (("q_proj", 128), ("v_proj", 64)):
            lora = f"llama_model.base_model.model.model.layers.{number}.self_attn.{name}"
            weights[f"{lora}.lora_A.default.weight"] = 0.1 * torch.randn(8, WIDTH)
            weights[f"{lora}.lora_B.default.weight"] = 0.1 * torch.randn(outputs, 8)
    torch.save({"model": weights, "epoch": 3}, folder / "salmonn.pth")
    return _settings(folder, whisper="whisper", beats="beats.pt", checkpoint="salmonn.pth") | {"family": "salmonn"}


def make_speechgpt(folder):
    units = [f"<{unit}>" for unit in range(50)]
    llm = _language_model(folder, plain=["<sosp>", "<eosp>", *units, "[Human]", "[SpeechGPT]", "<eoh>", "<eoa>"])
    make_adapter(llm, folder / "adapter")
    torch.save(load_file(folder / "adapter/adapter_model.safetensors"), folder / "adapter/adapter_model.bin")
    (folder / "adapter/adapter_model.safetensors").unlink()
    _as_pytorch_bin(llm)
    hubert = _fairseq_encoder(12) | _linear("final_proj") | _norm("feature_extractor.conv_layers.0.2", 32)
    hubert |= {"mask_emb": torch.ones(WIDTH), "label_embs_concat": torch.ones(4, WIDTH)}
    for number, kernel in enumerate((10, 3, 3, 3, 3, 2, 2)):
        hubert[f"feature_extractor.conv_layers.{number}.0.weight"] = torch.randn(32, 32 if number else 1, kernel) / 6
    arguments = argparse.Namespace(encoder_attention_heads=2, conv_pos=8, conv_pos_groups=4, normalize=False)
    torch.save({"args": arguments, "cfg": None, "model": hubert}, folder / "hubert.pt")
    points = np.random.default_rng(0).normal(size=(200, WIDTH)).astype(np.float32)
    joblib.dump(MiniBatchKMeans(len(units), random_state=0).fit(points), folder / "kmeans.bin")
    settings = {"family": "speechgpt", "adapter": str(folder / "adapter")}
    return _settings(folder, hubert="hubert.pt", kmeans="kmeans.bin") | settings
