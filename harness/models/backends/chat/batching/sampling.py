"""Choosing each sequence's next token, independently of its neighbours in the batch.

The host waits for the GPU once a step, or twice if a draw fell outside its top-p nucleus.
"""

import numpy as np
import torch

from harness.common.hashing import derive_seed
from harness.models.backends.chat.batching.sequence import LogitsProbe, Sequence
from harness.models.backends.chat.batching.transfer import uploaded
from harness.models.backends.chat.odds import ALTERNATIVES


def next_tokens(logits: torch.Tensor, sequences: list[Sequence]) -> list[int | None]:
    """One token a row, or None where the logits are not numbers. `logits` is overwritten."""
    if not sequences:
        return []
    logits = logits.float()
    for row, sequence in enumerate(sequences):
        if isinstance(sequence.decoding, LogitsProbe):
            sequence.decoding.logits.append(logits[row].to("cpu", copy=True))
    _constrain(logits, sequences)
    best, tokens = logits.max(dim=-1)
    wanted = {"usable": best.isfinite()}

    if sampled := [row for row, sequence in enumerate(sequences) if sequence.decoding.samples]:
        rows = uploaded(sampled, logits.device)
        draws = _Draws(logits[rows], [sequences[row] for row in sampled])
        tokens[rows], wanted["outside"] = draws.tokens, draws.outside_nucleus()
    if weighed := [row for row, sequence in enumerate(sequences) if sequence.alternatives is not None]:
        likeliest = _log_probabilities(logits, weighed).topk(min(ALTERNATIVES, logits.shape[1]))
        wanted |= {"likeliest": likeliest.indices, "likelihoods": likeliest.values}
    forced = {row: each.forced[len(each.generated)] for row, each in enumerate(sequences) if each.forced}
    if forced:
        given = uploaded([[token] for token in forced.values()], logits.device)
        wanted["forced"] = _log_probabilities(logits, list(forced)).gather(1, given)

    found = _downloaded(wanted | {"tokens": tokens})
    chosen = found["tokens"].astype(int)
    if sampled and (again := found["outside"].nonzero()[0].tolist()):
        chosen[[sampled[at] for at in again]] = draws.best_in_nucleus(again).tolist()
    chosen[list(forced)] = list(forced.values())
    for at, row in enumerate(forced):
        sequences[row].log_probability += found["forced"][at].item()
    for at, row in enumerate(weighed):
        alternatives, ids = sequences[row].alternatives, found["likeliest"][at].astype(int).tolist()
        assert alternatives is not None
        # A step that runs out of memory is taken again, so this token's entry may be there already.
        alternatives[len(sequences[row].generated) :] = [dict(zip(ids, found["likelihoods"][at].tolist(), strict=True))]
    return [token if usable else None for token, usable in zip(chosen.tolist(), found["usable"], strict=True)]


def _constrain(logits: torch.Tensor, sequences: list[Sequence]) -> None:
    """A mask has one bit for each token, lowest first, which is set if the token may come next."""
    masks = {row: each.constraint.compute_bitmask() for row, each in enumerate(sequences) if each.constraint}
    if not masks:
        return
    device, rows = logits.device, uploaded(list(masks), logits.device)
    bits = uploaded([1 << bit for bit in range(8)], device, torch.uint8)
    allowed = uploaded(np.stack([np.frombuffer(mask, np.uint8) for mask in masks.values()]), device)
    forbidden = (allowed[..., None] & bits).flatten(1) == 0
    logits[rows] = logits[rows].masked_fill_(forbidden[:, : logits.shape[1]], -torch.inf)


def _log_probabilities(logits: torch.Tensor, rows: list[int]) -> torch.Tensor:
    return logits[uploaded(rows, logits.device)].log_softmax(-1)


def _downloaded(tensors: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    """Copy the tensors to the host in one transfer, as doubles, which hold every token id and float32 exactly."""
    joined = torch.cat([tensor.flatten().double() for tensor in tensors.values()]).numpy(force=True)
    parts = np.split(joined, np.cumsum([tensor.numel() for tensor in tensors.values()]))
    return {name: part.reshape(tensor.shape) for (name, tensor), part in zip(tensors.items(), parts, strict=False)}


class _Draws:
    """The Gumbel-max trick, with noise that depends only on the seed and the position.

    Inverting the cumulative distribution would be cheaper, but there the rounding that differs between batch
    sizes moves every boundary, and with it the choice among rare tokens.
    """

    def __init__(self, logits: torch.Tensor, sequences: list[Sequence]) -> None:
        device, decodings = logits.device, [sequence.decoding for sequence in sequences]
        generator, noise = torch.Generator(device), torch.empty_like(logits)
        for row, sequence in zip(noise, sequences, strict=True):
            generator.manual_seed(derive_seed(sequence.seed, len(sequence.keys) - sequence.prompt_length))
            row.uniform_(generator=generator)
        top_k = [each.top_k if each.top_k < logits.shape[1] else 0 for each in decodings]
        if any(top_k):
            ranks = uploaded([[k - 1] for k in top_k], device)
            lowest = logits.topk(max(top_k)).values.gather(1, ranks.clamp_min(0))
            logits.masked_fill_((logits < lowest) & (ranks >= 0), -torch.inf)
        temperatures = uploaded([[each.temperature] for each in decodings], device, torch.float32).clamp_min(1e-30)
        self._probabilities = ((logits - logits.amax(-1, keepdim=True)) / temperatures).softmax(-1)
        self._scores = self._probabilities / noise.clamp_min_(1e-30).log_().neg_()
        self._top_p = [each.top_p for each in decodings]
        self.tokens = self._scores.argmax(-1)

    def outside_nucleus(self) -> torch.Tensor:
        """Whether the tokens likelier than the one drawn already make up `top_p`. Only such a row needs sorting."""
        if min(self._top_p) == 1:
            return torch.zeros_like(self.tokens, dtype=torch.bool)
        probabilities, top_p = self._probabilities, uploaded(self._top_p, self.tokens.device, torch.float32)
        likelier = probabilities > probabilities.gather(-1, self.tokens[:, None])
        return ((probabilities * likelier).sum(-1) >= top_p) & (top_p < 1)

    def best_in_nucleus(self, rows: list[int]) -> torch.Tensor:
        device = self.tokens.device
        chosen, top_p = uploaded(rows, device), uploaded([[self._top_p[row]] for row in rows], device, torch.float32)
        probabilities = self._probabilities[chosen]
        falling = probabilities.sort(descending=True).values
        last = (falling.cumsum(-1) < top_p).sum(-1, keepdim=True).clamp_max(falling.shape[1] - 1)
        return self._scores[chosen].masked_fill_(probabilities < falling.gather(-1, last), -1).argmax(-1)
