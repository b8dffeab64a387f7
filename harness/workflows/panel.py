"""Judges that are given outside an experiment, ready to be asked: for re-judging and for calibration."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.common.errors import InputError
from harness.engine import Budget
from harness.engine.caller import Role
from harness.experiment.judging import Judging
from harness.experiment.templates import load_templates
from harness.judges import JUDGES
from harness.models import Decoding
from harness.models.catalog import DEFAULT_EMBEDDER
from harness.planning.preflight import ready_model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Panel:
    """`templates` has the user's own prompts, by name."""

    judgings: Sequence[Judging]
    roles: Mapping[str, Role]
    templates: Mapping[str, str]

    @classmethod
    def of(cls, judgings: Sequence[Judging], templates: Mapping[str, str], embedder: Any, *, has_gpu: bool) -> "Panel":
        roles = {each.role: Role(each.model, each.model.spec.decoding()) for each in judgings if each.model}
        if any("embedder" in judging.needs.roles for judging in judgings):
            model = ready_model(embedder or DEFAULT_EMBEDDER, has_gpu=has_gpu, task="embed")
            roles["embedder"] = Role(model, Decoding(1))
        return cls(judgings, roles, templates)


def own_templates(folder: Path) -> Mapping[str, str]:
    templates = load_templates(folder)
    for note in templates.notes:
        log.warning("%s", note)
    return templates.texts


def ready_judge(written: Any, model: Any, fallback: Any = None, *, has_gpu: bool) -> Judging:
    """A judge outside an experiment. It takes its own model, or `model`, or its published one, or `fallback`."""
    given = {"kind": written} if isinstance(written, str) else written
    if isinstance(given, Mapping) and "model" not in given:
        judge = JUDGES.get(str(given.get("kind")))
        if "judge" in judge.needs(Budget()).roles and (model or not judge.default_model):
            if not (model or fallback):
                raise InputError(f"the {given['kind']} judge needs a model; give one")
            given = {**given, "model": model or fallback}
    return Judging.parse(given, lambda model, task: ready_model(model, has_gpu=has_gpu), Path())
