import torch

from harness.models import Decoding, Message, Request
from tests.support import qwen_checkpoints as qwen
from tests.support import speech_checkpoints as speech

MAKERS = {
    "qwen2.5-omni": qwen.make_qwen25_omni,
    "qwen3-omni": qwen.make_qwen3_omni,
    "qwen2-audio": qwen.make_qwen2_audio,
    "llama-omni": speech.make_llama_omni,
    "llama-omni2": speech.make_llama_omni2,
    "salmonn": speech.make_salmonn,
    "diva": speech.make_diva,
    "speechgpt": speech.make_speechgpt,
}


def make_family(name, folder):
    torch.manual_seed(0)
    return MAKERS[name](folder)


def conversation(served, *turns, cap=8, **decoding):
    """Each turn is a text or a clip or picture, or a tuple of those. The model has answered all but the last."""
    messages = []
    for turn in turns:
        parts = turn if isinstance(turn, tuple) else (turn,)
        text = "".join(part for part in parts if isinstance(part, str))
        messages += [
            Message("user", text, tuple(p for p in parts if not isinstance(p, str))),
            Message("assistant", "The pool."),
        ]
    return Request(tuple(messages[:-1]), Decoding(cap, **decoding), formatting=served.deployment.formatting)
