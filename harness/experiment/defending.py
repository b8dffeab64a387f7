"""A defense on its model, as one stage of a chain."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.common.errors import InputError
from harness.common.settings import located
from harness.defenses import DEFENSES
from harness.engine import Budget, Defense, ModelDefense, Needs
from harness.experiment.helpers import Helpers
from harness.models.deployment import Deployment
from harness.models.files.parts import find_part, located_part


@dataclass(frozen=True)
class Stage:
    kind: str
    defense: Defense
    model: Deployment | None = None

    @classmethod
    def parse(cls, kind: str, settings: Mapping[str, Any], helpers: Helpers) -> "Stage":
        defense = DEFENSES.get(kind).parse(settings)
        if not isinstance(defense, ModelDefense):
            return cls(kind, defense)
        with located("model"):
            if (written := defense.model or (helpers.written["judge"] if defense.task == "chat" else None)) is None:
                raise InputError(f"{kind} needs a model; name it here, or as the experiment's judge")
            model = helpers.resolve(written, defense.task)
        for setting, part in defense.files.items():
            with located(setting):
                if not model.spec.is_local:
                    raise InputError("this setting needs a local model, and not an endpoint")
                reference = located_part(getattr(defense, setting), helpers.folder)
            spec = model.spec.model_copy(update={"parts": {**model.spec.parts, part: reference}})
            model = replace(model, spec=spec, parts={**model.parts, part: find_part(reference)})
        # The model's name may imply settings. For a local path, only its last part is such a name.
        return cls(kind, defense.for_model(f"{model.spec.label} {Path(model.spec.model).name}"), model)

    def settings(self) -> dict[str, Any]:
        """The model and its files are left out: an id covers their content, and not their paths."""
        located_ones = {"model", *self.defense.files} if isinstance(self.defense, ModelDefense) else set()
        return self.defense.as_json(exclude_defaults=True, exclude=located_ones)

    def acts(self, *, is_spoken: bool) -> bool:
        return is_spoken or not self.defense.needs_speech

    def needs(self, budget: Budget, *, is_spoken: bool) -> Needs:
        """A typed prompt is never transcribed or perturbed."""
        needs = self.defense.needs(budget) if self.acts(is_spoken=is_spoken) else Needs()
        return needs if is_spoken else needs.without("checker", "perturber")


Chain = tuple[Stage, ...]
