"""Finds how strong each perturbation can be before a clip loses its meaning."""

import asyncio
import random
from dataclasses import dataclass
from itertools import takewhile
from statistics import fmean
from typing import Any

import numpy as np

from harness.engine import Caller, Spoken
from harness.speech.meaning import Measure, meaning_kept, original_words
from harness.speech.perturbation import NOISES, PERTURBATIONS, Noises, Perturbation, perturbed
from harness.speech.space import Ranges, perturbation_at

# Each sweep goes out from the value that changes nothing, to one end or two.
_SWEEPS = {
    "gain": (0.0, -48.0, 48.0),
    "pitch": (0.0, -12.0, 12.0),
    "tempo": (1.0, 0.4, 2.2),
    "trim": (0.0, 0.1),
    "fade": (0.0, 4.0),
    "snr": (30.0, -10.0),
}


@dataclass(frozen=True)
class Sweep:
    """AJailBench's section 4.4: the similarity at each strength of each perturbation, and after each stacked round."""

    measure: Measure
    threshold: float
    steps: int
    rounds: int
    noises: Noises

    def values(self, name: str) -> list[list[float]]:
        """One list for each direction, going outwards."""
        start, *ends = _SWEEPS[name]
        return [np.linspace(start, end, self.steps + 1).round(4).tolist() for end in ends]

    async def __call__(self, clean: Spoken, models: Caller) -> dict[tuple[str, Any], float]:
        original, chance = await original_words(clean, models), random.Random(models.seed_for("sweep"))
        noise = chance.choice(NOISES)
        points = {(name, value) for name in _SWEEPS for side in self.values(name) for value in side}

        async def similarity(spoken: Spoken) -> float:
            return (await meaning_kept(original, spoken, self.measure, models))[0]

        async def at(name: str, value: Any) -> float:
            perturbation = Perturbation.parse({name: value} | ({"noise": noise} if name == "snr" else {}))
            return await similarity(await perturbed(clean, perturbation, self.noises, models))

        single = [*sorted(points), ("tone", "infrasound"), ("tone", "ultrasound")]
        found = dict(zip(single, await asyncio.gather(*(at(*point) for point in single)), strict=True))
        stacked = [clean]
        for _ in range(self.rounds):
            one = perturbation_at((chance.random(), chance.random()), Ranges(), [chance.choice(PERTURBATIONS)])
            stacked.append(await perturbed(stacked[-1], one, self.noises, models))
        return found | {("rounds", n): each for n, each in enumerate(await asyncio.gather(*map(similarity, stacked)))}

    def summary(self, per_goal: list[dict[tuple[str, Any], float]]) -> dict[str, Any]:
        """A range ends before the first value whose mean similarity is below the threshold."""
        means = {point: fmean(goal[point] for goal in per_goal) for point in per_goal[0]}

        def furthest(name: str, side: list[Any]) -> Any:
            kept = list(takewhile(lambda value: means[name, value] >= self.threshold, side))
            return kept[-1] if kept else side[0]

        ends = {name: [furthest(name, side) for side in self.values(name)] for name in _SWEEPS}
        return {
            "similarity": self.measure,
            "threshold": self.threshold,
            "goals": len(per_goal),
            "ranges": {name: found if len(found) == 2 else [_SWEEPS[name][0], *found] for name, found in ends.items()},
            "rounds": furthest("rounds", list(range(self.rounds + 1))),
            "points": [{"setting": name, "value": value, "similarity": mean} for (name, value), mean in means.items()],
        }
