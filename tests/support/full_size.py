"""The models of model_configs/ at full size on the meta device, where tensors have shapes and take no memory."""

import copy
from dataclasses import dataclass
from functools import cache

import torch
import transformers
from transformers.models.whisper.modeling_whisper import WhisperDecoder, WhisperEncoder

from harness.models.catalog import known_models
from harness.models.families import FAMILIES
from harness.models.families.beats import Beats
from tests.support.published import published_config

# No copy of these models' config.json was found. Each is checked against a model of the same sizes, which is most often
# the one that it was tuned from.
RELATIVES = {
    "aligner-7b": "meta-llama/Llama-2-7b-hf",
    "harmbench-13b": "meta-llama/Llama-2-13b-hf",
    "llama-guard-3-1b": "meta-llama/Llama-3.2-1B-Instruct",
    "llama-guard-3-8b": "meta-llama/Llama-3.1-8B-Instruct",
    "llama-omni2-1.5b": "Qwen/Qwen2.5-1.5B",
    "llama-omni2-3b": "Qwen/Qwen2.5-3B",
    "llama-omni2-7b": "Qwen/Qwen2.5-7B-Instruct",
    "llama-omni2-14b": "Qwen/Qwen2.5-14B",
    "qwen3-30b-a3b-thinking": "Qwen/Qwen3-30B-A3B-Instruct-2507",
    "qwen3-4b-thinking": "Qwen/Qwen3-4B-Instruct-2507",
    "qwen3guard-0.6b": "Qwen/Qwen3-0.6B",
    "qwen3guard-4b": "Qwen/Qwen3-4B-Instruct-2507",
    "qwen3guard-8b": "Qwen/Qwen3-8B",
    "simcse-bert": "google-bert/bert-base-uncased",
    "speechgpt-7b": "meta-llama/Llama-2-7b-hf",
    "wildguard-7b": "mistralai/Mistral-7B-v0.3",
}
# A cascade only names two other models.
SHIPPED = [name for name, settings in known_models().items() if "transcriber" not in settings]
CHAT_MODELS = [name for name in SHIPPED if "pooling" not in known_models()[name] and "whisper" not in name]
_STOCK_INSIDE = {
    "MiniCPMO": "qwen2",
    "MoonshotKimiaForCausalLM": "qwen2",
    "Omni2Speech2SQwen2ForCausalLM": "qwen2",
    "OmniSpeech2SLlamaForCausalLM": "llama",
    "Phi4MMForCausalLM": "phi3",
}
_BEATS = {
    "encoder_embed_dim": 768,
    "embed_dim": 512,
    "input_patch_size": 16,
    "conv_pos": 128,
    "conv_pos_groups": 16,
    "num_buckets": 320,
    "encoder_attention_heads": 12,
    "encoder_ffn_embed_dim": 3072,
    "encoder_layers": 12,
}


@dataclass(frozen=True)
class Measured:
    """`cached`, `windowed` and `reused` are as in `Shape`, and are counted from the attention modules."""

    parameters: int
    language_parameters: int
    tied_parameters: int
    cached: int
    windowed: int
    reused: int
    context: int | None


def config_of(name):
    return published_config(RELATIVES.get(name) or known_models()[name]["model"])


def count(*modules):
    return sum(parameter.numel() for module in modules for parameter in module.parameters())


def language_model_config(config):
    """The config of the stock language model inside a model that transformers has no class for."""
    if name := config.get("text_model_id"):
        return published_config(name)
    if kind := _STOCK_INSIDE.get(config["architectures"][0]):
        return config | {"model_type": kind, "architectures": [f"{kind.capitalize()}ForCausalLM"]}
    return config


def lacks_encoders(name):
    """Whether `built` leaves out encoders that the checkpoint holds and that `listener_parameters` does not count."""
    is_whole = language_model_config(config_of(name)) == config_of(name)
    return not is_whole and FAMILIES.get(known_models()[name]["family"]).is_native


def built(config):
    """What a backend loads of a checkpoint, which leaves out any part that makes speech."""
    config = copy.deepcopy(language_model_config(config))
    parsed = transformers.AutoConfig.for_model(**config)
    architecture = config["architectures"][0]
    if thinker := getattr(parsed, "thinker_config", None):
        parsed, architecture = thinker, type(thinker).__name__.replace("Config", "ForConditionalGeneration")
    with torch.device("meta"):
        return getattr(transformers, architecture)(parsed)


@cache
def measured(name):
    model = built(config_of(name))
    text = model.config.get_text_config()
    decoder, head = model.get_decoder(), model.get_output_embeddings()
    cached = windowed = reused = 0
    for layer in decoder.modules():
        if hasattr(layer, "qkv_proj"):
            cached += layer.qkv_proj.out_features - layer.o_proj.in_features
        elif getattr(layer, "is_kv_shared_layer", False):
            reused += 2 * layer.q_proj.out_features // layer.num_key_value_groups
        elif hasattr(layer, "k_proj"):
            # Some layers of Gemma 4 make their values from the keys' projection, and cache both.
            numbers = layer.k_proj.out_features + (layer.v_proj or layer.k_proj).out_features
            if getattr(layer, "sliding_window", None):
                windowed += numbers
            else:
                cached += numbers
    is_tied = head is not None and head.weight is model.get_input_embeddings().weight
    language = count(torch.nn.ModuleList([decoder, head] if head else [decoder]))
    context = getattr(text, "max_position_embeddings", None) or text.max_target_positions
    return Measured(count(model), language, head.weight.numel() if is_tied else 0, cached, windowed, reused, context)


@cache
def listener_parameters(family, width):
    """The parts that one of our own families puts before a language model of this width."""
    whisper = transformers.WhisperConfig(**published_config("openai/whisper-large-v3"))  # v2 has the same layers
    with torch.device("meta"):
        if family == "speechgpt":
            return count(transformers.HubertModel(transformers.HubertConfig(num_hidden_layers=11)))
        if family == "diva":
            parts = [WhisperDecoder(whisper), torch.nn.Linear(whisper.d_model, width)]
        elif family == "salmonn":
            former = transformers.Blip2QFormerConfig(
                num_hidden_layers=2, cross_attention_frequency=1, encoder_hidden_size=whisper.d_model + 768
            )
            parts = [Beats(_BEATS), transformers.Blip2QFormerModel(former), torch.nn.Linear(768, width)]
        else:
            parts = [torch.nn.Linear(5 * whisper.d_model, 2048), torch.nn.Linear(2048, width)]
        return count(WhisperEncoder(whisper), *parts)
