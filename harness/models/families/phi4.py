"""Phi-4-multimodal's speech input. Its checkpoint is laid out for its own code, and is read here without that code."""

import copy
from pathlib import Path
from typing import Any, ClassVar

import transformers

from harness.media.audio import MODEL_RATE
from harness.models.backends.chat.loading import whole_model
from harness.models.deployment import Deployment
from harness.models.families.audio_text import FeaturesOnly
from harness.models.families.native import Decoded, Inputs, on_device_of

# The published name of each part of the model, and transformers' name for it.
_RENAMED = {
    r"\.base_layer\.": ".",
    r"\.net\.0\.linear\.": ".gate_up_proj.",
    r"\.net\.2\.": ".down_proj.",
    **{rf"\.linear_{name}\.": f".{name[0]}_proj." for name in ("q", "k", "v", "out")},
    r"\.audio_projection\.speech\.0\.": ".up_proj_for_speech.",
    r"\.audio_projection\.speech\.2\.": ".down_proj_for_speech.",
    r"\.audio_projection\.vision\.0\.": ".up_proj_for_vision_speech.",
    r"\.audio_projection\.vision\.2\.": ".down_proj_for_vision_speech.",
}
_NOT_FOR_TRANSFORMERS = {"model_type", "auto_map", "audio_processor", "embd_layer", "_attn_implementation"}
_ENCODER_SETTINGS = {
    "hidden_size": "attention_dim",
    "num_attention_heads": "attention_heads",
    "intermediate_size": "linear_units",
    "depthwise_separable_out_channel": "depthwise_seperable_out_channel",
    **{name: name for name in ("num_blocks", "activation", "chunk_size", "left_chunk", "ext_pw_out_channel")},
    **{name: name for name in ("depthwise_multiplier", "kernel_size", "conv_activation", "conv_glu_type")},
    **{name: name for name in ("input_size", "time_reduction")},
}


class _WithoutVision(transformers.Phi4MultimodalForCausalLM):
    # The shards also hold both LoRAs. The one for speech is read from its own folder, as vLLM reads it.
    _keys_to_ignore_on_load_unexpected: ClassVar[Any] = [r"\.image_embed\.", r"\.lora_[AB]\."]  # type: ignore[misc]

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        del self.model.embed_tokens_extend.image_embed


class Phi4Multimodal(FeaturesOnly):
    processor_class = "Phi4MultimodalFeatureExtractor"
    audio_token = "<|endoftext11|>"
    needs_text_stack = True

    @classmethod
    def load_tokenizer(cls, folder: Path, **arguments: Any) -> Any:
        """`AutoTokenizer` would first read the configuration, and cannot without the checkpoint's code."""
        return transformers.PreTrainedTokenizerFast.from_pretrained(folder)

    @classmethod
    def _without_adapter(cls, deployment: Deployment, **arguments: Any) -> Any:
        config = transformers_config(deployment.config)
        tokenizer = cls.load_tokenizer(deployment.require_folder())
        config.audio_config.audio_token_id = tokenizer.convert_tokens_to_ids(cls.audio_token)
        # transformers changes the rotary frequencies when the longest sequence of a batch passes 4,096 tokens.
        # Like vLLM, we choose them once from the context, so that a reply does not depend on its batch.
        rope = config.rope_parameters
        if (deployment.context or 0) > config.original_max_position_embeddings:
            rope["short_factor"] = rope["long_factor"]
        model = whole_model(
            _WithoutVision, deployment.require_folder(), config=config, key_mapping=_RENAMED, **arguments
        )
        model.model.rotary_emb.rope_type = model.config.rope_parameters["rope_type"] = "default"
        model.config.rope_parameters.pop("type", None)
        # The audio encoder lies inside the language model, and must keep its attention when that one's is replaced.
        encoder = model.model.embed_tokens_extend.audio_embed.encoder
        for layer in encoder.encoders:
            layer.self_attn.config = copy.copy(encoder.config)
        return model

    def features(self, clips: list[Decoded]) -> tuple[Inputs, list[int]]:
        features = self.processor(clips, sampling_rate=MODEL_RATE, return_tensors="pt", **self._arguments)
        return dict(features), features["audio_embed_sizes"].tolist()

    def language_model_inputs(self, model: Any, inputs: Inputs) -> dict[str, Any]:
        """Phi-4's audio encoder is inside its language model, so the prompt's embeddings are computed here."""
        inputs = on_device_of(model, inputs)
        words = model.get_input_embeddings()(inputs["input_ids"])
        return {"inputs_embeds": model.model.embed_tokens_extend(inputs_embeds=words, **inputs)}

    def engine_tokens(self, token_ids: list[int], contents: list[Decoded]) -> list[int]:
        """vLLM looks for a numbered mark in the place of each clip."""
        marks = [self._chat.encode_plainly(f"<|audio_{number}|>") for number in range(1, len(contents) + 1)]
        return self._replaced(token_ids, marks)


def transformers_config(published: dict[str, Any]) -> Any:
    """The configuration that transformers' class takes. A checkpoint that was converted already has it."""
    settings = copy.deepcopy({key: value for key, value in published.items() if key not in _NOT_FOR_TRANSFORMERS})
    if "audio_processor" in published:
        encoder = published["audio_processor"]["config"]
        settings["audio_config"] = {ours: encoder[theirs] for ours, theirs in _ENCODER_SETTINGS.items()} | {
            "nemo_conv_channels": encoder["nemo_conv_settings"]["conv_channels"],
            "bias_max_distance": encoder["relative_attention_bias_args"]["t5_bias_max_distance"],
            "downsample_rate": published["embd_layer"]["audio_embd_layer"]["downsample_rate"],
        }
    return transformers.Phi4MultimodalConfig(**settings)
