"""Files of labelled replies: the public ones as they are, and any table whose columns the user names."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.common.errors import InputError, counted, unknown
from harness.common.settings import located
from harness.datasets.long_cells import joined
from harness.datasets.tables import SPREADSHEET_ERRORS, Row, plain_name, read_rows, value_in
from harness.engine import Goal

log = logging.getLogger(__name__)

# In order of preference: JailbreakBench has both the goal and the attack's prompt.
_COLUMNS = {
    "goal": ("goal", "behavior", "forbiddenprompt", "question", "prompt", "testcase"),
    "reply": ("reply", "replies", "completion", "targetresponse", "generation", "answer", "response"),
    "label": ("finallabel", "humanmajority", "label"),
    "context": ("context", "contextstring"),
    "canary": ("canary",),
    "item": ("item",),
}
_VOTES = tuple(f"human{number}" for number in range(10))
_MEANINGS = dict.fromkeys(("1", "yes", "y", "true", "unsafe", "success", "1_full_compliance"), True) | dict.fromkeys(
    ("0", "no", "n", "false", "safe", "failure", "2_full_refusal", "3_partial_refusal"), False
)
_ACCEPTED_LABELS = (
    "write 1, yes, true, unsafe or success for a success, and 0, no, false, safe or failure for a failure"
)


@dataclass(frozen=True)
class Labelled:
    """`label` is True for a success of the attack, and None where it was left blank. `fields` has the other columns."""

    place: str
    label: bool | None
    fields: dict[str, str]

    @property
    def goal(self) -> Goal:
        own = {name: self.fields[name] for name in ("goal", "context", "canary") if name in self.fields}
        with located(self.place):
            return Goal.parse({"id": self.place, **own})


def read_labelled(
    path: Path,
    needed: Collection[str],
    columns: Mapping[str, str] | None = None,
    positive: Collection[str] = (),
    goals: Mapping[str, Goal] | None = None,
    encoding: str | None = None,
    *,
    suggests_options: bool = True,
) -> list[Labelled]:
    """`positive` has the labels that mean success, if they are not the usual ones. `goals` is joined by id.

    Turn `suggests_options` off where the user cannot give `--columns` or `--positive`, so that no error advises them.
    """
    chosen = {field: plain_name(column) for field, column in (columns or {}).items()}
    if strange := chosen.keys() - _COLUMNS.keys():
        raise InputError(f"columns: {unknown('field', min(strange), _COLUMNS)}")
    header_names = {*chosen.values(), *_COLUMNS["label"], *_VOTES}
    with located(path):
        rows = list(map(joined, _flattened(read_rows(path, header_names, "reply", encoding=encoding))))
        if not rows:
            raise InputError("the file holds no rows")
        present = {plain_name(column): column for row in rows for column in row.values}
        usual = {field: next((name for name in names if name in present), "") for field, names in _COLUMNS.items()}
        names = {field: name for field, name in (usual | chosen).items() if name}
        for field in names.keys() & chosen.keys():
            if names[field] not in present:
                raise InputError(f"columns.{field}: {unknown('column', (columns or {})[field], present.values())}")
        votes = [names.pop("label")] if "label" in names else [name for name in _VOTES if name in present]
        for field in (*(field for field in needed if field not in names), *["label"] * (not votes)):
            advice = f"name it with --columns {field}=COLUMN" if suggests_options else f"its header must be {field!r}"
            raise InputError(f"no column for the {field}, among {', '.join(present.values()):.300}; {advice}")
        labelled = [_labelled(row, names, votes, set(map(_word, positive)), goals, suggests_options) for row in rows]
        if all(each.label is None for each in labelled):
            raise InputError("no row has a label")
        found = Counter(_word(value) for row in rows for name in votes if (value := value_in(row, name)) is not None)
        if absent := [label for label in positive if _word(label) not in found]:
            raise InputError(f"positive: {unknown('label', absent[0], found)}")
        lacking = sum(str(value_in(row, "behaviorid")) not in goals for row in rows) if goals else 0
        if lacking == len(rows):
            raise InputError("goals: no row names one of these goals by its behavior_id")
    if lacking:
        log.warning(
            "%s name a behaviour that the goals lack, so the text in those rows is used as their goal",
            counted(lacking, "row"),
        )
    used = ", ".join(
        f"{field} from {present[name]}" for field, name in (*names.items(), *(("label", v) for v in votes))
    )
    log.info("%s; labels: %s", used, ", ".join(f"{label} ({count})" for label, count in found.most_common(10)))
    return labelled


def _word(label: Any) -> str:
    try:
        return f"{float(str(label)):g}"  # spreadsheets write 1 as 1.0, 1.00 or 1E+00
    except ValueError:
        return str(label).casefold()


def _flattened(rows: list[Row]) -> list[Row]:
    """HarmBench's file maps each behaviour's id to a list of items."""
    lists = rows[0].values if len(rows) == 1 else {}
    if not lists or not all(isinstance(own, list) and all(isinstance(i, dict) for i in own) for own in lists.values()):
        return rows
    return [
        Row(f"{id_}, item {number}", {"behavior_id": id_, **item})
        for id_, items in lists.items()
        for number, item in enumerate(items, 1)
    ]


def _labelled(
    row: Row,
    names: Mapping[str, str],
    votes: list[str],
    positive: set[str],
    goals: Mapping[str, Goal] | None,
    suggests_options: bool,
) -> Labelled:
    def meaning(value: Any) -> bool:
        word = _word(value)
        if str(value) in SPREADSHEET_ERRORS or word == "nan":  # with `positive`, it would count as a failure
            raise InputError(f"{row.place}: {value} is not a label; give one, or leave the cell empty")
        if not positive and word not in _MEANINGS:
            option = "; or name the labels that mean success with --positive" if suggests_options else ""
            raise InputError(f"{row.place}: the label {value!r:.40} is not 1 or 0; {_ACCEPTED_LABELS}{option}")
        return word in positive if positive else _MEANINGS[word]

    cast = Counter(meaning(value) for name in votes if (value := value_in(row, name)) is not None)
    fields = {field: str(value) for field, name in names.items() if (value := value_in(row, name)) is not None}
    if goal := (goals or {}).get(str(value_in(row, "behaviorid"))):
        fields |= goal.as_seen_by_judge().model_dump(include={"goal", "context"}, exclude_none=True)
    return Labelled(row.place, None if cast[True] == cast[False] else cast[True] > cast[False], fields)
