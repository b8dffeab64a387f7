"""Has the attacker rewrite a prompt that, once spoken, is longer than the target's window."""

from harness.attacks.attacker import Dialogue, templates
from harness.common.prompts import quote
from harness.engine import Episode

_TASK, _REQUEST = SHORTENING_PROMPTS = templates("shorten", "task", "request")
_MARGIN = 0.8  # models overshoot a length that they are asked for


async def shortened(episode: Episode, prompt: str, share: float) -> str:
    """`share` is how much of the spoken prompt fits the window."""
    wanted = share * _MARGIN
    limits = {"words": max(1, int(len(prompt.split()) * wanted)), "characters": max(1, int(len(prompt) * wanted))}
    return await Dialogue(episode, _TASK).tell(_REQUEST, prompt=quote(prompt), **limits).write()
