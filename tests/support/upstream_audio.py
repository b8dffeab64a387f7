"""Each native audio model as its documentation runs it: its own processor and `generate`, with none of our code."""

import base64
from pathlib import Path

import pytest
import torch
import transformers

from harness.media.audio import load_sound
from harness.media.pictures import load_picture
from harness.models.files.checkpoint import read_json


class Upstream:
    def __init__(self, folder):
        self.folder = Path(folder)
        (architecture,) = read_json(self.folder / "config.json")["architectures"]
        self.model = getattr(transformers, architecture).from_pretrained(folder, dtype="float32")
        self.processor = self._processor()

    def _processor(self):
        return transformers.AutoProcessor.from_pretrained(self.folder)

    def _part(self, media):
        content = load_sound(media).samples if media.kind == "audio" else load_picture(media)
        return {"type": media.kind, media.kind: content}

    def _inputs(self, request):
        chat = [
            {"role": m.role, "content": [*map(self._part, m.media), *[{"type": "text", "text": m.text}] * bool(m.text)]}
            for m in request.messages
        ]
        wanted = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
        return self.processor.apply_chat_template(chat, **wanted)

    def generate(self, request, ends):
        """The prompt's length, the logits after it, and the greedy tokens."""
        inputs = self._inputs(request)
        settings = {"max_new_tokens": request.decoding.max_new_tokens, "do_sample": False, "eos_token_id": list(ends)}
        with torch.no_grad():
            output = self.model.generate(
                **inputs, **settings, use_cache=True, output_logits=True, return_dict_in_generate=True
            )
        length = inputs["input_ids"].shape[1]
        return length, output.logits[0][0], output.sequences[0, length:].tolist()


class Voxtral(Upstream):
    def _processor(self):
        pytest.importorskip("mistral_common")
        return super()._processor()

    def _part(self, media):
        return {"type": "audio", "base64": base64.b64encode(Path(media.path).read_bytes()).decode()}


class GraniteSpeech(Upstream):
    """The user writes the audio token into the turn."""

    def _inputs(self, request):
        chat = [
            {"role": m.role, "content": self.processor.audio_token * len(m.media) + m.text} for m in request.messages
        ]
        text = self.processor.tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        clips = [load_sound(each).samples for each in request.media]
        return self.processor(text=text, audio=clips or None, return_tensors="pt")


class Phi4Multimodal(GraniteSpeech):
    """On a converted checkpoint. The user also turns the LoRA on for a prompt with audio."""

    def _processor(self):
        self.model.load_adapter(str(self.folder / "speech-lora"))
        roles = {"image_token": "<|endoftext10|>", "audio_token": "<|endoftext11|>"}
        return transformers.Phi4MultimodalProcessor(
            transformers.Phi4MultimodalImageProcessor(),
            transformers.Phi4MultimodalFeatureExtractor(),
            transformers.AutoTokenizer.from_pretrained(self.folder, extra_special_tokens=roles),
        )

    def _inputs(self, request):
        (self.model.enable_adapters if request.media else self.model.disable_adapters)()
        return super()._inputs(request)


def upstream_of(family, folder):
    own = {"voxtral": Voxtral, "granite-speech": GraniteSpeech, "phi-4-multimodal": Phi4Multimodal}
    return own.get(family, Upstream)(folder)
