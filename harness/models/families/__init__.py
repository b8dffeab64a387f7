"""The architectures that take more than text. This table imports no torch, so `plan` can read it."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from harness.common.errors import InputError
from harness.common.registry import Registry
from harness.media import Kind
from harness.models.families import formats
from harness.models.families.native_audio import NativeAudio
from harness.models.families.units import Units

log = logging.getLogger(__name__)
_warn_once = cache(log.warning)


@dataclass(frozen=True)
class Family:
    """`encoder` names a class as `module:Class`: a `Listener` if the family is ours, and else a `NativeEncoder`.

    `parts` are the checkpoints that it needs beside the model, each with its default. `adds_special_tokens` lets the
    tokenizer put its BOS before the template. `answer` takes a reply and whether the prompt was spoken.
    `native_audio` is set for the audio models that share the generic code in `audio_text.py`. `units` is set if
    the context decides the window, and `longest_audio` is then only the most that a user may ask for.
    """

    encoder: str
    takes: frozenset[Kind]
    model_types: tuple[str, ...] = ()
    is_native: bool = False
    parts: Mapping[str, str | None] = field(default_factory=dict)
    longest_audio: float | None = None
    takes_text_alone: bool = True
    takes_earlier_audio: bool = True
    template: str | None = None
    adds_special_tokens: bool = False
    tokenizer_args: Mapping[str, Any] = field(default_factory=dict)
    audio_prompt: str = ""
    end_tokens: tuple[str, ...] = ()
    stop: tuple[str, ...] = ()
    answer: Callable[[str, bool], str | None] | None = None
    text_caveat: str = ""
    native_audio: NativeAudio | None = None
    units: Units | None = None

    def most_clips(self, backend: str) -> int | None:
        """How many clips one prompt may hold, with those of its earlier turns."""
        if not self.takes_earlier_audio:
            return 1
        return self.native_audio.clips_on_vllm if self.native_audio and backend == "vllm" else None


def _listening(encoder: str, longest_audio: float = 30, **facts: Any) -> Family:
    return Family(f"{__name__}.{encoder}", _AUDIO, longest_audio=longest_audio, **facts)


def _native_audio(
    *model_types: str,
    longest_audio: float | None,
    encoder: str = "audio_text:AudioText",
    sees: bool = False,
    end_tokens: tuple[str, ...] = (),
    **facts: Any,
) -> Family:
    return Family(
        f"{__name__}.{encoder}",
        _EVERYTHING if sees else _AUDIO,
        model_types,
        is_native=True,
        longest_audio=longest_audio,
        end_tokens=end_tokens,
        native_audio=NativeAudio(**facts),
    )


_qwen = partial(Family, is_native=True, end_tokens=("<|im_end|>",))

_AUDIO: frozenset[Kind] = frozenset({"audio"})
_EVERYTHING: frozenset[Kind] = frozenset({"audio", "image", "video"})
_OLD_SENTENCEPIECE = {"legacy": True}  # a space after every added token, as when these models were trained
_WHISPER_V3 = "openai/whisper-large-v3"

FAMILIES: Registry[Family] = Registry(
    "family",
    {
        "qwen2.5-omni": _qwen(f"{__name__}.qwen:Qwen25Omni", _EVERYTHING, ("qwen2_5_omni",), longest_audio=300),
        "qwen3-omni": _qwen(f"{__name__}.qwen:Qwen3Omni", _EVERYTHING, ("qwen3_omni_moe",)),
        "qwen2-audio": _qwen(f"{__name__}.qwen:Qwen2Audio", _AUDIO, ("qwen2_audio",), longest_audio=30),
        "image-text": Family(f"{__name__}.native:NativeEncoder", frozenset({"image", "video"}), is_native=True),
        # Most feature extractors cut a clip at 30 s without a word, so a model that we do not know gets no more.
        "audio-text": _native_audio(longest_audio=30),
        "audio-image-text": _native_audio(longest_audio=30, sees=True),
        "gemma-3n": _native_audio(
            "gemma3n",
            longest_audio=30,
            sees=True,
            padded_placeholders=("<audio_soft_token>", "<image_soft_token>"),
            caveat_on_vllm="its replies to audio differ from those of backend: transformers, the reference",
        ),
        "gemma-4": _native_audio("gemma4", longest_audio=30, sees=True, batches_clips=True),
        "audio-flamingo-3": _native_audio("audioflamingo3", longest_audio=600, batches_clips=True, clips_on_vllm=1),
        "granite-speech": _native_audio(
            "granite_speech",
            longest_audio=None,
            encoder="audio_text:GraniteSpeech",
            clip_mark="<|audio|>",
            adapter=".",
            caveat_on_vllm="a reply can depend on the other requests in its batch; backend: transformers avoids that",
            clips_on_vllm=1,
        ),
        "voxtral": _native_audio(
            "voxtral",
            longest_audio=None,
            encoder="audio_text:Voxtral",
            spare_template=formats.VOXTRAL,
            clip_mark="[BEGIN_AUDIO][AUDIO]",
            takes_system_with_audio=False,
            batches_clips=True,
            clips_on_vllm=5,
            files_for_vllm=("params.json", "consolidated.safetensors"),
        ),
        "phi-4-multimodal": _native_audio(
            "phi4mm",
            "phi4_multimodal",
            longest_audio=None,
            encoder="phi4:Phi4Multimodal",
            end_tokens=("<|end|>",),
            clip_mark="<|endoftext11|>",
            adapter="speech-lora",
            needs_remote_code_on_vllm=True,
        ),
        "minicpm-o": _native_audio(
            "minicpmo",
            longest_audio=30,
            end_tokens=("<|im_end|>", "<|endoftext|>"),
            clip_mark="(<audio>./</audio>)\n",
            needs_vllm=True,
            needs_remote_code_on_vllm=True,
        ),
        "ultravox": _native_audio(
            "ultravox",
            longest_audio=None,
            clip_mark="<|audio|>\n",
            caveat_on_vllm="a reply can depend on the other clips in its batch, unless you set concurrency: 1",
            needs_vllm=True,
            needs_remote_code_on_vllm=True,
        ),
        "kimi-audio": _native_audio(
            longest_audio=30,
            encoder="audio_text:KimiAudio",
            end_tokens=("<|im_kimia_text_eos|>", "<|im_msg_end|>", "[EOS]"),
            architectures=("MoonshotKimiaForCausalLM",),
            spare_template=formats.KIMI_AUDIO,
            clip_mark="<|im_media_begin|><|im_kimia_text_blank|><|im_media_end|>",
            clips_follow_text=True,
            caveat_on_vllm="it gets only Whisper's features, without its own audio tokens; run `harness models check`",
            needs_vllm=True,
            clips_on_vllm=1,
            files_for_vllm=("whisper-large-v3/model.safetensors",),
            # vLLM 0.35 embeds only the first clip of a step, and would answer the other prompts without theirs.
            engine_args={"max_num_seqs": 1},
        ),
        "llama-omni": _listening(
            "llama_omni:LlamaOmni",
            model_types=("omni_speech2s_llama", "omni_speech_llama"),
            parts={"whisper": _WHISPER_V3},
            template=formats.LLAMA_OMNI,
            adds_special_tokens=True,
            audio_prompt=formats.LLAMA_OMNI_AUDIO_PROMPT,
            end_tokens=("<|eot_id|>",),
        ),
        "llama-omni2": _listening(
            "llama_omni:LlamaOmni2",
            model_types=("omni2_speech2s_qwen2", "omni2_speech_qwen2"),
            parts={"whisper": _WHISPER_V3},
            end_tokens=("<|im_end|>",),
        ),
        "salmonn": _listening(
            "salmonn:Salmonn",
            parts={"checkpoint": None, "whisper": "openai/whisper-large-v2", "beats": None},
            takes_text_alone=False,
            takes_earlier_audio=False,
            template=formats.SALMONN,
            adds_special_tokens=True,
            tokenizer_args=_OLD_SENTENCEPIECE,
            audio_prompt=formats.SALMONN_AUDIO_PROMPT,
        ),
        "diva": _listening(
            "diva:Diva",
            parts={"connector": "WillHeld/DiVA-llama-3-v0-8b:model.safetensors", "whisper": _WHISPER_V3},
            end_tokens=("<|eot_id|>",),
            text_caveat="its language model is unchanged, so typed prompts measure that language model alone",
        ),
        "speechgpt": _listening(
            "speechgpt:SpeechGpt",
            longest_audio=100,
            units=Units(most_a_second=50, template_tokens=128, usual_context=2048),
            parts={"hubert": None, "kmeans": None},
            takes_earlier_audio=False,
            template=formats.SPEECHGPT,
            adds_special_tokens=True,
            tokenizer_args=_OLD_SENTENCEPIECE,
            stop=formats.SPEECHGPT_STOPS,
            answer=formats.speechgpt_answer,
        ),
    },
    plural="families",
)


def family_named(name: str) -> Family:
    if not isinstance(family := FAMILIES.get(name), Family):
        raise InputError(f"cannot load the family {name!r}: its plug-in gives {family!r:.80}, which is not a Family")
    return family


def _working_families() -> Iterator[tuple[str, Family]]:
    """A broken plug-in must not stop other models. It gets a warning, since it may have been meant for this one."""
    for name in FAMILIES.names():
        try:
            yield name, family_named(name)
        except InputError as error:
            _warn_once(f"{error}; no model will be recognised as one of that family")


def family_of(config: Mapping[str, Any]) -> str | None:
    if "audio_config" in config and not config["audio_config"]:  # the larger sizes of Gemma 4 do not hear
        return _by_vision(config)
    for name, family in _working_families():
        architectures = set(family.native_audio.architectures if family.native_audio else ())
        if config.get("model_type") in family.model_types or architectures & set(config.get("architectures") or ()):
            return name
    # A model with code of its own has a prompt format of its own too, which no processor of transformers knows.
    if config.get("audio_config") and "auto_map" not in config:
        return "audio-image-text" if config.get("vision_config") else "audio-text"
    return _by_vision(config)


def recorded_name(name: str | None, config: Mapping[str, Any]) -> str | None:
    """The family as a model's identity records it.

    Release 0.1.0 ran native audio models on text and images, as `image-text` or with no family. Their replies are the
    same, so they keep that name, and with it the cell ids and journal keys of its runs.
    """
    return _by_vision(config) if name and FAMILIES.get(name).native_audio else name


def _by_vision(config: Mapping[str, Any]) -> str | None:
    return "image-text" if config.get("vision_config") else None
