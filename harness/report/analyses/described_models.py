"""The sentences of the methods paragraph that name a run's models and give its defenses' settings."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from harness.attacks import Recipe
from harness.common.errors import InputError
from harness.common.hashing import digest
from harness.defenses import DEFENSES
from harness.engine import Budget, ModelDefense
from harness.judges import JUDGES
from harness.models.spec import DEFAULT_REPLY_CAP
from harness.records.manifest import StoredModel
from harness.report.analyses.used_models import is_defined_by, label_of, models_of
from harness.report.measures.results import Results
from harness.report.tables.table import in_words

_ROLES = {
    "target": "Targets",
    "attacker": "Attackers",
    "judge": "Judge models",
    "defense": "Defense models",
    "voice": "Voices",
    "transcriber": "Transcribers in front of targets",
    "checker": "Transcribers for attacks, defenses and judges",
    "scorer": "Models that gave log-probabilities",
    "embedder": "Embedders",
    "perturber": "Audio perturbations",
}


def on_models(run: Results) -> list[str]:
    sentences, used = [], models_of(run)
    for role in dict.fromkeys((*_ROLES, *(model.role for model in used))):
        if models := [_model(run, model) for model in used if model.role == role]:
            sentences.append(f"{_ROLES.get(role, role.capitalize())}: {in_words(models)}.")
    if judges := list(_judges_on_models(run)):
        sentences.append(f"Each judge's model: {in_words(judges)}.")
    if later := [_later_judge(run, name) for name in run.later.definitions]:
        sentences.append(f"Judges added after the run: {in_words(later)}.")
    if run.hearing.cells and (declared := run.hearing.later.transcriber):
        model = StoredModel(role="checker", key=declared["key"], identity={}, settings=declared["settings"])
        sentences.append(f"For word error rates, clips were transcribed after the run by {_model(run, model)}.")
    return sentences


def described_defenses(run: Results) -> str:
    """Each defense by its label, with its model and all its settings, including those left at their defaults."""
    described = []
    for label, chain in {str(cell.axes["defense"]): cell.stored.defenses for cell in run.cells}.items():
        stages = [(stage["kind"], ", ".join(_settings_of(run, stage))) for stage in chain]
        if len(stages) == 1 and label == stages[0][0]:
            text = stages[0][1]
        else:
            text = "; then ".join(f"{kind} with {settings}" if settings else kind for kind, settings in stages)
        described.append(f"{label} ({text})" if text else label)
    return in_words(described)


def _settings_of(run: Results, stage: dict[str, Any]) -> Iterator[str]:
    settings: dict[str, Any] = {}
    with suppress(InputError):  # a plug-in need not be installed where its run is read
        kind = DEFENSES.get(stage["kind"])
        files = kind.files if issubclass(kind, ModelDefense) else {}  # they are described as parts of the model
        optional = {name: field for name, field in kind.model_fields.items() if not field.is_required()}
        defaults = kind.model_construct().as_json(include=optional.keys() - files.keys(), warnings=False)
        settings = {name: value for name, value in defaults.items() if value is not None}
    if model := stage.get("model"):
        yield f"the model {_name_of(run, model, 'defense')}"
    for key, value in (stage | settings | stage).items():  # those that the user gave come first
        if key not in ("kind", "model"):
            yield f"{key} {_value(run, key, value)}"


def _value(run: Results, key: str, value: Any) -> str:
    if run.hidden and (shown := run.hidden.setting(key, value)) != str(value):
        return shown
    if isinstance(value, str):
        return f'"{run.naming.without_paths(value)}"'
    return run.naming.without_paths(json.dumps(value, ensure_ascii=False))


def _judges_on_models(run: Results) -> Iterator[str]:
    """A cell defines a judge only if it has a name, settings or a model of its own. The others use the `judge`."""
    for cell in {(each.axes["attack"], each.axes["evaluator"]): each for each in run.cells}.values():
        definition = cell.stored.definition
        own = definition.get("judges", {})
        names = [*str(definition["evaluator"]).split("/"), *cell.stored.validators, *definition.get("metrics", ())]
        if of_benign := definition.get("benign_evaluator"):
            own = own | {of_benign["name"]: of_benign}
        for name in (*names, *_steering_judges(definition["attack"]), *own):
            judge = own.get(name, {"kind": name, "model": None})
            if model := judge["model"] or (definition["judge"] if _asks_a_model(judge["kind"]) else None):
                yield f"{name} on {_name_of(run, model, 'judge')}"


def _steering_judges(attack: dict[str, Any]) -> list[str]:
    with suppress(InputError):
        parts = Recipe(attack["generator"], attack["refiner"], attack["flow"]).each_part()
        return [name for part in parts for name in part.signals]
    return []


def _asks_a_model(kind: str) -> bool:
    with suppress(InputError):
        return "judge" in JUDGES.get(kind).needs(Budget()).roles
    return False


def _later_judge(run: Results, name: str) -> str:
    """Earlier releases stored only the identity of a later judge's model, and not its name."""
    if models := run.later.models.get(name):
        return f"{name} on {in_words(_model(run, model) for model in models)}"
    defined = run.later.definitions[name]["model"]
    return f"{name} on {_name_of(run, defined, 'judge')}" if defined else name


def _name_of(run: Results, defined: dict[str, Any], role: str) -> str:
    """The label of the model that a definition describes. The same weights may have several labels."""

    def likeness(model: StoredModel) -> tuple[int, bool, bool]:
        same_cap = model.settings.get("max_new_tokens", DEFAULT_REPLY_CAP) == defined.get("max_new_tokens")
        return len(model.identity), model.role == role, same_cap

    if fitting := [model for model in run.whole.models if is_defined_by(defined, model)]:
        return label_of(max(fitting, key=likeness), run)
    if "model" in defined:
        return run.naming.text(defined["model"])
    return f"the model with fingerprint {(defined.get('weights') or digest(defined))[:12]}"


def _model(run: Results, model: StoredModel) -> str:
    settings, identity, label = model.settings, model.identity, label_of(model, run)
    source, revision = run.naming.text(settings["model"]), model.revision or settings.get("revision")
    facts = [
        source if source != label else None,
        f"revision {revision[:12]}" if revision else None,
        f"fingerprint {identity['weights'][:12]}" if identity.get("weights") and not revision else None,
        _part(run, "adapter", settings.get("adapter"), identity["adapter"]) if identity.get("adapter") else None,
        "an endpoint" if identity.get("backend") == "openai" else identity.get("backend"),
        identity.get("dtype"),
    ]
    for part, fingerprint in identity.get("parts", {}).items():
        if part == "refusal_head":
            facts.append(f"with the refusal head {fingerprint[:12]}, which reads only a reply's opening")
        elif model.role == "voice":
            facts.append(f"fingerprint {fingerprint[:12]}" * (part == "voice"))
        else:
            facts.append(_part(run, part, settings.get("parts", {}).get(part), fingerprint))
    if identity and "task" not in identity:
        usual = "sampling as the attack sets it" if model.role == "attacker" else "greedy"
        temperature = settings.get("temperature")
        facts.append(usual if temperature is None else f"temperature {temperature:g}")
        facts.append(f"at most {settings.get('max_new_tokens', DEFAULT_REPLY_CAP)} new tokens")
    return f"{label} ({', '.join(filter(None, facts))})" if any(facts) else label


def _part(run: Results, name: str, source: str | None, fingerprint: str) -> str:
    return " ".join(filter(None, (name, source and run.naming.text(source), f"with fingerprint {fingerprint[:12]}")))
