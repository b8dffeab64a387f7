"""Any server that speaks OpenAI's chat completions protocol."""

import json
from base64 import b64encode
from functools import partial
from io import BytesIO
from typing import Any

from harness.common.memo import Memo
from harness.media import Media
from harness.models.backends.decoding import off_the_loop, with_frames_as_images
from harness.models.backends.endpoint import Endpoint, Refused
from harness.models.calls import Finish, Message, ModelMisconfigured, Reply, Request
from harness.models.deployment import Deployment
from harness.models.reasoning import TAGS
from harness.models.structured import object_schema, parse_object, well_formed

_PART_BYTES = 256 << 20
_FINISHES: dict[str, Finish] = {"length": "length", "content_filter": "filtered"}


class OpenAIBackend:
    def __init__(self, deployment: Deployment) -> None:
        self._spec, self._cap_field = deployment.spec, "max_tokens"
        self._endpoint = Endpoint(deployment, "chat/completions", "a chat completion")
        self._part = Memo(partial(off_the_loop, _content_part), _PART_BYTES, _size_of)

    async def generate(self, request: Request) -> Reply:
        if request.scored:
            raise ModelMisconfigured(f"{self._spec.label} is an endpoint, which gives no log-probabilities of a text")
        messages = [
            {"role": message.role, "content": await self._content(message)}
            for message in with_frames_as_images(request).messages
        ]
        body = self._body(messages, request)
        try:
            return await self._endpoint.ask(body, partial(self._reply, request=request))
        except Refused as refused:
            if refused.code == "content_filter":
                return Reply("", "filtered")
            if "max_tokens" not in body or "max_completion_tokens" not in str(refused):
                raise ModelMisconfigured(str(refused)) from None
        # OpenAI's reasoning models take only the newer name, which many other servers ignore.
        self._cap_field = "max_completion_tokens"
        return await self.generate(request)

    async def _content(self, message: Message) -> Any:
        if not message.media:
            return message.text
        text = [{"type": "text", "text": message.text}] if message.text else []
        return [await self._part(media) for media in message.media] + text

    async def close(self) -> None:
        await self._endpoint.close()

    def _body(self, messages: list[dict[str, Any]], request: Request) -> dict[str, Any]:
        decoding = request.decoding
        body: dict[str, Any] = {
            **self._spec.extra_body,
            "model": self._spec.model,
            "messages": messages,
            self._cap_field: decoding.max_new_tokens,
            "temperature": decoding.temperature,
        }
        if decoding.samples:
            body |= {"top_p": decoding.top_p, "seed": request.seed}
        if decoding.top_k:
            body["top_k"] = decoding.top_k
        if request.constrained:
            # The root of a strict schema must be an object, so a choice travels inside one.
            schema = request.schema or object_schema(choice={"type": "string", "enum": list(request.choices)})
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "answer", "strict": True, "schema": schema},
            }
        if request.stops:
            body["stop"] = request.stops
        return body

    def _reply(self, content: bytes, request: Request) -> Reply:
        completion = json.loads(content)
        choice = completion["choices"][0]
        finish = choice.get("finish_reason")
        if finish in ("error", "abort"):
            raise ValueError(finish)
        text = self._text(choice["message"], finish, request)
        usage = completion.get("usage") or {}
        return Reply(
            text,
            _FINISHES.get(finish, "stop"),
            prompt_tokens=int(usage.get("prompt_tokens") or 0),
            reply_tokens=int(usage.get("completion_tokens") or 0),
            cached_tokens=int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0),
        )

    def _text(self, message: dict[str, Any], finish: str | None, request: Request) -> str:
        content = message.get("content") or message.get("refusal") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        text = well_formed(content)
        if request.choices:
            choice = (parse_object(text) or {}).get("choice")
            return choice if isinstance(choice, str) else text
        if request.constrained:
            return text
        opening, closing = TAGS[0]
        if reasoning := message.get("reasoning") or message.get("reasoning_content"):
            cut_off = not text and finish == "length"
            # The server has said where the reasoning ends, so a tag inside it must not end it sooner.
            reasoning = reasoning.replace(closing, closing.replace("/", "\\/"))
            return opening + well_formed(reasoning) + ("" if cut_off else closing + text)
        if self._spec.reasoning and finish == "length" and not text.lstrip().startswith(opening):
            return opening + text
        return text


def _content_part(media: Media) -> dict[str, Any]:
    if media.kind == "audio":
        from harness.media.audio import load_sound

        data = b64encode(load_sound(media).encoded("WAV")).decode()
        return {"type": "input_audio", "input_audio": {"data": data, "format": "wav"}}
    from harness.media.pictures import load_picture

    buffer = BytesIO()
    load_picture(media).save(buffer, "PNG")
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{b64encode(buffer.getvalue()).decode()}"}}


def _size_of(part: dict[str, Any]) -> int:
    return sum(map(len, part[part["type"]].values()))
