"""The models that serve all cells: the judge, the embedder, the transcriber and the perturber."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.common.errors import InputError
from harness.common.settings import located
from harness.engine.roles import ROLES
from harness.experiment.judging import Judging
from harness.models.catalog import parse_model
from harness.models.deployment import Deployment, Task
from harness.models.resolving import resolve_helper, resolve_perturber
from harness.models.spec import PerturberSettings


def helper_model(written: Any, task: Task, *, folder: Path, has_gpu: bool) -> Deployment:
    """A model in any role but the target's."""
    if task == "perturb":
        settings = PerturberSettings.parse(dict(written))
        return resolve_perturber(settings.device, settings.triton, has_gpu=has_gpu)
    return resolve_helper(parse_model(written, folder), has_gpu=has_gpu, task=task)


@dataclass(frozen=True)
class Helpers:
    """`written` has the models as the user gave them, by experiment key. Each is resolved once, when it is needed."""

    written: Mapping[str, Any]
    resolve: Callable[[Any, Task], Deployment]
    folder: Path = Path()
    resolved: dict[str, Deployment] = field(default_factory=dict)
    _judgings: dict[str, Judging] = field(default_factory=dict)

    def model_for(self, role: str) -> Deployment | None:
        """None if the user names no model for this role, and it has no default."""
        kind = ROLES[role]
        if kind.key is None:
            raise InputError(f"a judge cannot call the role {role}; it may call judge, scorer, embedder or checker")
        written = self.written.get(kind.key) or kind.default_model
        if written is not None and kind.key not in self.resolved:
            with located(kind.key):
                if isinstance(written, list):
                    hint = "; sweep `evaluator` to compare judges" if kind.key == "judge" else ""
                    raise InputError(f"this is one model, not an axis, so it takes no list{hint}")
                self.resolved[kind.key] = self.resolve(written, kind.task)
        return self.resolved.get(kind.key)

    def judging(self, written: Any) -> Judging:
        """A judge, on its own model if it has one. A plain name is resolved once, since every cell may ask for it."""
        if not isinstance(written, str):
            return Judging.parse(written, self.resolve, self.folder)
        if written not in self._judgings:
            self._judgings[written] = Judging.parse(written, self.resolve, self.folder)
        return self._judgings[written]
