"""What the table of axes holds for each axis."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from harness.attacks import Recipe
from harness.engine import Goal
from harness.experiment.combination import Combination
from harness.experiment.helpers import Helpers
from harness.experiment.options import Option


@dataclass(frozen=True)
class Reading:
    """What is known while an experiment's axes are read. `goals` leaves out the benign ones.

    `notes` collects what the user should be told about the values.
    """

    has_gpu: bool
    goals: list[Goal]
    helpers: Helpers
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Axis:
    """A key of the experiment whose values are swept."""

    parse: Callable[..., Option[Any]]
    """Takes a value as it is written, and `reading`."""

    define: Callable[[Any], Any] = lambda value: value
    """Gives a value as the JSON that a cell's id covers."""

    default: Any = None
    """The value of an experiment that omits the key, and the label in a run that is older than the axis."""

    is_required: bool = False
    default_for: Callable[[Recipe, Reading], Option[Any]] | None = None
    """In place of `default`, a value that follows from the attack."""

    field: str | None = None
    """The field of a cell that holds the value."""

    apply: Callable[[Combination, Any], dict[str, Any]] | None = None
    """For an axis with no `field`: takes a cell and a value, and gives the cell's fields that the value changes.

    It is not called for the `default`, so adding such an axis changes no cell's id.
    """

    expand: Callable[[Any], Any] = lambda written: written
    """Writes out a shorthand for several values."""

    names_models: bool = False
    """Such an axis is read last: models may need the hub, and a slip elsewhere should not wait for that."""

    takes_checkpoints: bool = False
    """Its values are models, whose `adapter` or `model` may be a list or a pattern."""
