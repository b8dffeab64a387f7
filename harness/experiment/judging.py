"""A kind of judge with its settings, on a particular model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from harness.common.errors import InputError
from harness.common.settings import Settings, located
from harness.engine import Budget, Judge, Needs
from harness.engine.roles import variant
from harness.experiment.options import listed, with_own_settings
from harness.judges import JUDGES
from harness.models.deployment import Deployment, Task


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
    given: dict[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def parse(cls, written: Any, resolve: Callable[[Any, Task], Deployment], folder: Path) -> "Judging":
        written = {"kind": written} if isinstance(written, str) else written
        kind = written.get("kind") if isinstance(written, dict) else None
        keys, given = with_own_settings(_Written, written, [JUDGES.get(kind)] if isinstance(kind, str) else [])
        given = JUDGES.get(keys.kind).own_settings().with_files_read(given, folder)
        judging, model = cls(keys.kind, keys.kind, None, given), None
        if keys.model is not None or judging.judge.default_model:
            with located("model"):
                if not judging.asks_a_model:
                    raise InputError(f"the {keys.kind} judge uses no model")
                model = judging.judge.own_model(
                    judging.judge.default_model if keys.model is None else keys.model, resolve
                )
        usual = f"{keys.kind}({listed(judging.settings)})" if judging.settings else keys.kind
        usual += f"@{model.spec.label}" if model and keys.model else ""
        if keys.name in JUDGES.names() and keys.name != usual:
            raise InputError(f"name: {keys.name!r} is taken by a kind of judge")
        return cls(keys.name or usual, keys.kind, model, given if judging.settings else {})

    @cached_property
    def judge(self) -> type[Judge]:
        return JUDGES.get(self.kind).configured(self.given)

    @property
    def settings(self) -> dict[str, Any]:
        """Empty if the user changed none of the judge's settings."""
        return self.judge.own_settings().changes_from(JUDGES.get(self.kind).own_settings())

    @cached_property
    def needs(self) -> Needs:
        """`judge` and `calibrate` have no budget, so a judge's `needs` always gets the default one."""
        return self.judge.needs(Budget())

    @property
    def asks_a_model(self) -> bool:
        return "judge" in self.needs.roles

    @property
    def role(self) -> str:
        return variant("judge", self.name) if self.model else "judge"


def by_name(judgings: Iterable[Judging]) -> dict[str, Judging]:
    named: dict[str, Judging] = {}
    for judging in judgings:
        if named.setdefault(judging.name, judging) != judging:
            raise InputError(f"two judges are called {judging.name!r}; give each a `name`")
    return named
