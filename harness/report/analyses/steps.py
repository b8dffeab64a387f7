"""Success and over-refusal through a training, for a run whose targets are a sweep of checkpoints."""

import re
from collections.abc import Hashable
from typing import Any

from harness.common.errors import InputError
from harness.report.measures.reader import CellGroup
from harness.report.measures.results import Results
from harness.report.tables.rates import rates_table
from harness.report.tables.table import Rows, Table


def follows_a_training(run: Results) -> bool:
    """A list of whole models with no steps may be of unrelated ones, which no line should join."""
    swept = (cell.stored.checkpoints.get("target") for cell in run.cells)
    return any(own and (own.step is not None or own.varies == "adapter") for own in swept)


def step_rows(run: Results) -> Rows:
    """The rates of each checkpoint, training by training. The base is the start of every training that builds on it."""
    groups = run.groups()
    trainings: dict[Hashable, list[CellGroup]] = {}
    swept = [(group, own) for group in groups if (own := group.cells[0].stored.checkpoints.get("target"))]
    numbered = {_setting_of(group) for group, own in swept if own.step is not None}
    for group, own in swept:
        if own.step is not None or _setting_of(group) not in numbered:
            trainings.setdefault((_setting_of(group), own.training, own.unit), []).append(group)
    rows = []
    for members in trainings.values():
        rows += [row | run.rates(group) for group, row in _course(members, groups)]
    return rows


def _setting_of(group: CellGroup) -> Hashable:
    others = tuple(label for axis, label in group.axes.items() if axis != "target")
    return group.cells[0].stored.apart_from_checkpoint("target"), others


def _course(members: list[CellGroup], groups: list[CellGroup]) -> list[tuple[CellGroup, dict[str, Any]]]:
    """`members` are a training's checkpoints. They are joined by those that have no step, such as `final`."""
    first = members[0].cells[0].stored.checkpoints["target"]
    steps = [each.cells[0].stored.checkpoints["target"].step for each in members]
    setting, name = _setting_of(members[0]), _name_of(members, first.step)
    bases, others = [], []
    for group in (each for each in groups if _setting_of(each) == setting):
        stored = group.cells[0].stored
        own = stored.checkpoints.get("target")
        if first.varies == "adapter" and "adapter" not in stored.definition["target"]:
            bases.append((group, None if 0 in steps or (first.step is None and members[1:]) else 0))
        elif own and (group in members or (own.step is None and own.training in (None, first.training))):
            others.append((group, own.step))
    return [(group, {"training": name, "step": step, "unit": first.unit}) for group, step in bases + others]


def _name_of(members: list[CellGroup], step: int | None) -> str:
    """The first label with a star for its step, such as sft/checkpoint-*."""
    label = str(members[0].axes["target"])
    if step is None:
        return f"{label} to {members[-1].axes['target']}" if members[1:] else label
    stem, bracket, settings = label.partition("(")
    return re.sub(rf"(.*)(?<!\d)0*{step}(?!\d)", r"\1*", stem) + bracket + settings


def steps_table(run: Results) -> Table:
    if not (records := step_rows(run)):
        raise InputError(
            "steps needs a target whose `adapter` or `model` is a list or a pattern, and this run has none"
        )
    units = {each["unit"] for each in records} - {None}
    heading = "epoch" if units == {"epoch"} else "step"
    are_several = len({each["training"] for each in records}) > 1
    places = [
        ({"training": each["training"]} if are_several else {})
        | {heading: "" if each["step"] is None else each["step"]}
        for each in records
    ]
    return rates_table(run, records, places)
