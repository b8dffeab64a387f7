"""The names of judges that are added to a run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from harness.common.hashing import digest
from harness.engine.roles import kind_of
from harness.experiment.identity import define_judge, define_model, prompt_digests
from harness.experiment.judge_names import require_same_in_cells, require_same_judge
from harness.experiment.judging import Judging
from harness.experiment.manifest import stored_model
from harness.experiment.wording import wording_in
from harness.records.manifest import Manifest
from harness.store.verdicts import LaterVerdicts
from harness.workflows.panel import Panel


def as_the_run_calls_it(judging: Judging, manifest: Manifest) -> Judging:
    """A judge on the run's own judge model is named without `@model`, as it is in the run."""
    if judging.model is None or judging.judge.default_model:
        return judging
    model = digest(define_model(judging.model))
    is_the_runs = any(digest(cell.definition["judge"]) == model for cell in manifest.cells)
    return replace(judging, name=judging.name.removesuffix(f"@{judging.model.spec.label}")) if is_the_runs else judging


def declaration_of(judging: Judging, panel: Panel) -> dict[str, Any]:
    """The line that comes before the judge's verdicts in a file."""
    facts = {"fallible": not judging.judge.is_ground_truth, "metric": judging.judge.is_metric}
    roles = [judging.role if role == "judge" else role for role in sorted(judging.needs.roles)]
    models = [stored_model(kind_of(role), panel.roles[role].deployment).model_dump() for role in roles]
    return {"judge": judging.name, "definition": _definition(judging, panel), "models": models, **facts}


def check_names(panel: Panel, manifest: Manifest, later: LaterVerdicts) -> None:
    """Refuse a judge whose verdicts would be mixed with those of another judge of the same name."""
    for judging in panel.judgings:
        wanted = _definition(judging, panel)
        require_same_judge(judging.name, wanted, later.definitions.get(judging.name, wanted))
        require_same_in_cells(judging.name, wanted, (cell.definition for cell in manifest.cells))


def wording_of_namesakes(judgings: Sequence[Judging], manifest: Manifest, later: LaterVerdicts) -> dict[str, str]:
    """A judge that has verdicts in the run goes on with its prompt. Under a new name, it starts afresh."""
    names = {judging.name for judging in judgings}
    of_cells = [cell.definition for cell in manifest.cells if names & cell.definition.get("judges", {}).keys()]
    of_later = [definition for name, definition in later.definitions.items() if name in names]
    return wording_in([*of_cells, *of_later], manifest.prompts)


def _definition(judging: Judging, panel: Panel) -> dict[str, Any]:
    prompts = prompt_digests(judging.judge.prompts, panel.templates)
    return define_judge(judging) | {"prompts": prompts}
