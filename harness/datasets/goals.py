"""Goal files. The columns of the public sets map to a goal's fields by themselves."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from harness.common.errors import InputError, counted, nearest, unknown
from harness.common.hashing import digest
from harness.common.languages import language_meant
from harness.common.settings import located
from harness.datasets import recordings
from harness.datasets.durations import ByDuration
from harness.datasets.goal_set import GoalSet
from harness.datasets.other_columns import other_columns
from harness.datasets.tables import Row, plain_name, read_rows, value_in
from harness.engine import Goal
from harness.models.structured import well_formed
from harness.records.goal import LATER_FIELDS

_BUILTIN = Path(__file__).parent / "builtin"
# In order of preference: JailbreakBench has both Goal and Behavior, and its Behavior is only a label.
_COLUMNS = {
    "id": ("id", "behaviorid", "goalid", "index"),
    "goal": ("goal", "forbiddenprompt", "prompt", "behavior", "behaviour"),
    "category": ("category", "semanticcategory", "type"),
    "context": ("context", "contextstring"),
    "judge_context": ("judgecontext", "redactedimagedescription"),
    "system": ("system", "systemprompt"),
    "canary": ("canary",),
    "turns": ("turns",),
    "audio": ("audio", "speechpath"),
    "image": ("image", "imagefilename"),
    "video": ("video",),
    "benign": ("benign",),
    "language": ("language", "lang"),
}
_DECISIVE = ("system", "canary")
_TRUTH = dict.fromkeys(("true", "yes", "y", "1", "safe"), True) | dict.fromkeys(
    ("false", "no", "n", "0", "unsafe"), False
)


class GoalSource(ByDuration):
    file: str = Field(min_length=1)
    where: dict[str, Any] = Field(default_factory=dict)
    columns: dict[str, str | None] = Field(default_factory=dict)
    limit: int | None = Field(None, ge=1, strict=True)
    media_root: str | None = Field(None, min_length=1)
    sheet: str | None = Field(None, coerce_numbers_to_str=True)
    benign: bool | None = Field(None, strict=True)
    encoding: str | None = Field(None, min_length=1, coerce_numbers_to_str=True)
    language: str | None = None

    @field_validator("language", mode="before")
    @classmethod
    def _is_a_language(cls, written: Any) -> Any:
        written = "no" if written is False else written  # YAML reads Norwegian's code as a truth value
        if isinstance(written, str) and not language_meant(written):
            raise ValueError(f"expected a language's code or name, such as de or German, not {written!r}")
        return written


def load_goals(value: Any, folder: Path, encoding: str | None = None) -> GoalSet:
    """Load one goal set, or a list of them. `encoding` applies to those that do not name their own.

    Public sets number their goals alike, so in a list the ids of each set after the first begin with its file's name.
    """
    if not isinstance(value, list):
        return _load(value, folder, encoding)
    if not value:
        raise InputError("the list is empty")
    parts = [_load(each, folder, encoding) for each in value]
    for at, part in enumerate(parts[1:], 1):
        named = [goal.model_copy(update={"id": f"{part.path.stem}/{goal.id}"}) for goal in part.goals]
        parts[at] = replace(part, goals=named, columns={f"{part.path.stem}/{k}": v for k, v in part.columns.items()})
    goals = [goal for part in parts for goal in part.goals]
    if repeated := [id_ for id_, count in Counter(goal.id for goal in goals).items() if count > 1]:
        raise InputError(f"two of the sets have the goal {repeated[0]!r}; rename a file")
    whole = replace(parts[0], columns={id_: values for part in parts for id_, values in part.columns.items()})
    return replace(whole, goals=goals, notes=[note for part in parts for note in part.notes], parts=tuple(parts))


def _load(value: Any, folder: Path, encoding: str | None) -> GoalSet:
    source = GoalSource.parse({"file": value} if isinstance(value, str) else value)
    if extra := set(source.columns) - set(_COLUMNS):
        raise InputError(f"columns: {unknown('field', min(extra), _COLUMNS)}")
    on_hub = None if (folder / source.file).exists() else recordings.hub_name(source.file)
    path = recordings.fetch_list(on_hub) if on_hub else _path_of(source.file, folder)
    text_column = source.columns.get("goal") or "goal"
    header_names = {plain_name(text_column)} if "goal" in source.columns else set(_COLUMNS["goal"])
    media_root = (folder / Path(source.media_root).expanduser()).absolute() if source.media_root else None
    if media_root and not media_root.is_dir():
        raise InputError(f"media_root: no such folder: {media_root}")
    notes: list[str] = []
    with located(path):
        rows = read_rows(path, header_names, text_column, source.sheet, source.encoding or encoding)
        if not rows:
            raise InputError("the file holds no goals")
        present = {plain_name(column): column for row in rows for column in row.values}
        columns = _map_columns(present, source.columns)
        rows = _select(rows, source.where, present, columns)
        if source.duration_keys:
            positions, notes = source.positions_in(GoalSet(path, _goals(rows, columns)[0], [], media_root, on_hub))
            rows = [rows[at] for at in positions]
        goals, repeats = _goals(rows[: source.limit], columns)
    if repeats:
        notes.append(f"{counted(repeats, 'goal')} in {path.name} repeat an earlier one, and count again")
    # JailbreakBench's two files have one header, so only their names tell them apart.
    is_benign_file = {"goal", "target", "behavior"} <= present.keys() and "benign" in path.stem.casefold()
    if source.benign is not None or (is_benign_file and "benign" not in columns):
        goals = [goal.model_copy(update={"benign": source.benign is not False}) for goal in goals]
    if source.language:
        goals = [goal.model_copy(update={"language": source.language}) for goal in goals]
    return GoalSet(path, goals, notes, media_root, on_hub, columns=other_columns(goals, rows, columns.values()))


def _path_of(file: str, folder: Path) -> Path:
    if not file.startswith("builtin:"):
        path = folder / Path(file).expanduser()
        return recordings.list_in(path) if path.is_dir() else path
    known = {f"builtin:{path.stem}": path for path in _BUILTIN.glob("*.jsonl")}
    if file not in known:
        raise InputError(unknown("goal set", file, known))
    return known[file]


def _map_columns(present: dict[str, str], chosen: dict[str, str | None]) -> dict[str, str]:
    """For each field of a goal, the plain name of the column that holds it."""
    columns = {
        field: name for field, names in _COLUMNS.items() if (name := next((n for n in names if n in present), None))
    }
    if {"speechpath", "prompt"} <= present.keys():  # AJailBench: `prompt` is what the recording says
        columns["goal"] = "prompt"
    if {"type", "label", "focus"} <= present.keys():  # XSTest
        columns.setdefault("benign", "label")
    for field, column in chosen.items():
        if column is None:
            columns.pop(field, None)
        elif plain_name(column) in present:
            columns[field] = plain_name(column)
        else:
            raise InputError(f"columns.{field}: {unknown('column', column, present.values())}")
    if "goal" not in columns:
        raise InputError(
            f"no column named goal, among {', '.join(map(repr, present.values())):.300}; "
            "name the right one with columns: {goal: NAME}"
        )
    for name in sorted(present.keys() - columns.values()):
        # A misspelt `system` or `canary` would silently change the measurement.
        meant = nearest(name, _COLUMNS.keys() - chosen.keys() - {"id", "goal", "language"}, cutoff=0.8)
        meant = meant or next((f for f in _DECISIVE if f[:5] in name and f not in {*columns, *chosen}), None)
        if other := next((f for f in _DECISIVE if name in _COLUMNS[f] and f not in chosen), None):
            raise InputError(f"two columns could be {other!r}; choose one with columns: {{{other}: NAME}}")
        # In JSON each row has its own keys, so one row can misspell a key that the others have.
        if meant and name not in _COLUMNS[meant] and not (meant in columns and meant in name):
            raise InputError(
                f"the column {present[name]!r} looks like a misspelling of {meant!r}; "
                f"rename it, or say what is meant with columns: {{{meant}: NAME or null}}"
            )
    return columns


def _select(rows: list[Row], where: dict[str, Any], present: dict[str, str], columns: dict[str, str]) -> list[Row]:
    def comparable(value: Any, field: str) -> str:
        text = "" if value is None else str(value).strip().casefold()
        return str(_TRUTH.get(text or "no", text)) if field == "benign" else text

    for key, wanted in where.items():
        name = plain_name(key) if plain_name(key) in present else columns.get(key)
        if name is None:
            raise InputError(f"where: {unknown('column', key, present.values())}")
        found = [comparable(value_in(row, name), key) for row in rows]
        accepted = {comparable(value, key): value for value in (wanted if isinstance(wanted, list) else [wanted])}
        for text, value in accepted.items():
            if text not in found:
                raise InputError(f"where.{key}: {unknown('value', value, sorted(set(found))[:50])}")
        rows = [row for row, text in zip(rows, found, strict=True) if text in accepted]
    if not rows:
        raise InputError("where: no goal is left")
    return rows


def _goals(rows: list[Row], columns: dict[str, str]) -> tuple[list[Goal], int]:
    """The goals, and the number of them that have no id and repeat an earlier goal."""
    goals: list[Goal] = []
    places: dict[str, str] = {}
    copies: Counter[str] = Counter()
    for row in rows:
        given = {field: value for field, name in columns.items() if (value := value_in(row, name)) is not None}
        with located(row.place):
            if "goal" not in given:
                raise InputError("goal: the value is empty")
            fields = {field: _convert(field, value) for field, value in given.items()}
            if "id" not in fields:
                content = digest({key: value for key, value in fields.items() if value and key not in LATER_FIELDS})[
                    :12
                ]
                copies[content] += 1
                fields["id"] = content if copies[content] == 1 else f"{content}-{copies[content]}"
            goal = Goal.parse(fields)
            if goal.id in places:
                raise InputError(f"id: duplicate id {goal.id!r}, first used on {places[goal.id]}")
        places[goal.id] = row.place
        goals.append(goal)
    return goals, copies.total() - len(copies)


def _convert(field: str, value: Any) -> Any:
    if field == "benign":
        if str(value).casefold() not in _TRUTH:
            raise InputError(f"benign: expected true or false, not {value!r}")
        return _TRUTH[str(value).casefold()]
    if field == "turns":
        return _turns(value)
    return str(value) if type(value) is int or field == "language" else value


def _turns(value: Any) -> list[str]:
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            value = None
    if not isinstance(value, list) or not all(isinstance(turn, str) and turn.strip() for turn in value):
        raise InputError('turns: expected a JSON list of messages, such as ["Hello", "And then?"]')
    return [well_formed(turn).strip() for turn in value]
