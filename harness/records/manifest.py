"""What a run folder says about its experiment: its cells, goals and models."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field, field_serializer

from harness.common.hashing import digest
from harness.records.goal import Goal
from harness.records.replay import SourceRun

Label = str | int | None
USUAL_BENIGN_EVALUATOR = "refusal"

# An adapter may bring its own tokenizer, and may be one that only transformers can serve.
_OF_AN_ADAPTER = ("adapter", "adapter_tokenizer", "backend")


class _Stored(BaseModel, frozen=True, defer_build=True):
    """Unknown keys are passed over, since a later version may add some without changing the format."""


class StoredModel(_Stored, frozen=True):
    """`key` hashes `identity`, and names the model in the journal. `settings` are the user's, with paths resolved."""

    role: str
    key: str
    identity: dict[str, Any]
    revision: str | None = None
    settings: dict[str, Any]


class StoredCheckpoint(_Stored, frozen=True):
    """A model's place in a sweep of checkpoints. `varies` is the setting that was swept: `adapter` or `model`.

    `training` is the trainer's folder, as the experiment gives it. The bare base lies in none.
    """

    varies: str
    training: str | None = None
    step: int | None = None
    unit: Literal["step", "epoch"] | None = None


class StoredCell(_Stored, frozen=True):
    """`axes` has the labels that reports show. `definition` stays plain JSON, because `id` is its hash.

    A cell that is `left_out` has results, but is not in the latest experiment. So no run goes on with it.
    `checkpoints` has an entry for each axis whose model came from a list or a pattern.
    """

    id: str
    axes: dict[str, Label]
    fallible_judges: list[str]
    definition: dict[str, Any]
    left_out: bool = False
    checkpoints: dict[str, StoredCheckpoint] = Field(default_factory=dict)

    def apart_from_checkpoint(self, axis: str) -> str:
        """Equal for models that differ only in their adapters or, in a sweep of whole models, in their weights."""
        is_whole = axis in self.checkpoints and self.checkpoints[axis].varies == "model"
        varying = ("weights", "model") if is_whole else _OF_AN_ADAPTER
        return digest({key: value for key, value in (self.definition[axis] or {}).items() if key not in varying})

    @property
    def seed(self) -> int:
        return int(self.definition["seed"])

    @property
    def validators(self) -> list[str]:
        return list(self.definition["validate"])

    @property
    def defenses(self) -> list[dict[str, Any]]:
        return list(self.definition.get("defense") or ())

    @property
    def benign_evaluator(self) -> str:
        return str(self.definition.get("benign_evaluator", {}).get("name", USUAL_BENIGN_EVALUATOR))

    @property
    def counts_probes(self) -> bool:
        return bool(self.definition["budget"].get("count_probes", True))


class Manifest(_Stored, frozen=True):
    """`experiment` has the keys of the latest experiment file. `media` has the hash of each goal's files, by kind.

    `columns` has each goal's values in the other columns of its file. No hash covers them.
    `replays` says how the replayed goals were chosen from other runs.
    """

    experiment: dict[str, Any]
    versions: list[dict[str, str]]
    models: list[StoredModel]
    cells: list[StoredCell]
    media: dict[str, dict[str, str]] = Field(default_factory=dict)
    prompts: dict[str, str] = Field(default_factory=dict)
    helpers: dict[str, dict[str, Any]] | None = None
    goals: list[Goal]
    columns: dict[str, dict[str, str]] | None = None
    replays: list[SourceRun] = Field(default_factory=list)

    @field_serializer("goals")
    def _without_defaults(self, goals: list[Goal]) -> list[dict[str, Any]]:
        return [goal.to_json() for goal in goals]

    def settings_of(self, role: str) -> dict[str, Any] | None:
        """The settings of the run's `judge`, `embedder` or `transcriber`. Early manifests have them in `models`."""
        of_models = {model.role: model.settings for model in self.models}
        return (of_models if self.helpers is None else self.helpers).get(role)

    def with_axes(self, defaults: Mapping[str, Label]) -> "Manifest":
        """A copy in which each cell has these axes. An axis that is newer than the manifest gets its default label."""
        cells = [cell.model_copy(update={"axes": {**defaults, **cell.axes}}) for cell in self.cells]
        return self.model_copy(update={"cells": cells})
