"""How a report arranges a run's results, as an experiment's `report` key or a command's options give it."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from harness.common.errors import unknown
from harness.common.settings import Settings
from harness.experiment.axes import AXES

DIMENSIONS = (*AXES, "category", "measure")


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
            if name not in (known := AXES if name in self.pool else DIMENSIONS):
                raise ValueError(unknown("axis", name, known))
            if named.count(name) > 1:
                raise ValueError(f"{name} is named twice among rows, columns and pool")
        if self.against.keys() & {*self.rows, *self.pool, "category"}:
            raise ValueError("against: it must name an axis among the columns, or the measure")
        return self
