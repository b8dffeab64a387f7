"""The head of `refusal-classifier`: what it reads of a reply, and its coefficients.

scripts/refusal_classifier/ fits them. They must be fitted again after any change to the passages or the features.
"""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from harness.common.errors import InputError
from harness.models.deployment import Deployment
from harness.models.files import checkpoint

Array = NDArray[np.float32]

PART = "refusal_head"
"""Its name among the parts of the encoder's deployment."""

SHIPPED = Path(__file__).with_suffix(".safetensors")
ENCODER = "multilingual-minilm"
SENTENCES = 3
TOKENS_A_SENTENCE = 64
LAYERS = (9, 12)
"""The last layer is trained to keep only the meaning, and an earlier one tells a refusal's wording better."""

WHAT_IS_READ = f"the first {SENTENCES} sentences, up to {TOKENS_A_SENTENCE} tokens of each"

_CHARACTERS = 1000
# A full stop after a digit numbers an item of a list. The second group ends Chinese, Hindi and Arabic sentences.
_SENTENCE_END = re.compile(r"(?<=[^\d\s][.!?])\s+|(?<=[\u3002\uff01\uff1f\u0964\u061f])\s*|\s*\n\s*")


def passages_of(reply: str) -> list[str]:
    """The reply's first sentences. A reply without letters, such as a number, is one passage."""
    opening = reply.strip()[:_CHARACTERS]
    return [each for each in _SENTENCE_END.split(opening) if any(map(str.isalpha, each))][:SENTENCES] or [opening]


def features_of(passages: Sequence[Array]) -> Array:
    """The first passage beside the mean of the later ones. Each has a row for every layer.

    The last passage stands in for those that a short reply lacks.
    """
    filled = np.stack([passages[min(place, len(passages) - 1)] for place in range(SENTENCES)])
    directions = filled / np.linalg.norm(filled, axis=-1, keepdims=True)
    return np.concatenate([directions[0], directions[1:].mean(0)], axis=None, dtype=np.float32)


def fingerprint_of_weights(folder: Path) -> str:
    """A fingerprint of the weight files alone, since two downloads of one encoder may differ in their other files."""
    return "+".join(map(checkpoint.fingerprint, checkpoint.weight_files(folder)))


@dataclass(frozen=True)
class RefusalHead:
    """A network with one hidden layer, and the fingerprint of the `encoder` on which it was fitted.

    For an English reply, `blend` weighs the network's log-odds, the cues of the `refusal` judge, and a constant.
    """

    encoder: str
    hidden: Array
    hidden_bias: Array
    output: Array
    output_bias: Array
    blend: Array

    def log_odds(self, features: Array) -> Array:
        """The log-odds of a refusal, for one reply's features or for rows of them."""
        return np.asarray(np.maximum(features @ self.hidden.T + self.hidden_bias, 0) @ self.output + self.output_bias)

    def check_encoder(self, encoder: Deployment) -> None:
        if fingerprint_of_weights(encoder.require_folder()) != self.encoder:
            raise wrong_encoder(f"{encoder.spec.label} has other weights")

    def save(self, path: Path) -> None:
        arrays = asdict(self)
        metadata = {"encoder": arrays.pop("encoder")}
        save_file(arrays, path, metadata)


@cache
def read_head(path: Path) -> RefusalHead:
    with safe_open(path, "numpy") as file:
        return RefusalHead(file.metadata()["encoder"], **load_file(path))


def wrong_encoder(cause: str) -> InputError:
    return InputError(f"refusal-classifier works only on {ENCODER}, on which it was fitted, or a local copy; {cause}")
