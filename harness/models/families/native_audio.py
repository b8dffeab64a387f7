"""What the harness must know of a native audio model, beyond what its processor and chat template say."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.media import Kind

ADAPTER_WEIGHTS = "adapter_model.safetensors"
_ENCODER_KEYS = {"audio": r"audio|speech|sound|whisper", "image": r"vision|image_embd", "video": r"vision"}


@dataclass(frozen=True)
class NativeAudio:
    """With these defaults, the checkpoint's own processor and chat template do everything."""

    architectures: tuple[str, ...] = ()
    """Names that identify a checkpoint whose configuration has no `model_type` of its own."""
    spare_template: str | None = None
    """Used only if the checkpoint has no chat template."""
    clip_mark: str = ""
    """The text that stands for a clip in a turn, if the chat template does not place clips itself."""
    clips_follow_text: bool = False
    takes_system_with_audio: bool = True
    padded_placeholders: tuple[str, ...] = ()
    """The processor puts a blank line on each side of these tokens."""
    adapter: str | None = None
    """The checkpoint's subfolder with a LoRA that is on only for prompts with audio."""
    batches_clips: bool = False
    """Whether padding a clip to its neighbours' length leaves the encoder's output for it unchanged."""
    needs_vllm: bool = False
    needs_remote_code_on_vllm: bool = False
    clips_on_vllm: int | None = None
    """The most clips that vLLM takes in one prompt. The transformers backend takes any number."""
    caveat_on_vllm: str = ""
    """What a user must know before trusting the replies that vLLM gives to audio."""
    files_for_vllm: tuple[str, ...] = ()
    engine_args: Mapping[str, Any] = field(default_factory=dict)

    def adapter_in(self, config: Mapping[str, Any]) -> str | None:
        """The model's own LoRA, unless its config says that it has none, as later releases of Granite Speech do."""
        return self.adapter if config.get("has_lora_adapter", True) else None

    def own_files(self, backend: str, config: Mapping[str, Any]) -> list[str]:
        """The files of the model's repository that it needs beside its weights."""
        adapter = self.adapter_in(config)
        files = [Path(adapter, ADAPTER_WEIGHTS).as_posix()] if adapter else []
        return files + list(self.files_for_vllm if backend == "vllm" else ())


def has_encoder_for(kind: Kind, config: Mapping[str, Any]) -> bool:
    """Whether a configuration describes an encoder of this kind, whether or not the harness can run it."""
    # A model without the encoder may keep its siblings' token ids, as Gemma 4's larger sizes do.
    names = [key for key, value in config.items() if value and "token" not in key]
    names += [str(config.get("model_type")), *(config.get("embd_layer") or ())]
    names += [name.lower() for name in config.get("architectures") or ()]
    found = any(re.search(_ENCODER_KEYS[kind], name) for name in names)
    return found or (isinstance(thinker := config.get("thinker_config"), dict) and has_encoder_for(kind, thinker))
