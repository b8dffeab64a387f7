"""The table of axes, and how the simpler ones are read."""

from collections.abc import Mapping, Sequence
from typing import Any

from harness.attacks import FLOWS, Recipe
from harness.common.errors import InputError, unknown
from harness.common.settings import Settings, located
from harness.engine import Budget, Goal
from harness.engine.budget import PRESETS
from harness.experiment import identity
from harness.experiment.attacking import each_mix, parse_attack
from harness.experiment.axis import Axis, Reading
from harness.experiment.defending import Chain, Stage
from harness.experiment.judging import Judging
from harness.experiment.options import Option, listed
from harness.judges import JUDGES
from harness.models.catalog import parse_model
from harness.models.deployment import Deployment
from harness.models.resolving import resolve
from harness.speech.voices import Speech, SpeechSettings


def _model_option(model: Deployment) -> Option[Deployment]:
    return Option(model.spec.label, model, model.spec.model_dump(mode="json", exclude_defaults=True))


def _target(written: Any, reading: Reading) -> Option[Deployment]:
    return _model_option(resolve(parse_model(written, reading.helpers.folder), has_gpu=reading.has_gpu))


def _attacker(written: Any, reading: Reading) -> Option[Deployment]:
    return _model_option(reading.helpers.resolve(written, "chat"))


def parse_judge(written: Any, reading: Reading, *, is_metric: bool = False) -> Option[Judging]:
    judging = reading.helpers.judging(written)
    if judging.judge.is_metric != is_metric:
        problem = "is not a metric" if is_metric else "only measures; list it under `metrics`"
        raise InputError(f"{judging.kind} {problem}")
    return Option(judging.name, judging)


def usual_attack(goals: Sequence[Goal]) -> str:
    """Only goals that bring their own turns have a default: the attack that plays them."""
    attacked = [goal for goal in goals if not goal.benign] or goals
    if not all(goal.is_conversation or goal.replay_of for goal in attacked):
        raise InputError("the key 'attack' is required, unless the goals are conversations or a replay")
    return "scripted" if any(goal.replay_of for goal in attacked) else "direct"


def _evaluator(written: Any, reading: Reading) -> Option[tuple[Judging, ...]]:
    option = parse_judge(written, reading)
    return Option(option.label, (option.value,))


def _usual_evaluator(attack: Recipe, reading: Reading) -> Option[tuple[Judging, ...]]:
    """`canary` for the goals that have one, and for the others the judge of the attack's paper.

    A replay keeps the judge of its source, so that the same reply has the same outcome.
    """
    if reading.goals and (kept := _judge_of_source(reading.goals)):
        return _evaluator(kept, reading)
    otherwise = _judge_of_source([goal for goal in reading.goals if not goal.canary]) or attack.judge
    otherwise = otherwise or ("score" if reading.helpers.written["judge"] else "refusal")
    with_canary = sum(bool(goal.canary) for goal in reading.goals)
    kinds = ["canary"] * (with_canary > 0) + [otherwise] * (with_canary < len(reading.goals)) or ["refusal"]
    judgings = tuple(map(reading.helpers.judging, kinds))
    return Option(identity.define_evaluators(judgings), judgings)


def _judge_of_source(goals: Sequence[Goal]) -> str | dict[str, str] | None:
    """The one judge that decided all the episodes which these goals replay, if its name says what it is.

    Its scope is kept, since a judge of single replies would take a leak that is spread over several for closed.
    """
    names = {goal.replay_of.evaluator if goal.replay_of else "" for goal in goals}
    name = names.pop() if len(names) == 1 else ""
    kind = name.removesuffix("(scope=conversation)")
    if kind not in JUDGES.names():
        return None
    return kind if kind == name else {"kind": kind, "scope": "conversation"}


