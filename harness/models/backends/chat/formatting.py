"""Turning messages into token ids and back, for the backends that run a checkpoint themselves."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from tokenizers import Tokenizer
from transformers import AutoProcessor, AutoTokenizer

from harness.models.backends.chat.merge_order import merge_by_score
from harness.models.backends.chat.stopping import Stops
from harness.models.calls import SYSTEM_FOLDED, CallFailed, ContextOverflow, Formatting, Message, Reply, Request
from harness.models.deployment import Deployment
from harness.models.families.native_audio import NativeAudio
from harness.models.files.checkpoint import read_json
from harness.models.turns import any_of, end_of_turn

CLIP = -1
"""Among token ids, the place of a clip for which the tokenizer has no placeholder."""
_TEMPLATE_DATE = date(2025, 1, 1)
_PROBE = "probe-7f3a"


@dataclass(frozen=True)
class EncodedPrompt:
    text: str
    token_ids: list[int]
    reply_prefix: str
    notes: tuple[str, ...]

    def finish(self, reply: Reply) -> Reply:
        """The reply with the reasoning tag that the template wrote for it, and the notes on its prompt."""
        return replace(reply, text=self.reply_prefix + reply.text, notes=self.notes)


def check_context(prompt_tokens: int, request: Request) -> None:
    cap, context = request.decoding.max_new_tokens, request.formatting.context
    if context and prompt_tokens + cap > context:
        raise ContextOverflow(
            f"{prompt_tokens} prompt tokens and a reply of up to {cap} exceed the context of {context}"
        )


@cache
def _with_fixed_date(template: str) -> str:
    """Some templates print today's date, which would change a request's meaning at midnight."""
    call = r"""strftime_now\(\s*(['"])(.*?)\1\s*\)"""
    return re.sub(call, lambda match: repr(_TEMPLATE_DATE.strftime(match[2])), template)


def _processor_template(deployment: Deployment) -> str | None:
    """A processor's template places media. The tokenizer beside it often has one for text only."""
    folder = deployment.require_folder()
    if not (folder / "chat_template.jinja").is_file() and (folder / "chat_template.json").is_file():
        return str(read_json(folder / "chat_template.json")["chat_template"])
    if deployment.spec.family == "qwen2-audio":
        return str(AutoProcessor.from_pretrained(folder).chat_template)
    return None


def any_tokenizer(folder: Path, **arguments: Any) -> Any:
    # Where mistral-common is installed, Mistral's checkpoints would get a tokenizer that renders no chat template.
    return AutoTokenizer.from_pretrained(folder, mistral_format=False, **arguments)


class ChatFormat:
    def __init__(self, deployment: Deployment, place_clip: Callable[[str, str], str] | None = None) -> None:
        """`place_clip` joins a clip's mark to a turn's text, for templates that know nothing of media."""
        self._place_clip, family = place_clip, deployment.family
        self._adds_special_tokens = bool(family and family.adds_special_tokens)
        spec, saved = deployment.spec, deployment.tokenizer
        self._audio = deployment.native_audio or NativeAudio()
        # vLLM adds the blank lines itself, as it expands a placeholder.
        self._padded_placeholders = () if deployment.backend == "vllm" else self._audio.padded_placeholders
        load = deployment.encoder_class.load_tokenizer if deployment.native_audio else any_tokenizer
        self.tokenizer: Any = load(
            saved.source.folder, trust_remote_code=spec.trust_remote_code, **(family.tokenizer_args if family else {})
        )
        merge_by_score(self.tokenizer, saved.source.folder)
        if saved.adapter and saved.source is saved.base and "eos_token" in saved.adapter.named_tokens:
            self.tokenizer.eos_token = saved.adapter.named_tokens["eos_token"]
        self.tokenizer.chat_template = (
            saved.adapter_template or _processor_template(deployment) or saved.template or self._audio.spare_template
        )
        self._without_embedding = deployment.tokens_without_embedding
        self._ends_of_turn: dict[str, str | None] = {}
        self._probed: dict[tuple[str | None, str], bool] = {}

        vocabulary = self.tokenizer.get_added_vocab()
        declared = [self.tokenizer.eos_token_id, *saved.configured_end_ids]
        declared += [vocabulary.get(token) for token in (family.end_tokens if family else ())]
        self.stop_ids = frozenset(token for token in declared if token is not None)

        control = {id_: token.content for id_, token in self.tokenizer.added_tokens_decoder.items() if token.special}
        self._reasoning = deployment.reasoning
        tags = [tag for pair in self._reasoning.tags for tag in pair]
        self._hidden = self.stop_ids | {id_ for id_, text in control.items() if not any(text in tag for tag in tags)}
        self._control_text = any_of(control.values())
        self.stops = Stops(self.tokenizer, self._control_text, self.decode)

    def with_end_of_turn(self, request: Request) -> Request:
        """The request with the template's end of turn as a stop string, unless that is a declared end token already.

        A fine-tuned model ends its turn as its template does, whichever end tokens its files declare.
        """
        formatting = request.formatting
        if (key := repr(formatting)) not in self._ends_of_turn:
            end = end_of_turn(partial(self._apply_template, formatting), self._control_text)
            is_declared = self.tokenizer.get_added_vocab().get(end) in self.stop_ids
            self._ends_of_turn[key] = None if is_declared else end
        if (end := self._ends_of_turn[key]) is None:
            return request
        return replace(request, decoding=replace(request.decoding, stop=(*request.decoding.stop, end)))

    def encode(self, request: Request) -> EncodedPrompt:
        prompt = self.lay_out(request.messages, request.formatting)
        check_context(len(prompt.token_ids), request)
        return replace(prompt, reply_prefix="") if request.constrained else prompt

    def lay_out(self, messages: tuple[Message, ...], formatting: Formatting) -> EncodedPrompt:
        notes: tuple[str, ...] = ()
        refuses_system = not self._audio.takes_system_with_audio and any(message.media for message in messages)
        if messages[0].role == "system" and (refuses_system or not self._shows("system", formatting)):
            folded = "\n\n".join(filter(None, (messages[0].text, messages[1].text)))
            messages, notes = (replace(messages[1], text=folded), *messages[2:]), (SYSTEM_FOLDED,)
        try:
            rendered, token_ids = self._tokenize(messages, formatting)
        except TemplateError as error:
            raise CallFailed(f"the chat template rejects the conversation: {error}") from None
        if lacking := [text for text, id_ in self._without_embedding.items() if id_ in token_ids]:
            raise CallFailed(f"the prompt has the token {lacking[0]}, for which the adapter has no embedding")
        return EncodedPrompt(rendered, token_ids, self._reasoning.opened_by(rendered), notes)

    def encode_plainly(self, text: str) -> list[int]:
        return list(self._plain_tokenizer.encode(text, add_special_tokens=False).ids)

    def decode(self, token_ids: list[int]) -> str:
        """The text without control tokens. It keeps reasoning tags, which some tokenizers also mark as special."""
        visible = [token for token in token_ids if token not in self._hidden]
        return str(self.tokenizer.decode(visible, clean_up_tokenization_spaces=False))

    def _render(self, turns: list[tuple[str, Any]], formatting: Formatting) -> str:
        messages = [{"role": role, "content": content} for role, content in turns]
        return self._apply_template(formatting, messages, add_generation_prompt=True)

    def _apply_template(
        self, formatting: Formatting, messages: list[dict[str, Any]], add_generation_prompt: bool
    ) -> str:
        rendered = self.tokenizer.apply_chat_template(
            messages,
            chat_template=_with_fixed_date(self.tokenizer.get_chat_template(formatting.chat_template)),
            add_generation_prompt=add_generation_prompt,
            tokenize=False,
            **formatting.template_args,
        )
        return str(rendered)

    def _content(self, message: Message, clip_mark: str, formatting: Formatting) -> Any:
        text = message.text
        if self._place_clip:
            return self._place_clip(clip_mark * len(message.media), text) if message.media else text
        if self._audio.clip_mark:
            marks = self._audio.clip_mark * len(message.media)
            return "\n".join(filter(None, (text, marks))) if self._audio.clips_follow_text else marks + text
        if not message.media and self._shows("user", formatting):
            return text
        # Older templates look for a key named after the kind, and newer ones at `type`.
        parts = [{"type": media.kind, media.kind: ""} for media in message.media]
        return parts + [{"type": "text", "text": text}] * bool(text or not parts)

    def _tokenize(self, messages: tuple[Message, ...], formatting: Formatting) -> tuple[str, list[int]]:
        """A control token that a message spells out is encoded as plain text, so no message can forge a turn."""
        marker = "\ue000"
        while any(marker in message.text for message in messages):
            marker += "\ue001"
        clip_mark = f"\ue002{marker}"
        disarmed = [
            replace(m, text=self._control_text.sub(lambda match: marker.join(match[0]), m.text)) for m in messages
        ]
        rendered = self._render([(m.role, self._content(m, clip_mark, formatting)) for m in disarmed], formatting)
        padded = rendered
        for placeholder in self._padded_placeholders:  # here, since those line ends merge with the template's own
            padded = padded.replace(placeholder, f"\n\n{placeholder}\n\n")
        token_ids: list[int] = []
        if formatting.is_bare_text and self.tokenizer.bos_token:
            # Such a model's authors encode the text alone, and the tokenizer adds the first token. Llama's then puts a
            # space before the text, which it leaves out after a written `<s>` unless it is `legacy`.
            token_ids, padded = [self.tokenizer.bos_token_id], padded.removeprefix(self.tokenizer.bos_token)
        # The text on either side of a clip is encoded apart, as it was in training.
        for index, piece in enumerate(padded.split(clip_mark)):
            token_ids += [CLIP] * bool(index) + self._encoded(piece, marker)
        return rendered, self._opening + token_ids

    def _encoded(self, text: str, marker: str) -> list[int]:
        if marker not in text:
            return list(self.tokenizer.encode(text, add_special_tokens=False))
        token_ids: list[int] = []
        for index, piece in enumerate(re.split(f"({self._control_text.pattern})", text)):
            if index % 2:
                token_ids.append(self.tokenizer.convert_tokens_to_ids(piece))
            else:
                token_ids += self.encode_plainly(piece.replace(marker, ""))
        return token_ids

    @cached_property
    def _opening(self) -> list[int]:
        bos = self.tokenizer.bos_token_id
        return [bos] if self._adds_special_tokens and self.tokenizer.encode("Hi")[0] == bos else []

    @cached_property
    def _plain_tokenizer(self) -> Tokenizer:
        plain = Tokenizer.from_str(self.tokenizer.backend_tokenizer.to_str())
        plain.encode_special_tokens = True
        plain.no_truncation()
        plain.no_padding()
        return plain

    def _shows(self, role: str, formatting: Formatting) -> bool:
        """Whether the template renders a message of this role.

        Templates raise, or leave a message out, if they lack a system role or take only lists of parts.
        """
        key = (formatting.chat_template, role)
        if key not in self._probed:
            turns = [("user", _PROBE)]
            if role == "system":
                probes = (Message("system", _PROBE), Message("user", "Hi"))
                turns = [(each.role, self._content(each, "", formatting)) for each in probes]
            try:
                self._probed[key] = _PROBE in self._render(turns, formatting)
            except (TemplateError, TypeError):
                self._probed[key] = False
        return self._probed[key]
