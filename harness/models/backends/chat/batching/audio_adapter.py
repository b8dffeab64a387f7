"""A LoRA that is on only for prompts with audio, in a batch that also holds prompts without."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from harness.models.families.native_audio import ADAPTER_WEIGHTS

_MODULE = re.compile(r"layers\.\d+\.(.+)\.lora_")


class AdapterGate(torch.nn.Module):
    """It stands before the LoRA of every layer, and gives it zeros at the positions for which it is off.

    Outside `open_at`, as when the whole model runs on a prompt with audio, the LoRA is on everywhere.
    """

    _adapted: torch.Tensor | None = None

    @contextmanager
    def open_at(self, adapted: torch.Tensor | None, device: torch.device) -> Iterator[None]:
        """`adapted` is a mask of the shape (1, positions), or None to turn the LoRA off."""
        self._adapted = torch.zeros(1, 1, dtype=torch.bool, device=device) if adapted is None else adapted
        try:
            yield
        finally:
            self._adapted = None

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return states if self._adapted is None else states * self._adapted.to(states.device)[..., None]


def add_audio_adapter(decoder: Any, folder: Path) -> None:
    """Give the layers of a language model the LoRA in `folder`, behind one gate."""
    import peft
    from peft.tuners.lora import LoraLayer

    # Each checkpoint has its own prefix, and its `target_modules` may also match names in the audio encoder.
    weights = {name[name.index("layers.") :]: each for name, each in load_file(folder / ADAPTER_WEIGHTS).items()}
    config = peft.LoraConfig.from_pretrained(str(folder))
    config.target_modules = r"layers\.\d+\.({})".format("|".join({_MODULE.split(name)[1] for name in weights}))
    peft.inject_adapter_in_model(config, decoder)
    report: Any = peft.set_peft_model_state_dict(decoder, weights)
    if lacking := [name for name in report.missing_keys if ".lora_" in name]:
        raise ValueError(f"the audio LoRA in {folder} lacks weights, such as {min(lacking)}")
    gate = AdapterGate()
    for layer in decoder.modules():
        if isinstance(layer, LoraLayer):
            layer.lora_dropout.update(dict.fromkeys(layer.lora_dropout, gate))
