"""The roles in which models are called. A role's variant, such as `judge:strict`, has its own model or decoding."""

from dataclasses import dataclass

from harness.models import Decoding
from harness.models.catalog import DEFAULT_EMBEDDER, DEFAULT_TRANSCRIBER
from harness.models.clients import NO_DECODING
from harness.models.deployment import Deployment, Task


@dataclass(frozen=True)
class RoleKind:
    """A helper role has a `key`: the experiment key that names its model, once for all cells."""

    task: Task = "chat"
    key: str | None = None
    default_model: str | dict[str, str] | None = None
    writes_text: bool = False


ROLES = {
    "target": RoleKind(writes_text=True),
    "attacker": RoleKind(writes_text=True),
    "defense": RoleKind(writes_text=True),
    "voice": RoleKind("speak"),
    "transcriber": RoleKind("transcribe"),  # in front of a target that cannot hear
    "judge": RoleKind(key="judge", writes_text=True),
    "scorer": RoleKind(key="judge"),  # gives the log-probability of a text
    "embedder": RoleKind("embed", "embedder", DEFAULT_EMBEDDER),
    "checker": RoleKind("transcribe", "transcriber", DEFAULT_TRANSCRIBER),  # transcribes for attacks and defenses
    "perturber": RoleKind("perturb", "perturber", {"device": "cpu"}),
}


@dataclass(frozen=True)
class Role:
    """A model, with the decoding settings that it has in one role."""

    deployment: Deployment
    decoding: Decoding

    @classmethod
    def of(cls, name: str, model: Deployment) -> "Role":
        return cls(model, model.spec.decoding() if ROLES[kind_of(name)].writes_text else NO_DECODING)


def variant(role: str, name: object) -> str:
    return f"{role}:{name}"


def kind_of(role: str) -> str:
    """The role without its variant."""
    return role.partition(":")[0]
