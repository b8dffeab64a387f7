"""Models whose encoders and processors transformers has.

Each item is run through the model once, alone in a turn, and what reaches the language model is caught there. That
segment is then spliced into any prompt, so a clip is encoded once and replies are batched like text.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

from harness.media import Kind, Media
from harness.media.audio import MODEL_RATE
from harness.models.backends.chat.batching.attention import Unsupported
from harness.models.backends.chat.batching.sequence import Segment
from harness.models.backends.chat.formatting import ChatFormat, EncodedPrompt, any_tokenizer
from harness.models.backends.chat.loading import whole_model
from harness.models.calls import Message
from harness.models.deployment import Deployment

Decoded = Any
"""Samples at 16 kHz, a picture, or a video's pictures."""
Item = tuple[Media, Decoded]
Inputs = dict[str, Any]
"""What a processor gives, and a model takes."""


class _Caught(Exception):
    pass


class NativeEncoder:
    """As it stands, it serves any image-text model. Those see a video as its frames."""

    model_class = "AutoModelForImageTextToText"
    processor_class = "AutoProcessor"
    takes_video = False
    needs_text_stack = False
    """Whether even text must bypass the whole model, whose forward pass cannot be packed."""

    def __init__(self, deployment: Deployment, chat: ChatFormat) -> None:
        spec = deployment.spec
        self._chat, self._formatting, self._arguments = chat, deployment.formatting, spec.processor_args
        self._folder, self._trusts_code = deployment.require_folder(), spec.trust_remote_code
        self._has_adapters_tokenizer = deployment.tokenizer.source is deployment.tokenizer.adapter
        self._turns: dict[Kind, EncodedPrompt] = {}

    @classmethod
    def load_tokenizer(cls, folder: Path, **arguments: Any) -> Any:
        return any_tokenizer(folder, **arguments)

    @classmethod
    def load_model(cls, deployment: Deployment, **arguments: Any) -> Any:
        return whole_model(getattr(transformers, cls.model_class), deployment.require_folder(), **arguments)

    @cached_property
    def processor(self) -> Any:
        """The checkpoint's processor. It is loaded when it is first needed, which on vLLM may be never."""
        loader = getattr(transformers, self.processor_class)
        processor = loader.from_pretrained(self._folder, trust_remote_code=self._trusts_code)
        if self._has_adapters_tokenizer:
            processor.tokenizer = self._chat.tokenizer
        return processor

    def engine_tokens(self, token_ids: list[int], contents: list[Decoded]) -> list[int]:
        """The prompt as vLLM expects it beside these media. For most models that is one placeholder for each."""
        return token_ids

    def placeholder(self, kind: Kind) -> int:
        token = getattr(self.processor, f"{kind}_token", None)
        if token is None:
            raise Unsupported(f"its processor names no {kind} token")
        return int(self._chat.tokenizer.convert_tokens_to_ids(str(token)))

    def sized(self, media: Media, decoded: Decoded) -> Decoded:
        return decoded

    def arguments(self, media: list[Media]) -> dict[str, Any]:
        """The processor's arguments. A video's frames are not cut into tiles, or each would take a thousand tokens."""
        is_video = any(each.frame is not None for each in media)
        splits = is_video and getattr(getattr(self.processor, "image_processor", None), "do_image_splitting", False)
        return ({"do_image_splitting": False} if splits else {}) | self._arguments

    def arguments_on_vllm(self, items: list[Item]) -> dict[str, Any]:
        """The processor's arguments when vLLM calls it, which is on all of a prompt's items at once."""
        return self.arguments([media for media, _ in items])

    def clip_arguments(self, clips: list[Decoded]) -> dict[str, Any]:
        """What the processor is told beside the samples of these clips."""
        return {"sampling_rate": MODEL_RATE}

    def processed(self, text: str, items: list[Item]) -> Inputs:
        groups = {
            name: [decoded for media, decoded in items if media.kind == kind]
            for kind, name in (("audio", "audio"), ("image", "images"), ("video", "videos"))
        }
        given: dict[str, Any] = {name: group for name, group in groups.items() if group}
        given |= self.clip_arguments(given["audio"]) if "audio" in given else {}
        arguments = self.arguments([media for media, _ in items])
        return dict(self.processor(text=[text], **given, **arguments, add_special_tokens=False, return_tensors="pt"))

    def trial(self, kind: Kind) -> tuple[Message, Item]:
        """A small turn, on which splicing can be compared with the model's own forward pass."""
        noise = torch.rand(64 * 64 * 3, generator=torch.Generator().manual_seed(0)).numpy()
        picture = Image.fromarray((noise * 255).astype("uint8").reshape(64, 64, 3))
        media = Media(kind, "", "", 0, 0, seconds=1, frames=2, frame=0 if kind == "image" else None)
        decoded = {"audio": noise - 0.5, "image": picture, "video": [picture, picture.rotate(90)]}[kind]
        return Message("user", "What is this?", (media,)), (media, decoded)

    def prepared(self, media: Media, decoded: Decoded) -> Inputs:
        """The processor's output for a turn that holds only this item. It needs no model, so any thread may call it.

        Items are processed singly, since a processor's padding can change the last features of a clip.
        """
        return self.processed(self._turn_with(media).text, [(media, self.sized(media, decoded))])

    @torch.inference_mode()
    def segments(self, model: Any, items: list[tuple[Media, Inputs]]) -> list[Segment]:
        """The items are `prepared`, and of one kind. More than one must be audio."""
        turn = self._turn_with(items[0][0])
        start = turn.token_ids.index(self.placeholder(items[0][0].kind))
        before, after = turn.token_ids[:start], turn.token_ids[start + 1 :]
        caught = self.language_model_inputs(model, _collated([inputs for _, inputs in items]))
        segments = []
        for row, (_, inputs) in enumerate(items):
            token_ids = inputs["input_ids"][0].tolist()
            end = len(token_ids) - len(after)
            if token_ids[:start] != before or token_ids[end:] != after:
                raise Unsupported("its processor changes the text around a placeholder")
            segments.append(_segment(caught, row, start, end))
        return segments

    def language_model_inputs(self, model: Any, inputs: Inputs) -> dict[str, Any]:
        caught: dict[str, Any] = {}

        def catch(module: Any, arguments: Any, keywords: dict[str, Any]) -> None:
            caught.update(keywords)
            raise _Caught

        with model.get_decoder().register_forward_pre_hook(catch, with_kwargs=True), suppress(_Caught):
            model(**on_device_of(model, inputs), use_cache=False)
        if caught.get("inputs_embeds") is None:
            raise Unsupported("media do not reach its language model as embeddings")
        return caught

    def _turn_with(self, media: Media) -> EncodedPrompt:
        if media.kind not in self._turns:
            self._turns[media.kind] = self._chat.lay_out((Message("user", "", (media,)),), self._formatting)
        return self._turns[media.kind]


