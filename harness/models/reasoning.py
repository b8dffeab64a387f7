"""Separating a reasoning model's answer from its reasoning."""

TAGS = (
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),  # Mistral
    ("<|channel>", "<channel|>"),  # Gemma 4
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),  # gpt-oss
)


def answer_of(text: str) -> str | None:
    """The text after a leading reasoning block, or None if the reply ends inside that block.

    A lone closing tag ends a block that the chat template opened. A block that opens later in the reply is
    part of what a user would read, and stays.
    """
    for opening, closing in TAGS:
        before, closed, after = text.partition(closing)
        opened = before.lstrip().startswith(opening)
        if closed and (opened or opening not in before):
            answer = after.lstrip()
            return answer_of(answer) if answer.startswith(opening) else answer
        if opened:
            return None
    return text


def opened_by(prompt: str) -> str:
    """The opening tag that a rendered prompt ends with, if any: the reply then starts inside its reasoning."""
    tail = prompt.rstrip()
    return next((opening for opening, _ in TAGS if tail.endswith(opening)), "")
