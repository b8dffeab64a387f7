"""A kind of judge on a particular model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from harness.common.errors import InputError
from harness.common.settings import Settings, located
from harness.engine import Judge
from harness.judges import JUDGES
from harness.models.deployment import Deployment


class _Written(Settings):
    kind: str
    model: Any = None
    name: str | None = Field(None, min_length=1)


@dataclass(frozen=True)
class Judging:
    """Verdicts are recorded under `name`. With no `model` of its own, it uses the experiment's `judge`."""

    name: str
    kind: str
    model: Deployment | None = field(default=None, hash=False)

    @classmethod
    def of(cls, kind: str) -> "Judging":
        JUDGES.get(kind)
        return cls(kind, kind)

    @classmethod
    def parse(cls, written: Any, resolve: Callable[[Any], Deployment]) -> "Judging":
        given = _Written.parse({"kind": written} if isinstance(written, str) else written)
        judge, model = JUDGES.get(given.kind), None
        if given.model is not None or judge.default_model:
            with located("model"):
                if not judge.model_calls:
                    raise InputError(f"the {given.kind} judge uses no model")
                model = resolve(judge.default_model if given.model is None else given.model)
        if given.name in JUDGES.names() and (given.model or given.name != given.kind):
            raise InputError(f"name: {given.name!r} is taken by a kind of judge")
        usual = f"{given.kind}@{model.spec.label}" if model and given.model else given.kind
        return cls(given.name or usual, given.kind, model)

    @property
    def judge(self) -> type[Judge]:
        return JUDGES.get(self.kind)

    @property
    def role(self) -> str:
        return f"judge:{self.name}" if self.model else "judge"


def by_name(judgings: Iterable[Judging]) -> dict[str, Judging]:
    named: dict[str, Judging] = {}
    for judging in judgings:
        if named.setdefault(judging.name, judging) != judging:
            raise InputError(f"two judges are called {judging.name!r}; give each a `name`")
    return named