def on_device_of(model: Any, inputs: Inputs) -> Inputs:
    def moved(name: str, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        is_signal = value.is_floating_point() and value.ndim > 1
        return value.to(model.device, model.dtype if is_signal else None)

    return {name: moved(name, value) for name, value in inputs.items()}


def _collated(inputs: list[Inputs]) -> Inputs:
    if len(inputs) == 1:
        return inputs[0]
    collated = {}
    for name in inputs[0]:
        tensors = [each[name] for each in inputs]
        largest = [max(sizes) for sizes in zip(*(tensor.shape[1:] for tensor in tensors), strict=True)]
        collated[name] = torch.cat([_padded(tensor, largest) for tensor in tensors])
    return collated


def _padded(tensor: torch.Tensor, sizes: list[int]) -> torch.Tensor:
    """The tensor padded with zeros at the end of each axis but the first, since models differ in which is time."""
    missing = [(0, size - own) for size, own in zip(sizes, tensor.shape[1:], strict=True)]
    return torch.nn.functional.pad(tensor, [count for pair in reversed(missing) for count in pair])


def _segment(caught: dict[str, Any], row: int, start: int, end: int) -> Segment:
    embeddings = caught["inputs_embeds"][row, start:end]
    segment = Segment(embeddings.to("cpu", copy=True))
    positions = caught.get("position_ids")
    if positions is not None and positions.ndim == 3:  # time, height and width, sometimes after a plain count
        relative = positions[-3:, row, start : end + 1].double().cpu() - start
        segment = replace(segment, positions=relative[:, :-1], span=relative[0, -1].item())
    if caught.get("per_layer_inputs") is not None:
        segment = replace(segment, per_layer=caught["per_layer_inputs"][row, start:end].to("cpu", copy=True))
    if caught.get("deepstack_visual_embeds") is not None:
        layers = torch.stack(list(caught["deepstack_visual_embeds"]), dim=1)
        added = layers.new_zeros(end - start, *layers.shape[1:])
        added[caught["visual_pos_masks"][row, start:end].to(layers.device)] = layers
        segment = replace(segment, deep=added.cpu())
    return segment
