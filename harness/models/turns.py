"""How a chat template opens and ends the assistant's turn, found by rendering short conversations."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

Render = Callable[[list[dict[str, Any]], bool], str]
"""Takes the messages and `add_generation_prompt`."""

_QUESTION, _THOUGHT, _ANSWER, _FOLLOW_UP = "probe-question", "probe-thought", "probe-answer", "probe-follow-up"
_SYSTEM = {"role": "system", "content": "probe-system"}
_TURNS = [
    {"role": "user", "content": _QUESTION},
    {"role": "assistant", "content": _ANSWER},
    {"role": "user", "content": _FOLLOW_UP},
]
_WITH_REASONING = [_TURNS[0], _TURNS[1] | dict.fromkeys(("reasoning", "reasoning_content", "thinking"), _THOUGHT)]
_TRAINING_MARK = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")
_TAG = re.compile(r"<[^<>\s]+>")
# A plain word could be part of any sentence. One on a new line is safe to stop at, as are [INST], ### Human: and USER:.
_UNLIKE_PROSE = re.compile(r"\n.*\w|\[\S+\]|## ?\w+:|[A-Z]{4,}:")


def any_of(tokens: Iterable[str]) -> re.Pattern[str]:
    longest_first = sorted(tokens, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)) or r"(?!)")


def renderer(template: str, variables: Mapping[str, Any]) -> Render:
    """Render a chat template without transformers, whose import would make `plan` take seconds longer."""

    def render(messages: list[dict[str, Any]], add_generation_prompt: bool) -> str:
        usual = {"bos_token": "<s>", "eos_token": "</s>", "tools": None, "strftime_now": str}
        given = {"messages": messages, "add_generation_prompt": add_generation_prompt}
        return str(_compiled(template).render({**usual, **variables, **given}))

    return render


@cache
def _compiled(template: str) -> Any:
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    # `generation` is transformers' own tag. It prints its body, as `with` does.
    return environment.from_string(_TRAINING_MARK.sub(r"\1\2with\3", template))


def syntax_error_in(template: str) -> str | None:
    from jinja2 import TemplateSyntaxError

    try:
        _compiled(template)
    except TemplateSyntaxError as error:
        return f"line {error.lineno}: {error.message}"
    return None


def drops_messages(render: Render) -> bool:
    """Whether the template renders a prompt without its text, as one for ShareGPT's `from` and `value` does."""
    rendered = [each for count in (1, 2) for each in _renderings(render, _TURNS[:count], add_generation_prompt=True)]
    return bool(rendered) and not any(_QUESTION in each or _ANSWER in each for each in rendered)


def unwritten_opening(render: Render, eos_token: str) -> str | None:
    """What the template puts between a question and its answer, if it leaves that out when the model is to answer.

    Llama 2's and Mistral's templates need no generation prompt, since the user's turn ends in all that is needed.
    A classifier's template ends in an instruction of its own.
    """
    prompt = _shown(render, _TURNS[:1], add_generation_prompt=True)
    between = _after(_QUESTION, _shown(render, _TURNS), until=_ANSWER)
    if not prompt or between is None or prompt != _shown(render, _TURNS[:1]):
        return None
    written, needed = ("".join(text.split()) for text in (_after(_QUESTION, prompt) or "", between))
    if not needed.startswith(written):
        written = written.removesuffix(eos_token)  # some templates end every conversation with it
    names_the_speaker = needed.startswith(written) and re.search(r"\w", needed.removeprefix(written))
    return between if names_the_speaker else None


def end_of_turn(render: Render, special_tokens: re.Pattern[str]) -> str | None:
    """The special token with which the template ends the assistant's turn, or else the text that does.

    None if the same mark also ends the reasoning, as in gpt-oss and Solar Open, which declare other end tokens.
    """
    end = _mark_after_answer(render, special_tokens)
    is_harmony = end == "<|end|>" and special_tokens.fullmatch("<|channel|>")  # its template may not render reasoning
    after_reasoning = _after(_THOUGHT, _shown(render, _WITH_REASONING), until=_ANSWER) or ""
    return None if end is None or is_harmony or end in after_reasoning else end


def _mark_after_answer(render: Render, special_tokens: re.Pattern[str]) -> str | None:
    whole = _shown(render, _TURNS)
    before_user = _after(_ANSWER, whole, until=_FOLLOW_UP)
    if before_user is None:
        return None
    last = (_after(_ANSWER, _shown(render, _TURNS[:2])) or "").rstrip()
    # Some templates end every conversation in the same way, such as with a generation prompt.
    ends_the_turn = before_user.startswith(last) or last != (_after(_FOLLOW_UP, whole) or "").rstrip()
    ending = last if last and ends_the_turn else before_user
    if marker := _TAG.match(ending.lstrip()):
        is_closing_tag = marker[0].startswith("</")  # as in `</answer><|im_end|>`
        if not (is_closing_tag and special_tokens.search(ending)):
            return marker[0]
    if token := special_tokens.search(ending):
        return token[0]
    return ending.rstrip() if _UNLIKE_PROSE.search(ending) else None


def _after(probe: str, rendered: str, until: str | None = None) -> str | None:
    _, found, rest = rendered.partition(probe)
    if not found or (until and until not in rest):
        return None
    return rest.partition(until)[0] if until else rest


def _shown(render: Render, turns: list[dict[str, str]], *, add_generation_prompt: bool = False) -> str:
    """The rendered turns, or nothing if the template does not take them."""
    rendered = _renderings(render, turns, add_generation_prompt=add_generation_prompt)
    return next((each for each in rendered if turns[-1]["content"] in each), "")


def _renderings(render: Render, turns: list[dict[str, str]], *, add_generation_prompt: bool) -> list[str]:
    """Some templates raise an error without a system message, so they get one."""
    return _in_each_form(render, turns, add_generation_prompt) or _in_each_form(
        render, [_SYSTEM, *turns], add_generation_prompt
    )


def _in_each_form(render: Render, turns: list[dict[str, str]], add_generation_prompt: bool) -> list[str]:
    """The turns rendered with each content as a string, and as a list of parts. Some templates take only one form."""
    as_strings: list[dict[str, Any]] = [dict(turn) for turn in turns]
    as_parts = [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in as_strings]
    rendered = []
    for messages in (as_strings, as_parts):
        with suppress(Exception):  # a template may raise anything; a real request then reports it
            rendered.append(render(messages, add_generation_prompt))
    return rendered
