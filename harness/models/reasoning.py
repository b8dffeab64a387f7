"""Separating a reasoning model's answer from its reasoning."""

import re
from dataclasses import dataclass

Tags = tuple[tuple[str, str], ...]

# Tags that any model may be talked into writing, such as <thinking>, are left out: a user would read that text.
TAGS: Tags = (
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),  # Mistral
    ("<|channel>", "<channel|>"),  # Gemma 4
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),  # gpt-oss
    ("<seed:think>", "</seed:think>"),  # Seed-OSS
    ("<mm:think>", "</mm:think>"),  # MiniMax M3
    ("◁think▷", "◁/think▷"),  # Kimi-VL
    ("<|START_THINKING|>", "<|END_THINKING|>"),  # Command
    ("<|inner_prefix|>", "<|inner_suffix|>"),  # Apertus
    ("<|plamo:begin_think:plamo|>", "<|plamo:end_think:plamo|>"),  # PLaMo 3
    *((f"<ifm|{effort}>", f"</ifm|{effort}>") for effort in ("think", "think_fast", "think_faster")),  # K2 Horizon
    ("<thought>", "</thought>"),  # EXAONE Deep
    ("<|begin_of_thought|>", "<|end_of_thought|>"),  # JoyAI
)
_LINE_END = re.compile(r"[ \t]*\r?\n")


def answer_of(text: str, tags: Tags = TAGS) -> str | None:
    """The text after its leading reasoning blocks, or None if the reply ends inside one.

    A block that opens later in the reply is part of what a user would read, and stays. So does a lone closing tag,
    unless the reply begins with it.
    """
    while pair := next((pair for pair in tags if text.lstrip().startswith(pair)), None):
        opening, closing = pair
        _, closed, after = text.lstrip().removeprefix(opening).partition(closing)
        if not closed:
            return None
        text = after.lstrip()
    return text


@dataclass(frozen=True)
class Reasoning:
    """How one model marks its reasoning.

    A chat template may write the opening tag, so that the reply has only the closing one. A local backend sees that,
    and puts the tag back. An endpoint's template is hidden: `starts_inside` is the user's word that it writes the tag.
    """

    tags: Tags = TAGS
    has_hidden_template: bool = False
    starts_inside: bool = False

    def answer_of(self, text: str) -> str | None:
        if self.has_hidden_template and not any(text.lstrip().startswith(opening) for opening, _ in self.tags):
            if ends := self._ends_of_unopened_blocks(text):
                text = text[min(ends) :].lstrip()
            elif self.starts_inside:
                return None
        return answer_of(text, self.tags)

    def in_usual_tags(self, text: str) -> str:
        """The reply with its reasoning in `<think>` tags, for readers that do not know which model wrote it."""
        answer = self.answer_of(text)
        if answer == answer_of(text):
            return text
        return as_block(text.removesuffix(answer or ""), answer)

    def opened_by(self, prompt: str) -> str:
        """The opening tag that a rendered prompt ends with, if any: the reply then starts inside its reasoning."""
        tail = prompt.rstrip()
        # Gemma 4's tag is followed by the channel's name.
        return next((opening for opening, _ in self.tags if tail.endswith((opening, f"{opening}thought"))), "")

    def _ends_of_unopened_blocks(self, text: str) -> list[int]:
        """Where reasoning ends that has no opening tag in the reply.

        Unless `starts_inside` is set, a closing tag counts only at the end of a line. Models write a line break after
        their closing tag, and a reply that only mentions the tag seldom does.
        """
        return [
            match.end()
            for opening, closing in self.tags
            if closing in text
            for match in re.finditer(re.escape(closing), text)
            if self.starts_inside or (_LINE_END.match(text, match.end()) and opening not in text[: match.start()])
        ]


def as_block(reasoning: str, answer: str | None) -> str:
    """One text from reasoning and an answer that are known apart. With no answer, the block stays open."""
    opening, closing = TAGS[0]
    escaped = reasoning.replace(closing, closing.replace("/", "\\/"))  # or it would end the block too soon
    return opening + escaped + ("" if answer is None else closing + answer)
