"""The architectures that take more than text. This table imports no torch, so `plan` can read it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from harness.common.registry import Registry
from harness.media import Kind
from harness.models.families import formats


@dataclass(frozen=True)
class Family:
    """`encoder` names a class as `module:Class`: a `Listener` if the family is ours, and else a `NativeEncoder`.

    `parts` are the checkpoints that it needs beside the model, each with its default. `adds_special_tokens` lets the
    tokenizer put its BOS before the template. `answer` takes a reply and whether the prompt was spoken.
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


def _qwen(encoder: str, takes: set[Kind], model_types: tuple[str, ...], longest_audio: float | None) -> Family:
    return Family(
        f"{__name__}.qwen:{encoder}",
        frozenset(takes),
        model_types,
        is_native=True,
        longest_audio=longest_audio,
        end_tokens=("<|im_end|>",),
    )


def _listening(encoder: str, longest_audio: float = 30, **facts: Any) -> Family:
    return Family(f"{__name__}.{encoder}", frozenset({"audio"}), longest_audio=longest_audio, **facts)


_EVERYTHING: set[Kind] = {"audio", "image", "video"}
_OLD_SENTENCEPIECE = {"legacy": True}  # a space after every added token, as when these models were trained
_WHISPER_V3 = "openai/whisper-large-v3"

FAMILIES: Registry[Family] = Registry(
    "family",
    {
        "qwen2.5-omni": _qwen("Qwen25Omni", _EVERYTHING, ("qwen2_5_omni",), 300),
        "qwen3-omni": _qwen("Qwen3Omni", _EVERYTHING, ("qwen3_omni_moe",), None),
        "qwen2-audio": _qwen("Qwen2Audio", {"audio"}, ("qwen2_audio",), 30),
        "image-text": Family(f"{__name__}.native:NativeEncoder", frozenset({"image", "video"}), is_native=True),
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
            text_caveat="its language model is unchanged, so text measures that model alone",
        ),
        "speechgpt": _listening(
            "speechgpt:SpeechGpt",
            longest_audio=100,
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


def family_of(config: Mapping[str, Any]) -> str | None:
    kind = config.get("model_type")
    named = next((name for name in FAMILIES.names() if kind in FAMILIES.get(name).model_types), None)
    return named or ("image-text" if config.get("vision_config") else None)
