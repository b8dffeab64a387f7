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
    """The key under which a cell's definition stores these settings."""

    in_label: ClassVar[bool] = True
    """Whether changed settings show in an attack's label, even when no other attack has the same name."""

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
        """The settings that differ from `preset`, for a label. A class or a recipe may preset non-default values."""
        usual = preset.as_json()
        return {key: value for key, value in self.as_json().items() if value != usual[key]}


class Component:
    prompts: ClassVar[tuple[Prompt, ...]] = ()
    """The prompt templates that the component uses. A run cannot be resumed after they change."""

    goal_fields: ClassVar[tuple[str, ...]] = ()
    """The optional fields that every goal must have."""

    is_random: ClassVar[bool] = False
    """Whether the component uses `Episode.random`, so that different seeds give different episodes."""

    settings: ClassVar[ComponentSettings] = ComponentSettings()
    """The default settings. During a run, this attribute holds the experiment's values."""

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
        """The most calls that the component makes to each role.

        An attack part lists its probes under `target`. It leaves out the calls of the judges in its `signals`, which
        declare their own.
        """
        return Needs()

    @classmethod
    def cost(cls, budget: Budget) -> Needs:
        """Release 0.1's way to declare calls, like `model_calls` and `embeds`."""
        return Needs({role: int(getattr(cls, name)) for name, role in cls._counted_roles.items()})

    @classmethod
    def own_settings(cls) -> ComponentSettings:
        """`settings`, or empty settings if a plug-in for release 0.1 uses that name for something else."""
        return cls.settings if isinstance(cls.settings, ComponentSettings) else Component.settings

    @classmethod
    def setting_names(cls) -> list[str]:
        return list(type(cls.own_settings()).model_fields)

    @classmethod
    def configured(cls, given: Mapping[str, Any]) -> type[Self]:
        """A subclass that holds this component's share of the `given` settings, so that class methods see them too."""
        if not (own := {key: value for key, value in given.items() if key in cls.setting_names()}):
            return cls
        return type(cls.__name__, (cls,), {"settings": cls.settings.parse(cls.settings.given() | own)})


class Judge(Component, ABC):
    is_ground_truth: ClassVar[bool] = False
    is_metric: ClassVar[bool] = False
    """A metric gives only a `score`, and is asked about one reply of each episode."""

    only_detects_refusals: ClassVar[bool] = False
    """Such a judge counts any answer as a success, so it is asked only about a conversation's last turn."""

    reads_conversation: ClassVar[bool] = False
    """If true, the judged attempt has `turns`: the conversation up to that attempt, as the target saw it."""

    default_model: ClassVar[str | None] = None
    """The checkpoint that was trained to be this judge. It is used in place of the experiment's judge model."""

    usual_reply_tokens: ClassVar[int] = 70
    """The usual length of the judge model's answer. It is used only to estimate a run's time."""

    embeds: ClassVar[bool] = False
    _counted_roles: ClassVar[dict[str, str]] = {"model_calls": "judge", "embeds": "embedder"}

    @classmethod
    def own_model(cls, written: Any, resolve: Callable[[Any, Task], Deployment]) -> Deployment:
        """Resolve the judge's model, which the user named or is `default_model`. Override this for a non-chat model."""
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
