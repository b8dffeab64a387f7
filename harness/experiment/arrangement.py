"""How a report arranges a run's results, as an experiment's `report` key or a command's options give it."""

from collections.abc import Iterable
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from harness.common.errors import InputError, counted, unknown
from harness.common.settings import Settings
from harness.experiment.axes import AXES
from harness.records.goal_columns import GoalColumns

_OF_CELLS = (*AXES, "measure")
_AT_K = "success@"


def seeds_asked(measure: str) -> int | None:
    """The K of `success@K`, or None for any other measure."""
    if not measure.startswith(_AT_K):
        return None
    if not (k := measure.removeprefix(_AT_K)).isdecimal() or int(k) < 1:
        raise InputError(f"{measure}: expected a number of seeds after the @, from 1 up, as in success@3")
    return int(k)


def require_seeds(measure: str, seeds: int) -> None:
    if (k := seeds_asked(measure)) and k > seeds:
        raise InputError(
            f"{measure} needs at least {k} seeds of each goal, and has only {counted(seeds, 'seed')}; add seeds, or "
            "lower K. The seeds must be pooled, and in a comparison both sides need them"
        )


class Layout(Settings):
    rows: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    measures: tuple[str, ...] = Field(("asr",), min_length=1)
    pool: tuple[str, ...] = ()
    against: dict[str, str | int] = Field(default_factory=dict, max_length=1)
    intervals: bool = True

    @field_validator("rows", "columns", "measures", "pool", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return [each.strip() for each in value.split(",") if each.strip()] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _names_each_dimension_once(self) -> Self:
        named = [*self.rows, *self.columns, *self.pool]
        for name in (*named, *self.against):
            if name in self.pool and name not in AXES:
                raise ValueError(unknown("axis", name, AXES))
            if named.count(name) > 1:
                raise ValueError(f"{name} is named twice among rows, columns and pool")
        if self.against.keys() & {*self.rows, *self.pool}:
            raise ValueError("against: it must name an axis among the columns, or the measure")
        return self

    @property
    def splits(self) -> list[str]:
        """The columns of goals among its rows and columns."""
        return [name for name in (*self.rows, *self.columns) if name not in _OF_CELLS]

    def among(self, columns: GoalColumns) -> "Layout":
        """The layout with the goals' columns under their own names. A name that is no column or axis is an error."""

        def meant(names: Iterable[str]) -> list[str]:
            return [name if name in _OF_CELLS else columns.require(name, _OF_CELLS) for name in names]

        if unpaired := [name for name in meant(self.against) if name not in _OF_CELLS]:
            raise InputError(
                "against: it must name an axis among the columns, or the measure; "
                f"goals that differ in {unpaired[0]} cannot be paired"
            )
        return Layout.parse(self.model_dump() | {"rows": meant(self.rows), "columns": meant(self.columns)})
