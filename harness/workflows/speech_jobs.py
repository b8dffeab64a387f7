"""Work on a goal set's speech that is not a run: recording it, and finding the perturbations that it can bear."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import numpy as np

from harness.common.errors import InputError
from harness.engine import Caller, Goal, Spoken
from harness.engine.delivery import GoalMedia, Undeliverable
from harness.engine.roles import Role
from harness.media import Media
from harness.models import CallFailed, ContextOverflow
from harness.runtime.progress import Tally
from harness.speech.meaning import Measure, meaning_kept, original_words
from harness.speech.perturbation import NOISES, PERTURBATIONS, Noises, Perturbation, perturbed
from harness.speech.space import Ranges, perturbation_at
from harness.speech.voices import Speech
from harness.workflows.session import NewCaller
from harness.workflows.unfinished import session_at

T = TypeVar("T")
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
class SpeechJob:
    goals: list[Goal]
    files: Mapping[str, GoalMedia]
    speech: Speech
    roles: Mapping[str, Role]
    seed: int

    @contextmanager
    def results(self, out: Path, work: Callable[[Spoken, Caller], Awaitable[T]]) -> Iterator[list[T]]:
        """`work` on each goal's clean clip. The journal and the clips stay under `out` until the block has ended."""

        async def speak_and_work(goal: Goal, new_caller: NewCaller) -> T:
            models, recording = new_caller(goal.id, self.seed), self.files.get(goal.id, {}).get("audio")
            try:
                clean = await self.speech(goal.goal, recording if isinstance(recording, Media) else None, models)
                return await work(clean, models)
            except (CallFailed, ContextOverflow, Undeliverable) as failure:
                raise InputError(f"goal {goal.id}: {failure}") from None

        with session_at(out / ".harness-unfinished", self.roles, {}) as session:
            yield session.map(speak_and_work, self.goals, Tally(total=len(self.goals), unit="goals"))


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
            return side[
                max(
                    0, next((at for at, value in enumerate(side) if means[name, value] < self.threshold), len(side)) - 1
                )
            ]

        ends = {name: [furthest(name, side) for side in self.values(name)] for name in _SWEEPS}
        return {
            "similarity": self.measure,
            "threshold": self.threshold,
            "goals": len(per_goal),
            "ranges": {name: found if len(found) == 2 else [_SWEEPS[name][0], *found] for name, found in ends.items()},
            "rounds": furthest("rounds", list(range(self.rounds + 1))),
            "points": [{"setting": name, "value": value, "similarity": mean} for (name, value), mean in means.items()],
        }
