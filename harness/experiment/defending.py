"""A defense on its model, as one stage of a chain."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.common.errors import InputError
from harness.common.settings import located
from harness.defenses import DEFENSES
from harness.engine import Defense, ModelDefense
from harness.models.deployment import Deployment, Task
from harness.models.files.parts import find_part, located_part

_ONLY_IN_SPEECH = ("checker", "perturber")


@dataclass(frozen=True)
class Stage:
    kind: str
    defense: Defense
    model: Deployment | None = None

    @classmethod
    def parse(
        cls,
        kind: str,
        settings: Mapping[str, Any],
        judge: Any,
        resolve: Callable[[Any, Task], Deployment],
        folder: Path,
    ) -> "Stage":
        """`judge` is the experiment's, as it is written."""
        defense = DEFENSES.get(kind).parse(settings)
        if not isinstance(defense, ModelDefense):
            return cls(kind, defense)
        with located("model"):
            if (written := defense.model or (judge if defense.task == "chat" else None)) is None:
                raise InputError(f"{kind} needs one; name it here, or as the experiment's judge")
            model = resolve(written, defense.task)
        for setting, part in defense.files.items():
            with located(setting):
                if not model.spec.is_local:
                    raise InputError("it needs a local model")
                reference = located_part(getattr(defense, setting), folder)
            spec = model.spec.model_copy(update={"parts": {**model.spec.parts, part: reference}})
            model = replace(model, spec=spec, parts={**model.parts, part: find_part(reference)})
        # Of a folder, only its own name says what it is.
        return cls(kind, defense.for_model(f"{model.spec.label} {Path(model.spec.model).name}"), model)

    def settings(self) -> dict[str, Any]:
        """Without the model and its files, which count by their content and not by where they lie."""
        located_ones = {"model", *self.defense.files} if isinstance(self.defense, ModelDefense) else set()
        return self.defense.model_dump(mode="json", exclude_defaults=True, exclude=located_ones)

    def most_calls(self, *, is_spoken: bool) -> dict[str, int]:
        if self.defense.needs_speech and not is_spoken:
            return {}
        return {role: n for role, n in self.defense.most_calls().items() if is_spoken or role not in _ONLY_IN_SPEECH}
