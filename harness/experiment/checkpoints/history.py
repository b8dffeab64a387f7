"""A run folder follows a training, whose trainer adds checkpoints and deletes old ones."""

from collections.abc import Hashable

from harness.common.errors import InputError
from harness.common.hashing import digest
from harness.experiment.checkpoints.finding import is_numbered
from harness.records.manifest import StoredCell


def turnover(axis: str, cells: list[StoredCell], others: list[StoredCell]) -> list[StoredCell]:
    """The cells whose checkpoint the others lack, though they follow its training with the same settings.

    Such a checkpoint was deleted or is new, and so is not a replaced value.
    """
    if not (swept := [cell for cell in cells if axis in cell.checkpoints]):
        return []
    followed, labels = {_training_of(axis, each) for each in others}, {each.axes[axis] for each in others}
    return [cell for cell in swept if _training_of(axis, cell) in followed and cell.axes[axis] not in labels]


def check_same_weights(old: list[StoredCell], new: list[StoredCell]) -> None:
    """Refuse a checkpoint whose weights changed, as when a training starts again and reuses the same names."""
    for axis in {axis for cell in old for axis in cell.checkpoints}:
        stored = {(cell.axes[axis], cell.apart_from_checkpoint(axis)): cell.definition[axis] for cell in old}
        for cell in new:
            was = stored.get((cell.axes[axis], cell.apart_from_checkpoint(axis)), cell.definition[axis])
            if was != cell.definition[axis]:
                raise InputError(f"{axis}: {cell.axes[axis]} has results in this run, but its files have changed")


def with_known_steps(old: list[StoredCell], new: list[StoredCell]) -> list[StoredCell]:
    """A deleted checkpoint may live on in a copy such as `best`. It keeps its label and its step."""
    known = {
        (axis, digest(cell.definition[axis])): (cell.axes[axis], own)
        for cell in old
        for axis, own in cell.checkpoints.items()
        if is_numbered(cell.axes[axis])
    }

    def as_known(cell: StoredCell) -> StoredCell:
        axes, checkpoints = dict(cell.axes), dict(cell.checkpoints)
        for axis in (axis for axis in cell.checkpoints if not is_numbered(cell.axes[axis])):
            axes[axis], checkpoints[axis] = known.get(
                (axis, digest(cell.definition[axis])), (axes[axis], checkpoints[axis])
            )
        return cell.model_copy(update={"axes": axes, "checkpoints": checkpoints})

    return list(map(as_known, new))


def in_step_order(current: list[StoredCell], left_out: list[StoredCell]) -> list[StoredCell]:
    """The cells of deleted checkpoints keep their places among the others."""
    cells = current + left_out
    for axis in [axis for axis in ("attacker", "target") if any(cell.checkpoints for cell in cells)]:
        values: list[StoredCell] = []
        for cell in {cell.axes[axis]: cell for cell in current + left_out}.values():
            values.insert(_place(axis, cell, values), cell)
        ranks = {cell.axes[axis]: rank for rank, cell in enumerate(values)}
        cells = [cell for *_, cell in sorted((ranks[each.axes[axis]], at, each) for at, each in enumerate(cells))]
    return cells


def _training_of(axis: str, cell: StoredCell) -> Hashable:
    own = cell.checkpoints.get(axis)
    return own and (own.training, cell.apart_from_checkpoint(axis))


def _place(axis: str, cell: StoredCell, values: list[StoredCell]) -> int:
    """Before the first later checkpoint of its training, or else after the last earlier one."""
    if not (own := cell.checkpoints.get(axis)) or own.step is None:
        return len(values)
    training = _training_of(axis, cell)
    siblings = {at: each.checkpoints[axis] for at, each in enumerate(values) if _training_of(axis, each) == training}
    later = [
        at for at, each in siblings.items() if each.step is None or (each.unit == own.unit and each.step > own.step)
    ]
    return min(later, default=max(siblings, default=len(values)) + 1)
