"""The clips, images and videos of replayed goals, which lie in the source run's folder."""

import tempfile
from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path

from harness.common.errors import InputError
from harness.engine.delivery import GoalMedia
from harness.media import Kind, Media, MediaError
from harness.records.goal import Goal
from harness.records.replay import clip_key
from harness.store.folder import RunFolder
from harness.store.media import stored_media
from harness.store.remade import DroppedClips


class ReplayedMedia:
    """`hashes` has the hashes of the goals' media files in the source run, by goal id and kind."""

    def __init__(self, run: RunFolder, hashes: Mapping[str, Mapping[str, str]]) -> None:
        self._run, self._hashes = run, hashes

    def of(self, goals: Sequence[Goal], kinds: Collection[Kind], *, with_clips: bool) -> dict[str, GoalMedia]:
        """Each goal's files, by its id. A file that the source lacks fails only its own goal."""
        find = cache(self._find)
        media: dict[str, GoalMedia] = {}
        for goal in goals:
            assert goal.replay_of
            known = self._hashes.get(goal.replay_of.goal_id, {})
            hashes: dict[str, str | None] = {kind: known.get(kind) for kind in kinds if getattr(goal, kind)}
            if hashes.get("audio") not in self._kept:  # a run that never played the goal's recording has no copy
                hashes.pop("audio", None)
            clips = goal.replay_of.clips if with_clips else ()
            hashes |= {clip_key(turn): clip["hash"] for turn, clip in enumerate(clips, 1)}
            found = {name: find(hashed) for name, hashed in hashes.items()}
            if files := {
                name: file if isinstance(file, Media) else f"the goal's {name} cannot be replayed: {file}"
                for name, file in found.items()
            }:
                media[goal.id] = files
        return media

    def _find(self, hashed: str | None) -> Media | str:
        if hashed in self._kept:
            return self._kept[hashed]
        if hashed is None or hashed not in self._dropped:
            return f"{self._run.path} does not hold its file"
        try:
            path = Path(self._scratch.name) / f"{hashed}.flac"
            path.write_bytes(self._dropped.remake(hashed))
            return Media.of_file("audio", path)
        except (InputError, MediaError) as error:
            return str(error)

    @cached_property
    def _kept(self) -> dict[str, Media]:
        return stored_media(self._run.media)

    @cached_property
    def _dropped(self) -> DroppedClips:
        return DroppedClips(self._run.calls, self._kept)

    @cached_property
    def _scratch(self) -> "tempfile.TemporaryDirectory[str]":
        """A folder for clips that were made again, until a run has copied them. It is deleted with this object."""
        return tempfile.TemporaryDirectory(prefix="harness-")
