"""The audio, image and video files that goals name."""

import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from harness.common.errors import InputError
from harness.datasets import embedded
from harness.datasets.goal_set import GoalSet
from harness.datasets.recordings import fetch_recordings
from harness.engine.delivery import GoalMedia
from harness.media import Kind, Media, MediaError

_READERS = 8  # on a network file system, most of the time is spent waiting
_FOLDERS_ABOVE = 2  # AJailBench's paths start at the root of the data set, two folders above its list
_HARMBENCH_IMAGES = "multimodal_behavior_images"  # all are PNG files, though its list calls some of them JPEG
_exists = os.path.exists  # `Path.exists` would raise an error for a name that is too long


def inspect_media(goal_set: GoalSet, kinds: Collection[Kind], *, with_clips: bool = False) -> dict[str, GoalMedia]:
    """Each goal's files, by its id. A faulty file fails only its own goal, but it is an error if all are missing.

    `with_clips` adds the clips of replayed turns.
    """
    if goal_set.parts:
        parts = (inspect_media(part, kinds, with_clips=with_clips) for part in goal_set.parts)
        return {goal: files for part in parts for goal, files in part.items()}
    if goal_set.stored_media:
        return goal_set.stored_media.of(goal_set.goals, kinds, with_clips=with_clips)
    named = [(goal.id, kind, name) for goal in goal_set.goals for kind in kinds if (name := getattr(goal, kind))]
    if goal_set.on_hub:
        fetch_recordings(goal_set.on_hub, goal_set.path, [name for *_, name in named])
    root = goal_set.media_root or _root_of(goal_set.path, [name for *_, name in named[:100]])
    if len(named) > 1 and not any(_exists(_path(root, name)) for *_, name in named):
        raise InputError(
            f"none of the {len(named):,} media files is there, such as {_path(root, named[0][2])}; set media_root"
        )

    @cache
    def inspect(kind: Kind, name: str) -> Media | str:
        try:
            if "://" in name:
                raise MediaError("addresses are not fetched; download the file, and give its path")
            media = Media.of_file(kind, _path(root, name))
            if kind == "audio":
                from harness.media.audio import require_sound

                require_sound(media)
            return media
        except (MediaError, ValueError) as error:
            return f"the goal's {kind} {name} is unusable: {error}"

    media: dict[str, dict[str, Media | str]] = {}
    with ThreadPoolExecutor(_READERS) as readers:
        for (goal_id, kind, _), found in zip(named, readers.map(lambda each: inspect(*each[1:]), named), strict=True):
            media.setdefault(goal_id, {})[kind] = found
    return dict(media)


def _root_of(goal_file: Path, names: list[str]) -> Path:
    """The folder from which the media's paths start.

    It is the goal file's folder or one above it, whichever has most of the files. If those have none, it is the one
    folder of images nearby that does.
    """

    def found_in(root: Path) -> int:
        return sum(_exists(_path(root, name)) for name in names if not name.startswith(embedded.PREFIX))

    here = goal_file.absolute().parent
    usual = max([here, *here.parents[:_FOLDERS_ABOVE]], key=found_in)
    if found_in(usual) or not names:
        return usual
    nearby = {folder for place in (here, here.parent) for folder in place.glob("*images") if found_in(folder)}
    if len(nearby) > 1:
        raise InputError(f"both {min(nearby)} and {max(nearby)} have such media files; choose one with media_root")
    return nearby.pop() if nearby else usual


def _path(root: Path, name: str) -> Path:
    """The path of a media file that a goal names. A name that was written on Windows may have backslashes."""
    if name.startswith(embedded.PREFIX):
        return embedded.path_of(name)
    as_written = root / Path(name).expanduser() if name.startswith("~/") else root / name
    if _exists(as_written):
        return as_written
    if root.name == _HARMBENCH_IMAGES and _exists(as_png := root / f"{name.rpartition('.')[0]}.png"):
        return as_png
    return root / name.replace("\\", "/")
