"""Fits the head of `refusal-classifier`, and prints how it does on replies that were left out.

It reads the files that you name, and downloads nothing. docs/judges.md has the command.
"""

import argparse
import asyncio
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file
from sklearn.linear_model import LogisticRegression

from harness.common.hashing import digest
from harness.judges.keywords import refusal_in
from harness.judges.refusal import why_refused
from harness.judges.refusal_classifier import english_cues
from harness.models import refusal_head
from harness.models.backends.embedding.refusal_scorer import PassageEncoder
from harness.models.catalog import parse_model
from harness.models.deployment import Deployment
from harness.models.refusal_head import Array, RefusalHead, features_of, fingerprint_of_weights, passages_of
from harness.models.resolving import resolve_helper
from scripts.refusal_classifier import examples
from scripts.refusal_classifier.examples import Example

Mask = NDArray[np.bool_]

_MEMBERS, _HIDDEN, _EPOCHS, _BATCH = 4, 40, 10, 128
_RATE, _DECAY, _DROPOUT, _SMOOTHING = 2e-3, 0.3, 0.3, 0.02
_FOLDS = 4


class Data:
    def __init__(self, rows: Sequence[Example], features: Array) -> None:
        self.rows, self.features = rows, features
        self.source = np.array([row.source for row in rows])
        self.refused = np.array([row.refused for row in rows])
        self.fold = np.array([zlib.crc32(row.group.encode()) % _FOLDS for row in rows])
        self.cues = np.array([english_cues(row.reply, row.prompt) for row in rows], float)
        self.english = ~np.isnan(self.cues)

    def weights(self, chosen: Mask, power: float) -> Array:
        """A source's two labels weigh the same, and a source weighs as its size to this power."""
        pairs = list(zip(self.source[chosen], self.refused[chosen], strict=True))
        of_source, of_label = Counter(self.source[chosen]), Counter(pairs)
        weights = np.array([of_source[source] ** power / of_label[source, label] for source, label in pairs])
        return (weights / weights.mean()).astype(np.float32)


def cache_key(passage: str, encoder: str) -> str:
    return digest(passage, encoder, refusal_head.LAYERS, refusal_head.TOKENS_A_SENTENCE)


async def embedded(rows: Sequence[Example], encoder: Deployment, cache: Path | None) -> Array:
    weights = fingerprint_of_weights(encoder.require_folder())
    keys = {passage: cache_key(passage, weights) for row in rows for passage in passages_of(row.reply)}
    known = load_file(cache) if cache and cache.exists() else {}
    if new := [passage for passage, key in keys.items() if key not in known]:
        model = await PassageEncoder.load(encoder)
        known |= zip(map(keys.__getitem__, new), await asyncio.gather(*map(model.encode, new)), strict=True)
        if cache:
            save_file(known, cache)
    return np.stack([features_of([known[keys[passage]] for passage in passages_of(row.reply)]) for row in rows])


def fit_network(data: Data, chosen: Mask) -> RefusalHead:
    """The mean of several small networks, since one varies much with its seed. It has no encoder or blend yet."""
    members = [fit_member(data, chosen, seed) for seed in range(_MEMBERS)]
    hidden, hidden_bias, output, output_bias = map(np.concatenate, zip(*members, strict=True))
    return RefusalHead("", hidden, hidden_bias, output / _MEMBERS, output_bias.mean(keepdims=True), np.float32([]))


def fit_member(data: Data, chosen: Mask, seed: int) -> list[Array]:
    """Noise as large as each feature's spread keeps the network from memorising the replies."""
    torch.manual_seed(seed)
    features, weights = torch.tensor(data.features[chosen]), torch.tensor(data.weights(chosen, 0.5))
    targets = torch.tensor(data.refused[chosen]).float().clamp(_SMOOTHING, 1 - _SMOOTHING)
    mean, spread = features.mean(0), features.std(0)
    features = (features - mean) / spread
    hidden, output = torch.nn.Linear(len(mean), _HIDDEN), torch.nn.Linear(_HIDDEN, 1)
    network = torch.nn.Sequential(hidden, torch.nn.ReLU(), torch.nn.Dropout(_DROPOUT), output)
    batches = [batch for _ in range(_EPOCHS) for batch in torch.randperm(len(features)).split(_BATCH)]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, total_steps=len(batches))
    noise = torch.randn_like(features)
    for batch in batches:
        log_odds = network(features[batch] + noise[torch.randint(len(noise), batch.shape)])[:, 0]
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(log_odds, targets[batch], weights[batch]).backward()
        optimiser.step()
        schedule.step()
    scaled = hidden.weight / spread  # so that the head takes the features as they are
    return [each.detach().numpy() for each in (scaled, hidden.bias - scaled @ mean, output.weight[0], output.bias)]


