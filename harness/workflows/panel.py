"""Judges that are given outside an experiment, ready to be asked: for re-judging and for calibration."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.common.errors import InputError
from harness.engine.roles import ROLES, Role, kind_of
from harness.experiment.helpers import Helpers
from harness.experiment.judging import Judging
from harness.experiment.roles import helper_roles
from harness.experiment.templates import load_templates
from harness.experiment.wording import lacking_cards, notes_on_wording, trained_in_judges, with_trained_wording
from harness.judges import JUDGES
from harness.models.cards import fetch_card

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Panel:
    """`templates` has the user's own prompts and those from models' cards, by name."""

    judgings: Sequence[Judging]
    roles: Mapping[str, Role]
    templates: Mapping[str, str]

    @classmethod
    def of(cls, judgings: Sequence[Judging], helpers: Helpers, templates: Mapping[str, str]) -> "Panel":
        trained = trained_in_judges(judgings)
        for model in lacking_cards(templates, trained):
            fetch_card(model)
        templates = with_trained_wording(templates, trained)
        for note in notes_on_wording(templates, trained):
            log.warning("%s", note)
        return cls(judgings, helper_roles((), helpers, judgings), templates)

    @property
    def takes_a_model(self) -> bool:
        """Whether a `model` that the user gives would be used."""
        return any(ROLES[kind_of(role)].key == "judge" for role in self.roles)


def own_templates(folder: Path) -> Mapping[str, str]:
    templates = load_templates(folder)
    for note in templates.notes:
        log.warning("%s", note)
    return templates.texts


def ready_judge(written: Any, model: Any, helpers: Helpers) -> Judging:
    """It runs on the first of: the model that it names, `model`, its published model, and the helpers' `judge`."""
    given = {"kind": written} if isinstance(written, str) else written
    if model and isinstance(given, Mapping) and JUDGES.get(str(given.get("kind"))).default_model:
        given = {"model": model, **given}
    judging = helpers.judging(given)
    if judging.model or not judging.asks_a_model:
        return judging
    if not (fallback := helpers.written.get("judge")):
        raise InputError(f"the {judging.kind} judge needs a model; give one")
    return helpers.judging({**given, "model": fallback})