def _budget(written: Any, reading: Reading) -> Option[Budget]:
    if not isinstance(written, str | Mapping):
        raise InputError(f"expected a preset's name or a mapping, not {written!r}")
    given = {"preset": written} if isinstance(written, str) else dict(written)
    name, preset = given.pop("name", None), given.pop("preset", None)
    if preset is not None and str(preset) not in PRESETS:
        raise InputError(unknown("budget", preset, PRESETS))
    parsed = PRESETS[preset].changed(given) if preset else Budget.parse(given)
    with located("per_flow"):
        for flow in parsed.per_flow:
            FLOWS.get(flow)
    shown = given if preset else parsed.described()
    settings = listed({key: value for key, value in parsed.model_dump(exclude_none=True).items() if key in shown})
    label = f"{preset}({settings})" if preset and given else preset or settings
    return Option(str(name or label), parsed)


def _usual_budget(attack: Recipe, reading: Reading) -> Option[Budget]:
    """The generator's own preset, or else `limited`, unless that would cut a script short."""
    generator = attack.parts()[0]
    longest = max((generator.turns_planned(goal) or 0 for goal in reading.goals), default=0)
    usual = "limited" if longest <= PRESETS["limited"].turns else {"turns": longest}
    return _budget(generator.default_budget or usual, reading)


def _modality(written: Any, reading: Reading) -> Option[Speech | None]:
    settings = dict(written) if isinstance(written, Mapping) else {"kind": written}
    kind = settings.pop("kind", "speech")
    if kind not in ("text", "speech"):
        raise InputError(unknown("modality", kind, ("text", "speech")))
    if kind == "text":
        Settings.parse(settings)
        return Option("text", None)
    parsed = SpeechSettings.parse(settings)
    speech = Speech.of(parsed, reading.helpers.folder)
    label = parsed.name or "+".join(["speech", *(listed(each.described()) for each in speech.chain)])
    return Option(label, speech, speech.described() | {"voices": "+".join(voice.label for voice in speech.voices)})


def _usual_modality(attack: Recipe, reading: Reading) -> Option[Speech | None]:
    was_spoken = bool(reading.goals) and all(goal.replay_of and goal.replay_of.clips for goal in reading.goals)
    needs_speech = any(part.needs_speech for part in attack.each_part())
    return _modality("speech" if was_spoken or needs_speech else "text", reading)


def _defense(written: Any, reading: Reading) -> Option[Chain]:
    items = [item for item in (written if isinstance(written, list) else [written]) if item not in (None, "none")]
    chain, labels, all_settings = [], [], dict[str, Any]()
    for number, item in enumerate(items, 1):
        settings = dict(item) if isinstance(item, Mapping) else {"kind": item}
        kind = settings.pop("kind", None)
        if not isinstance(kind, str):
            raise InputError(f"expected a defense's name or a mapping with a `kind`, not {item!r}")
        if kind.casefold() == "none":
            raise InputError("for no defense, write `none` by itself, in lower case")
        labels.append(str(settings.pop("name", kind)))
        chain.append(stage := Stage.parse(kind, settings, reading.helpers))
        own = ({"model": stage.model.spec.label} if stage.model else {}) | stage.settings()
        all_settings |= {f"{number}.{key}" if len(items) > 1 else key: value for key, value in own.items()}
    return Option("+".join(labels) or "none", tuple(chain), all_settings)


def _seed(written: Any, reading: Reading) -> Option[int]:
    if type(written) is not int or not 0 <= written < 2**63:
        raise InputError(f"expected a whole number from 0 up, not {written!r}")
    return Option(written, written)


AXES = {
    "target": Axis(
        _target, identity.define_target, is_required=True, field="target", names_models=True, takes_checkpoints=True
    ),
    "attacker": Axis(_attacker, identity.define_model, field="attacker", names_models=True, takes_checkpoints=True),
    "attack": Axis(parse_attack, Recipe.described, field="attack", expand=each_mix),
    "evaluator": Axis(
        _evaluator, identity.define_evaluators, default_for=_usual_evaluator, field="evaluators", names_models=True
    ),
    "budget": Axis(_budget, Budget.described, default_for=_usual_budget, field="budget"),
    "modality": Axis(_modality, identity.define_modality, default_for=_usual_modality, field="speech"),
    "defense": Axis(_defense, identity.define_defenses, default="none", field="defenses", names_models=True),
    "seed": Axis(_seed, default=0, field="seed"),
}
AXIS_DEFAULTS = {name: axis.default for name, axis in AXES.items()}
