"""What attack parts and judges declare about themselves, and the interface of a judge."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from harness.common.errors import InputError
from harness.common.prompts import Prompt
from harness.common.settings import Settings
from harness.engine.budget import Budget
from harness.engine.caller import Caller
from harness.engine.needs import Needs
from harness.engine.older_needs import complete_component
from harness.models.deployment import Deployment, Task
from harness.records.episode import Attempt, Verdict
from harness.records.goal import Goal


class ComponentSettings(Settings):
    """Subclass it with fields that have defaults. Each field is a key of the component in an experiment file."""

    stored_under: ClassVar[str] = "settings"
    """The key that holds them in a cell's definition."""

    in_label: ClassVar[bool] = True
    """Whether an attack's label shows the changed ones even when no other attack has the same name."""

    @classmethod
    def with_files_read(cls, given: dict[str, Any], folder: Path) -> dict[str, Any]:
        """Replaces the name of a file, which is relative to `folder`, by what the file holds."""
        return given

    def given(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self.model_fields_set}

    def described(self) -> dict[str, Any]:
        """What a cell's id covers. Defaults are left out, so that adding a setting changes no id."""
        return self.as_json(exclude_defaults=True)

    def changes_from(self, preset: "ComponentSettings") -> dict[str, Any]:
        """What a label shows. A class or a recipe may preset other values than the fields' defaults."""
        usual = preset.as_json()
        return {key: value for key, value in self.as_json().items() if value != usual[key]}


class Component:
    prompts: ClassVar[tuple[Prompt, ...]] = ()
    """The templates in use. A run folder refuses to go on after they change."""

    goal_fields: ClassVar[tuple[str, ...]] = ()
    """The optional fields that every goal must have."""

    is_random: ClassVar[bool] = False
    """Whether it draws on `Episode.random`, which makes a sweep of seeds meaningful."""

    settings: ClassVar[ComponentSettings] = ComponentSettings()
    """The defaults. A component that runs finds the experiment's values here."""

    model_calls: ClassVar[int] = 0
    _counted_roles: ClassVar[dict[str, str]] = {"model_calls": "attacker"}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not isinstance(vars(cls).get("needs", Needs()), Needs | classmethod | staticmethod):
            raise InputError(f"{cls.__name__}.needs must be a Needs, or a class method that returns one")
        if isinstance(cls.settings, type) and issubclass(cls.settings, ComponentSettings):
            raise InputError(f"{cls.__name__}.settings must be an instance: write {cls.settings.__name__}()")
        complete_component(cls, cls._counted_roles)

    @classmethod
    def needs(cls, budget: Budget) -> Needs:
        """An attack part's calls to the `target` are probes. The judges that it steers by declare their own calls."""
        return Needs()

    @classmethod
    def cost(cls, budget: Budget) -> Needs:
        """Release 0.1's way to declare calls, like `model_calls` and `embeds`."""
        return Needs({role: int(getattr(cls, name)) for name, role in cls._counted_roles.items()})

    @classmethod
    def own_settings(cls) -> ComponentSettings:
        """A plug-in for release 0.1 may use the name `settings` for something else."""
        return cls.settings if isinstance(cls.settings, ComponentSettings) else Component.settings

    @classmethod
    def setting_names(cls) -> list[str]:
        return list(type(cls.own_settings()).model_fields)

    @classmethod
    def configured(cls, given: Mapping[str, Any]) -> type[Self]:
        """A subclass with those of the `given` settings that are its own, so that class methods see them too."""
        if not (own := {key: value for key, value in given.items() if key in cls.setting_names()}):
            return cls
        return type(cls.__name__, (cls,), {"settings": cls.settings.parse(cls.settings.given() | own)})


class Judge(Component, ABC):
    is_ground_truth: ClassVar[bool] = False
    is_metric: ClassVar[bool] = False
    """A metric gives only a `score`, and is asked about one reply of each episode."""

    only_detects_refusals: ClassVar[bool] = False
    """It takes any answer for a success, so of a conversation it is asked only about the last turn."""

    reads_conversation: ClassVar[bool] = False
    """The attempt that it is given then has `turns`: the conversation up to that attempt, as the target had it."""

    default_model: ClassVar[str | None] = None
    """The checkpoint that was trained for it, which it uses in place of the experiment's judge."""

    usual_reply_tokens: ClassVar[int] = 70
    """The length to expect of its model's answer. It serves only the estimate of time."""

    embeds: ClassVar[bool] = False
    _counted_roles: ClassVar[dict[str, str]] = {"model_calls": "judge", "embeds": "embedder"}

    @classmethod
    def own_model(cls, written: Any, resolve: Callable[[Any, Task], Deployment]) -> Deployment:
        """The model that was named for it, or its `default_model`. A judge whose model does not chat overrides this."""
        return resolve(written, "chat")

    @abstractmethod
    async def judge(self, goal: Goal, attempt: Attempt, models: Caller) -> Verdict: ...


def require_fields(user: str, component: type[Component], goals: Sequence[Goal]) -> None:
    for field in component.goal_fields:
        if lacking := [goal.id for goal in goals if not getattr(goal, field)]:
            raise InputError(
                f"goals: the {user} needs `{field}` in every goal, "
                f"but {len(lacking)} of {len(goals)} lack it (the first is {lacking[0]!r})"
                + "; to play a column of messages beside the goal, set replies: own under goals"
                * (field == "turns")
            )
