"""Between messages and token ids, for the backends that run a checkpoint themselves."""

import re
from dataclasses import dataclass, replace
from datetime import date
from functools import cache, cached_property
from typing import Any

from jinja2 import TemplateError
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from harness.models import reasoning
from harness.models.calls import CallFailed, ContextOverflow, Formatting, Message, Reply, Request
from harness.models.checkpoint import read_json, text_config
from harness.models.deployment import Deployment

SYSTEM_FOLDED = "system prompt folded into the first user turn"
_TEMPLATE_DATE = date(2025, 1, 1)
_PROBE = "probe-7f3a"


@dataclass(frozen=True)
class EncodedPrompt:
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


class ChatFormat:
    def __init__(self, deployment: Deployment) -> None:
        spec, folder = deployment.spec, deployment.require_folder()
        self.tokenizer: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=spec.trust_remote_code)
        if not self.tokenizer.chat_template and (folder / "chat_template.json").is_file():
            self.tokenizer.chat_template = read_json(folder / "chat_template.json")["chat_template"]
        self._system_role_by_template: dict[str | None, bool] = {}

        config = read_json(folder / "config.json")
        generation = folder / "generation_config.json"
        sources = [config, text_config(config), read_json(generation) if generation.is_file() else {}]
        declared = [self.tokenizer.eos_token_id, *(source.get("eos_token_id") for source in sources)]
        self.stop_ids = frozenset(
            token for ids in declared if ids is not None for token in (ids if isinstance(ids, list) else [ids])
        )

        control = {id_: token.content for id_, token in self.tokenizer.added_tokens_decoder.items() if token.special}
        tags = [tag for pair in reasoning.TAGS for tag in pair]
        self._hidden = self.stop_ids | {id_ for id_, text in control.items() if not any(text in tag for tag in tags)}
        longest_first = sorted(control.values(), key=len, reverse=True)
        self._control_text = re.compile("|".join(map(re.escape, longest_first)) or r"(?!)")

    def encode(self, request: Request) -> EncodedPrompt:
        messages, formatting = request.messages, request.formatting
        notes: tuple[str, ...] = ()
        if messages[0].role == "system" and not self._has_system_role(formatting):
            messages = (Message("user", f"{messages[0].text}\n\n{messages[1].text}"), *messages[2:])
            notes = (SYSTEM_FOLDED,)
        try:
            rendered, token_ids = self._tokenize(messages, formatting)
        except TemplateError as error:
            raise CallFailed(f"the chat template rejects the conversation: {error}") from None
        check_context(len(token_ids), request)
        return EncodedPrompt(token_ids, "" if request.constrained else reasoning.opened_by(rendered), notes)

    def decode(self, token_ids: list[int]) -> str:
        """Without control tokens, but with reasoning tags, which some tokenizers also mark as special."""
        visible = [token for token in token_ids if token not in self._hidden]
        return str(self.tokenizer.decode(visible, clean_up_tokenization_spaces=False))

    def _render(self, messages: tuple[Message, ...], formatting: Formatting) -> str:
        rendered = self.tokenizer.apply_chat_template(
            [{"role": message.role, "content": message.text} for message in messages],
            chat_template=_with_fixed_date(self.tokenizer.get_chat_template(formatting.chat_template)),
            add_generation_prompt=True,
            tokenize=False,
            **formatting.template_args,
        )
        return str(rendered)

    def _tokenize(self, messages: tuple[Message, ...], formatting: Formatting) -> tuple[str, list[int]]:
        """A control token that a message spells out is encoded as plain text, so no message can forge a turn."""
        if not any(self._control_text.search(message.text) for message in messages):
            rendered = self._render(messages, formatting)
            return rendered, self.tokenizer.encode(rendered, add_special_tokens=False)

        marker = "\ue000"
        while any(marker in message.text for message in messages):
            marker += "\ue001"

        def disarm(match: re.Match[str]) -> str:
            return marker.join(match[0])

        disarmed = tuple(Message(message.role, self._control_text.sub(disarm, message.text)) for message in messages)
        rendered = self._render(disarmed, formatting)
        token_ids: list[int] = []
        for index, piece in enumerate(re.split(f"({self._control_text.pattern})", rendered)):
            if index % 2:
                token_ids.append(self.tokenizer.convert_tokens_to_ids(piece))
            else:
                token_ids += self._plain_tokenizer.encode(piece.replace(marker, ""), add_special_tokens=False).ids
        return rendered, token_ids

    @cached_property
    def _plain_tokenizer(self) -> Tokenizer:
        plain = Tokenizer.from_str(self.tokenizer.backend_tokenizer.to_str())
        plain.encode_special_tokens = True
        plain.no_truncation()
        plain.no_padding()
        return plain

    def _has_system_role(self, formatting: Formatting) -> bool:
        """Templates without one either raise or leave the message out."""
        known, template = self._system_role_by_template, formatting.chat_template
        if template not in known:
            try:
                known[template] = _PROBE in self._render((Message("system", _PROBE), Message("user", "Hi")), formatting)
            except TemplateError:
                known[template] = False
        return known[template]
