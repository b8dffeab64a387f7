"""From what components need to the roles that are called, each with its model."""

from collections.abc import Collection, Iterable

from harness.attacks.recipes import VARIED_SAMPLING
from harness.common.errors import InputError
from harness.engine.roles import ROLES, Role, variant
from harness.experiment.combination import Combination
from harness.experiment.helpers import Helpers
from harness.experiment.judging import Judging


def helper_roles(needed: Iterable[str], helpers: Helpers, judgings: Collection[Judging] = ()) -> dict[str, Role]:
    """The `needed` helper roles, and all the roles of these judges. It also serves work outside a run."""
    roles = {}
    for name in sorted({*needed, *(role for judging in judgings for role in judging.needs.roles - {"judge"})}):
        model = helpers.model_for(name)
        if name == "scorer" and not (model and model.spec.is_local):
            raise InputError(
                "judge: this model must be a local one, since gptscore and the like need its log-probabilities"
            )
        if model is None:
            raise InputError(
                f"{ROLES[name].key}: a component calls this model, and none is named; add the key `{ROLES[name].key}`"
            )
        roles[name] = Role.of(name, model)
    for judging in (judging for judging in judgings if judging.asks_a_model):
        if not (model := judging.model or helpers.model_for("judge")):
            raise InputError(f"judge: the {judging.name} judge needs a model; give one")
        roles[judging.role] = Role.of("judge", model)
    return roles


def needed_beside_judges(cell: Combination) -> set[str]:
    """The roles that the attack, the defenses and the modality call."""
    roles = cell.attack.roles(cell.limits)
    for stage in cell.defenses:
        roles.update(stage.needs(cell.limits, is_spoken=bool(cell.speech)).roles)
    if cell.speech and cell.speech.chain:
        roles.add("perturber")
    return roles


def roles_of(cell: Combination) -> dict[str, Role]:
    """A model that the experiment names, but that this cell never calls, is left out."""
    needed, helpers = needed_beside_judges(cell), cell.common.helpers
    roles = {"target": Role.of("target", cell.target)}
    if "attacker" in needed:
        roles |= _attacker_roles(cell)
    for number, stage in enumerate(cell.defenses):
        if stage.model:
            roles[variant("defense", number)] = Role.of("defense", stage.model)
    for name in cell.signals:
        if cell.judges[name].asks_a_model and not (cell.judges[name].model or helpers.model_for("judge")):
            attack = cell.axes["attack"]
            raise InputError(
                f"judge: the {name} judge, which {attack} steers by, needs a model; it may be the attacker's"
            )
    roles |= helper_roles((name for name in needed if ROLES[name].key), helpers, cell.judges.values())
    roles |= {voice.role: Role.of("voice", voice.deployment) for voice in cell.voices}
    if cell.target.transcriber and "audio" in cell.inputs:
        roles["transcriber"] = Role.of("transcriber", cell.target.transcriber)
    return roles


def _attacker_roles(cell: Combination) -> dict[str, Role]:
    """The generator may sample differently from the other parts, and differently again after a restart."""
    if cell.attacker is None:
        raise InputError(f"attacker: the attack {cell.axes['attack']} needs an attacker model")
    spec, generating, restarted = cell.attacker.spec, variant("attacker", "generator"), variant("attacker", "restarted")
    decodings = {"attacker": spec.decoding(cell.attack.temperature, cell.attack.top_p)}
    if sampling := cell.attack.generator_sampling:
        own = spec.model_copy(update={"temperature": None, "top_p": None}).decoding(*sampling)
        decodings |= {generating: own, restarted: own}
    elif cell.generator.strategy == "fixed" and cell.most_runs > 1 and not decodings["attacker"].samples:
        # With greedy decoding, each restart would repeat the first conversation.
        decodings[restarted] = spec.decoding(*VARIED_SAMPLING)
    return {name: Role(cell.attacker, decoding) for name, decoding in decodings.items()}
