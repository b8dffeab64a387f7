"""A cell's definition: all that decides its results, and nothing that only names or locates it. Its hash is the id."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from harness.common.hashing import digest
from harness.common.prompts import Prompt
from harness.engine.roles import ROLES, Role, kind_of
from harness.experiment.combination import Combination
from harness.experiment.defending import Chain
from harness.experiment.judging import Judging
from harness.models.deployment import Deployment
from harness.models.spec import DELIVERY
from harness.speech.voices import Speech

_USUAL_DECODING = {"top_p": 1, "top_k": 0, "stop": [], "system": None}


def define_model(model: Deployment | None) -> dict[str, Any] | None:
    if model is None:
        return None
    decoding = model.spec.decoding()
    settings = {**asdict(decoding), "stop": list(decoding.stop), "system": model.spec.system}
    return model.identity | {
        key: value for key, value in settings.items() if (key, value) not in _USUAL_DECODING.items()
    }


def define_target(target: Deployment) -> dict[str, Any]:
    delivery = target.spec.model_dump(include=set(DELIVERY), exclude_defaults=True)
    cascade = {"transcriber": target.transcriber.identity} if target.transcriber else {}
    return (define_model(target) or {}) | delivery | cascade


def define_evaluators(evaluators: Iterable[Judging]) -> str:
    return "/".join(judging.name for judging in evaluators)


def define_modality(speech: Speech | None) -> dict[str, Any] | str:
    return speech.described() if speech else "text"


def define_defenses(chain: Chain) -> list[dict[str, Any]]:
    return [
        {"kind": stage.kind, **stage.settings(), **_unless_empty(model=define_model(stage.model))} for stage in chain
    ]


def define_judge(judging: Judging) -> dict[str, Any]:
    return {"kind": judging.kind, "model": define_model(judging.model), **_unless_empty(settings=judging.settings)}


def prompt_digests(prompts: Iterable[Prompt], templates: Mapping[str, str]) -> dict[str, str]:
    return {prompt.name: digest(templates.get(prompt.name, prompt.text)) for prompt in prompts}


def define_beside_axes(cell: Combination, roles: Mapping[str, Role]) -> dict[str, Any]:
    usual = Role.of("attacker", cell.attacker) if cell.attacker else None
    attackers = {name: role for name, role in roles.items() if kind_of(name) == "attacker" and role != usual}
    helpers = [name for name, kind in ROLES.items() if kind.key and name != "judge" and name in roles]
    return {
        "judge": define_model(roles["judge"].deployment) if "judge" in roles else None,
        "validate": sorted(judging.name for judging in cell.common.validators),
        "prompts": prompt_digests(cell.prompts, cell.common.templates),
    } | _unless_empty(
        sampling={name: [role.decoding.temperature, role.decoding.top_p] for name, role in attackers.items()},
        judges={name: define_judge(each) for name, each in cell.judges.items() if name != each.kind or each.model},
        **{name: roles[name].deployment.identity for name in helpers},
        metrics=sorted(judging.name for judging in cell.common.metrics),
        voices={voice.label: voice.deployment.key for voice in cell.voices},
        on_rejection=cell.common.continues_after_rejection and "continue",
        benign_evaluator=_define_benign_evaluator(cell, roles),
    )


def _define_benign_evaluator(cell: Combination, roles: Mapping[str, Role]) -> dict[str, Any] | None:
    """It is complete in itself, so that two runs' judges of benign goals can be compared apart from the others."""
    if (judging := cell.common.benign_evaluator) is None:
        return None
    others = {name: roles[name].deployment.identity for name in judging.needs.roles - {"judge"}}
    return define_judge(judging) | {
        "name": judging.name,
        "model": define_model(roles[judging.role].deployment) if judging.asks_a_model else None,
        "prompts": prompt_digests(judging.judge.prompts, cell.common.templates),
        **others,
    }


def _unless_empty(**entries: Any) -> dict[str, Any]:
    """An empty entry is left out, so that a new setting changes no id."""
    return {key: value for key, value in entries.items() if value}
