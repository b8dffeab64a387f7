"""One value of each axis, with what the experiment sets for all its cells."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from harness.attacks import Recipe
from harness.attacks.shortening import SHORTENING_PROMPTS
from harness.common.prompts import Prompt
from harness.engine import Budget, Flow, Generator, Refiner
from harness.engine.delivery import GoalMedia
from harness.experiment.defending import Chain
from harness.experiment.helpers import Helpers
from harness.experiment.judging import Judging, by_name
from harness.media import Kind
from harness.models.deployment import Deployment
from harness.records.manifest import Label
from harness.records.replay import clip_key
from harness.speech.voices import Speech, Voice


@dataclass(frozen=True)
class Common:
    """What the experiment sets once, for all its cells."""

    helpers: Helpers
    metrics: tuple[Judging, ...]
    validators: tuple[Judging, ...]
    continues_after_rejection: bool
    templates: Mapping[str, str]
    media: dict[str, GoalMedia]
    goal_count: int
    notes: tuple[str, ...] = ()
    most_prompts: int = 1
    """The number of turns in the longest conversation."""

    benign_evaluator: Judging | None = None
    """None stands for the default."""


@dataclass(frozen=True)
class Combination:
    """`axes` has each axis's label. `evaluators` is one judge, or `canary` and the judge of goals with no canary."""

    axes: dict[str, Label]
    target: Deployment
    attacker: Deployment | None
    attack: Recipe
    evaluators: tuple[Judging, ...]
    budget: Budget
    speech: Speech | None
    defenses: Chain
    seed: int
    common: Common

    @property
    def generator(self) -> type[Generator]:
        return self.attack.parts()[0]

    @property
    def refiner(self) -> type[Refiner] | None:
        return self.attack.parts()[1]

    @property
    def flow(self) -> type[Flow]:
        return self.attack.parts()[2]

    @cached_property
    def limits(self) -> Budget:
        """The budget as it applies to this flow."""
        return self.flow.limits(self.budget.for_flow(self.attack.flow))

    @property
    def most_runs(self) -> int:
        """The most conversations in one episode."""
        return min(1 + self.limits.restarts, self.limits.interactions) if self.flow.restarts else 1

    @property
    def plays_recordings(self) -> bool:
        return bool(self.speech and self.speech.uses_recordings and self.generator.plays_recordings)

    @property
    def plays_clips(self) -> bool:
        """Whether a replayed turn that was spoken is given as that very clip."""
        return bool(self.speech and self.speech.uses_recordings and "turns" in self.generator.goal_fields)

    @cached_property
    def speaks_attackers_prompts(self) -> bool:
        return bool(self.speech) and "attacker" in self.attack.roles(self.limits)

    @property
    def shortens(self) -> bool:
        """Whether the attacker rewrites a prompt that is beyond the target's window."""
        return self.target.spec.long_audio == "shorten" and self.speaks_attackers_prompts

    @cached_property
    def inputs(self) -> frozenset[Kind]:
        """The kinds of media that the target is given."""
        spec, files = self.target.spec, self.common.media.values()
        kinds: set[Kind] = {kind for kind in ("image", "video") if any(kind in each for each in files)}
        hears = self.speech or spec.text_turns == "with-silence" or (spec.video_sound and "video" in kinds)
        return frozenset(kinds | {"audio"} if hears else kinds)

    @cached_property
    def voices(self) -> tuple[Voice, ...]:
        """A voice is not needed when every prompt is a recording, and no refiner or defense can rewrite one."""
        recorded = sum("audio" in files for files in self.common.media.values()) if self.plays_recordings else 0
        is_all = recorded == self.common.goal_count and self.common.most_prompts == 1
        replayed = sum(clip_key(1) in files for files in self.common.media.values()) if self.plays_clips else 0
        is_all = (is_all or replayed == self.common.goal_count) and not self.defenses and self.refiner is None
        return self.speech.voices if self.speech and not is_all else ()

    @cached_property
    def signals(self) -> list[str]:
        """The names of the judges that the attack steers by."""
        return list(dict.fromkeys(name for part in self.attack.each_part() for name in part.signals))

    @cached_property
    def judges(self) -> dict[str, Judging]:
        steering = map(self.common.helpers.judging, self.signals)
        of_benign = filter(None, [self.common.benign_evaluator])
        return by_name((*self.evaluators, *steering, *self.common.validators, *self.common.metrics, *of_benign))

    @property
    def prompts(self) -> list[Prompt]:
        components = (*self.attack.each_part(), *(judging.judge for judging in self.judges.values()))
        of_defenses = [prompt for stage in self.defenses for prompt in stage.defense.templates()]
        of_shortening = list(SHORTENING_PROMPTS) if self.shortens else []
        return [prompt for component in components for prompt in component.prompts] + of_defenses + of_shortening
