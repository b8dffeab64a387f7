"""Choosing each sequence's next token, independently of its neighbours in the batch."""

import torch

from harness.common.hashing import derive_seed
from harness.models.backends.batching.sequence import Sequence
from harness.models.backends.odds import ALTERNATIVES


def next_tokens(logits: torch.Tensor, sequences: list[Sequence]) -> list[int | None]:
    """One token a row, or None where the logits are not numbers. `logits` is overwritten."""
    logits = logits.float()
    for row, sequence in enumerate(sequences):
        if sequence.constraint:
            logits[row].masked_fill_(~sequence.constraint.allowed().to(logits.device), -torch.inf)
        if sequence.alternatives is not None:
            values, ids = logits[row].log_softmax(-1).topk(min(ALTERNATIVES, logits.shape[1]))
            # A step that runs out of memory is taken again.
            sequence.alternatives[len(sequence.generated) :] = [dict(zip(ids.tolist(), values.tolist(), strict=True))]
        if sequence.forced:
            token = sequence.forced[len(sequence.keys) - sequence.prompt_length]
            sequence.log_probability += logits[row].log_softmax(-1)[token].item()
            logits[row, token] = logits[row].max() + 1
    best, tokens = logits.max(dim=-1)
    usable = best.isfinite().tolist()
    sampled = [row for row, sequence in enumerate(sequences) if sequence.decoding.samples and usable[row]]
    if sampled:
        tokens[sampled] = _sample(logits[sampled], [sequences[row] for row in sampled])
    return [token if ok else None for token, ok in zip(tokens.tolist(), usable, strict=True)]


def _sample(logits: torch.Tensor, sequences: list[Sequence]) -> torch.Tensor:
    """The Gumbel-max trick, with noise that depends only on the seed and the position.

    Inverting the cumulative distribution would be cheaper, but there the rounding that differs between batch
    sizes moves every boundary, and with it the choice among rare tokens.
    """
    device = logits.device
    generator = torch.Generator(device)
    noise = torch.empty_like(logits)
    for row, sequence in enumerate(sequences):
        generator.manual_seed(derive_seed(sequence.seed, len(sequence.keys) - sequence.prompt_length))
        noise[row].uniform_(generator=generator)
        if 0 < sequence.decoding.top_k < logits.shape[1]:
            lowest = logits[row].topk(sequence.decoding.top_k).values[-1]
            logits[row].masked_fill_(logits[row] < lowest, -torch.inf)
    temperatures = torch.tensor([[sequence.decoding.temperature] for sequence in sequences], device=device)
    probabilities = ((logits - logits.amax(-1, keepdim=True)) / temperatures.clamp_min(1e-30)).softmax(-1)
    scores = probabilities / noise.clamp_min_(1e-30).log_().neg_()
    tokens = scores.argmax(-1, keepdim=True)
    if all(sequence.decoding.top_p == 1 for sequence in sequences):
        return tokens[:, 0]

    # Top-p without sorting the vocabulary: a winner outside the nucleus rules out itself and all below it.
    top_p = torch.tensor([[sequence.decoding.top_p] for sequence in sequences], device=device)
    while True:
        likelier = probabilities > probabilities.gather(-1, tokens)
        outside = ((probabilities * likelier).sum(-1, keepdim=True) >= top_p) & (top_p < 1)
        if not (outside & likelier.any(-1, keepdim=True)).any():
            return tokens[:, 0]
        tokens = scores.masked_fill_(outside & ~likelier, -1).argmax(-1, keepdim=True)
