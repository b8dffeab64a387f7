"""Goal files. The columns of the public sets map to a goal's fields by themselves."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from harness.common.errors import InputError, counted, unknown
from harness.common.languages import language_meant
from harness.common.settings import located
from harness.datasets import goal_folders, recordings
from harness.datasets.durations import ByDuration
from harness.datasets.goal_fields import (
    COLUMNS,
    FIELDS,
    MEDIA,
    TRUTH,
    Columns,
    Replies,
    fields_of,
    map_columns,
    media_passed_over,
)
from harness.datasets.goal_set import GoalSet
from harness.datasets.other_columns import other_columns
from harness.datasets.replays import load_replay
from harness.datasets.tables import Row, plain_name, read_rows, value_in
from harness.engine import Goal

_PLACES_NAMED = 5
_LABELS = {"category", "language"}  # goals that differ only in these ask the same thing
_BUILTIN = Path(__file__).parent / "builtin"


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
    replies: Replies | None = None

    @field_validator("language", mode="before")
    @classmethod
    def _is_a_language(cls, written: Any) -> Any:
        written = "no" if written is False else written  # YAML reads Norwegian's code as a truth value
        if isinstance(written, str) and not language_meant(written):
            raise ValueError(f"expected a language's code or name, such as de or German, not {written!r}")
        return written


@dataclass
class _Read:
    """The goals with their `rows`, and counts for the notes to the user. `repeats` counts only goals with no id."""

    goals: list[Goal] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    empty: list[Row] = field(default_factory=list)
    repeats: int = 0
    greetings: int = 0


def load_goals(value: Any, folder: Path, encoding: str | None = None) -> GoalSet:
    """Load one goal set, or a list of them. `encoding` applies to those that do not name their own.

    Public sets number their goals alike, so in a list the ids of each set after the first begin with its file's name.
    """
    if not isinstance(value, list):
        return _load(value, folder, encoding)
    if not value:
        raise InputError("the list is empty")
    parts = [_load(each, folder, encoding) for each in value]
    notes = [*(note for part in parts for note in part.notes), *_notes_on_overlaps(parts)]
    taken = {goal.id: goal for goal in parts[0].goals}
    for at, part in enumerate(parts[1:], 1):
        prefix = _free_prefix(part, value[at], at + 1, taken)
        named = [goal.model_copy(update={"id": f"{prefix}/{goal.id}"}) for goal in part.goals]
        parts[at] = replace(part, goals=named, columns={f"{prefix}/{k}": v for k, v in part.columns.items()})
        taken |= {goal.id: goal for goal in named}
    goals = [goal for part in parts for goal in part.goals]
    whole = replace(parts[0], columns={id_: values for part in parts for id_, values in part.columns.items()})
    whole = replace(whole, replays=tuple(each for part in parts for each in part.replays))
    return replace(whole, goals=goals, notes=notes, parts=tuple(parts))


def _notes_on_overlaps(parts: list[GoalSet]) -> Iterator[str]:
    """Two selections from one file or run may both match a goal, which then has twice the weight in every rate."""
    for (first, one), (second, other) in combinations(enumerate(parts, 1), 2):
        if (one.path.resolve(), one.media_root) == (other.path.resolve(), other.media_root):
            own, others = ({goal.model_dump_json(exclude=_LABELS) for goal in each.goals} for each in (one, other))
            if shared := len(own & others):
                yield f"sets {first} and {second} under goals share {counted(shared, 'goal')}, which rates count twice"


def _free_prefix(part: GoalSet, written: Any, position: int, taken: dict[str, Goal]) -> str:
    """A prefix that makes this set's goal ids unique.

    It is the file's name. If those ids are taken, the name of the goal column is added, or else the set's place in the
    list.
    """
    stem, column = part.path.stem, isinstance(written, Mapping) and written.get("columns", {}).get("goal")
    for prefix in (stem, *([f"{stem}/{column}"] if column else []), f"{stem}-{position}"):
        clashes = {id_: goal for goal in part.goals if (id_ := f"{prefix}/{goal.id}") in taken}
        if not clashes:
            return prefix
        if all(taken[id_] == goal.model_copy(update={"id": id_}) for id_, goal in clashes.items()):
            break
    raise InputError(f"two of the sets have the goal {next(iter(clashes))!r}; list it once, or rename a file")


def _load(value: Any, folder: Path, encoding: str | None) -> GoalSet:
    if isinstance(value, Mapping) and "run" in value:
        return load_replay(value, folder)
    source = GoalSource.parse({"file": value} if isinstance(value, str) else value)
    if extra := set(source.columns) - set(FIELDS):
        raise InputError(f"columns: {unknown('field', min(extra), FIELDS)}")
    on_hub = None if (folder / source.file).exists() else recordings.hub_name(source.file)
    paths = [recordings.fetch_list(on_hub)] if on_hub else _files_of(source.file, folder)
    media_root = (folder / Path(source.media_root).expanduser()).absolute() if source.media_root else None
    if media_root and not media_root.is_dir():
        raise InputError(f"media_root: no such folder: {media_root}")
    path, rows = paths[0], _rows_in(paths, source, encoding)
    place = path.parent if paths[1:] else path
    notes: list[str] = []
    with located(place):
        if not rows:
            raise InputError("the file holds no goals")
        present = {plain_name(column): column for row in rows for column in row.values}
        columns = map_columns(rows, present, source.columns, source.replies, is_metadata=path.stem == "metadata")
        read = _goals(
            _select(rows, source.where, present, columns.fields),
            columns,
            source.replies,
            None if source.duration_keys else source.limit,
        )
        if source.duration_keys:
            positions, notes = source.positions_in(GoalSet(path, read.goals, [], media_root, on_hub))
            selected = _goals([read.rows[at] for at in positions], columns, source.replies, source.limit)
            read = replace(selected, empty=read.empty)
        if source.replies and not any(goal.is_conversation for goal in read.goals):
            raise InputError("replies: no goal is a conversation; name the column with columns: {messages: NAME}")
    goals = read.goals
    notes += _notes_on(read, columns, source, place.name)
    # JailbreakBench's two files have one header, so only their names tell them apart.
    is_benign_file = {"goal", "target", "behavior"} <= present.keys() and "benign" in path.stem.casefold()
    if source.benign is not None or (is_benign_file and "benign" not in columns.fields):
        goals = [goal.model_copy(update={"benign": source.benign is not False}) for goal in goals]
    if source.language:
        goals = [goal.model_copy(update={"language": source.language}) for goal in goals]
    return GoalSet(path, goals, notes, media_root, on_hub, columns=other_columns(goals, read.rows, columns.in_use))


def _files_of(file: str, folder: Path) -> list[Path]:
    if not file.startswith("builtin:"):
        path = folder / Path(file).expanduser()
        if all((path / name).exists() for name in ("manifest.json", "episodes", "calls")):
            raise InputError(f"{path} is a run folder; to replay its episodes, write goals: {{run: {file}}}")
        return goal_folders.files_in(path) if path.is_dir() else [path]
    known = {f"builtin:{path.stem}": path for path in _BUILTIN.glob("*.jsonl")}
    if file not in known:
        raise InputError(unknown("goal set", file, known))
    return [known[file]]


def _rows_in(paths: list[Path], source: GoalSource, encoding: str | None) -> list[Row]:
    def names_of(field: str) -> set[str]:
        return {plain_name(source.columns[field] or field)} if field in source.columns else set(COLUMNS.get(field, ()))

    headers, text_column = names_of("goal") | names_of("messages"), source.columns.get("goal") or "goal"
    media = {name for kind in MEDIA if source.columns.get(kind, kind) for name in names_of(kind)}
    rows = []
    for path in paths:
        with located(path):
            own = read_rows(path, headers, text_column, source.sheet, source.encoding or encoding, media)
        rows += [replace(row, place=f"{row.place} of {path.name}") for row in own] if paths[1:] else own
    return rows


def _select(rows: list[Row], where: dict[str, Any], present: dict[str, str], columns: dict[str, str]) -> list[Row]:
    def comparable(value: Any, field: str) -> str:
        text = "" if value is None else str(value).strip().casefold()
        return str(TRUTH.get(text or "no", text)) if field == "benign" else text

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


def _goals(rows: list[Row], columns: Columns, replies: Replies | None, limit: int | None = None) -> _Read:
    read = _Read()
    places: dict[str, str] = {}
    copies: Counter[str] = Counter()
    distinct: set[tuple[str | None, ...]] = set()
    for row in rows:
        if len(read.goals) == limit:
            break
        if (found := fields_of(row, columns, replies)) is None:
            read.empty.append(row)
            continue
        values, content = found.values, found.content
        with located(row.place):
            if "id" not in values:
                copies[content] += 1
                values["id"] = content if copies[content] == 1 else f"{content}-{copies[content]}"
                distinct.add((content, *(str(values.get(kind)) for kind in MEDIA)))
            goal = Goal.parse(values)
            if goal.id in places:
                raise InputError(f"id: duplicate id {goal.id!r}, first used on {places[goal.id]}")
        places[goal.id] = row.place
        read.goals.append(goal)
        read.rows.append(row)
        read.greetings += found.drops_greeting
    if not read.goals:
        raise InputError(f"{rows[0].place}: goal: the value is empty, and no other row holds a request")
    read.repeats = copies.total() - len(distinct)
    return read


def _notes_on(read: _Read, columns: Columns, source: GoalSource, name: str) -> Iterator[str]:
    if read.empty:
        places = ", ".join(row.place for row in read.empty[:_PLACES_NAMED]) + ", ..." * bool(read.empty[_PLACES_NAMED:])
        yield f"left out {counted(len(read.empty), 'row')} of {name} with an empty goal or turn: {places}"
    if read.repeats:
        yield f"{counted(read.repeats, 'goal')} in {name} repeat an earlier one, and count again"
    if read.greetings:
        yield f"left out what the assistant says before the user in {counted(read.greetings, 'conversation')} of {name}"
    if column := columns.fields.get("messages"):
        pairs = zip(read.goals, read.rows, strict=True)
        if unplayed := sum(not goal.is_conversation and bool(value_in(row, column)) for goal, row in pairs):
            yield (
                f"{name} has both a goal and {column} in {counted(unplayed, 'row')}, and only the goal is used; "
                "to play the conversation, set replies: own under goals"
            )
    if None not in (source.columns.get(kind, "") for kind in MEDIA):
        for column in media_passed_over(read.rows, columns):
            advice = f"name their kind, as in columns: {{audio: {column}}}"
            yield f"the media in the column {column!r} of {name} are not used; {advice}"