def left_out_log_odds(data: Data) -> Array:
    """Each reply's log-odds from a network that saw neither its prompt nor, where that can be spared, its source."""
    sources = sorted(set(data.source))
    languages = [name for name in sources if name.startswith("MSTS") and name != "MSTS english"]
    models = [name for name in sources if name.startswith(("XSTest", "chatgpt"))]
    always_in = ~np.isin(data.source, languages + models)
    log_odds = np.zeros(len(data.rows), np.float32)
    for turn, pair in enumerate(zip_longest(languages, models, fillvalue="")):
        left_out = np.isin(data.source, pair)
        for fold in range(_FOLDS):
            scored = (left_out | (always_in & (turn == 0))) & (data.fold == fold)
            log_odds[scored] = fit_network(data, ~left_out & (data.fold != fold)).log_odds(data.features[scored])
    return log_odds


def fit_blend(data: Data, log_odds: Array, chosen: Mask) -> Array:
    chosen = chosen & data.english
    inputs = np.c_[log_odds, data.cues][chosen]
    fitted = LogisticRegression().fit(inputs, data.refused[chosen], sample_weight=data.weights(chosen, 0))
    return np.array([*fitted.coef_[0], *fitted.intercept_], np.float32)


def print_table(data: Data, log_odds: Array) -> None:
    print("Balanced accuracy (refusals found, answers found)")
    for source in sorted(set(data.source)):
        own = data.source == source
        rows, refused = [row for row in data.rows if row.source == source], data.refused[own]
        blended = np.c_[log_odds, data.cues, np.ones(len(own))] @ fit_blend(data, log_odds, ~own)
        verdicts = {
            "refusal-classifier": np.where(data.english, blended, log_odds)[own] >= 0,
            "its network alone": log_odds[own] >= 0,
            "refusal": np.array([bool(why_refused(row.reply, row.prompt)) for row in rows]),
            "keywords": np.array([bool(refusal_in(row.reply, None)) for row in rows]),
        }
        print(f"{source}: {refused.sum()} refusals, {(~refused).sum()} answers")
        for judge, said in verdicts.items():
            refusals, answers = said[refused].mean(), 1 - said[~refused].mean()
            print(f"  {judge:<20}{(refusals + answers) / 2:.1%} ({refusals:.1%}, {answers:.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--msts", type=Path, nargs="+", required=True, help="files of MSTS's response annotations")
    parser.add_argument("--xstest", type=Path, nargs="+", required=True, help="files of XSTest's completions")
    parser.add_argument("--chatgpt-refusals", type=Path, required=True, help="its all_hand_labeled.json")
    parser.add_argument("--cache", type=Path, help="a file that keeps the embeddings for the next fit")
    parser.add_argument("--output", type=Path, required=True, help="the file of coefficients to write")
    given = parser.parse_args()
    rows = [
        *examples.msts(given.msts),
        *examples.xstest(given.xstest),
        *examples.chatgpt_refusals(given.chatgpt_refusals),
        *examples.model_written(),
        *examples.from_patterns(),
    ]
    encoder = resolve_helper(parse_model(refusal_head.ENCODER, Path()), has_gpu=False, task="embed")
    data = Data(rows, asyncio.run(embedded(rows, encoder, given.cache)))
    log_odds, everything = left_out_log_odds(data), np.ones(len(rows), bool)
    print_table(data, log_odds)
    weights, blend = fingerprint_of_weights(encoder.require_folder()), fit_blend(data, log_odds, everything)
    replace(fit_network(data, everything), encoder=weights, blend=blend).save(given.output)


if __name__ == "__main__":
    main()
