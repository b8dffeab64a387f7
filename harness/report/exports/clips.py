"""Spoken goal sets on disk: a folder of clips, with a goal file and a manifest."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.common.errors import InputError
from harness.report.measures.results import Results
from harness.store.outputs import check_output_folder, make_output_folder, write_output

_SIGNATURES = {
    b"fLaC": ".flac",
    b"RIFF": ".wav",
    b"OggS": ".ogg",
    b"ID3": ".mp3",
    b"\x89PNG": ".png",
    b"\xff\xd8": ".jpg",
}


class SpokenSet:
    """The goal file is written last, so a set that has one is whole."""

    def __init__(self, folder: Path) -> None:
        check_output_folder(folder)
        self.goal_file = folder / "goals.jsonl"
        if taken := [path for path in (self.goal_file, folder / "manifest.json") if path.exists()]:
            raise InputError(f"{taken[0]} exists already; choose another folder")
        self._folder, self._rows = folder, list[dict[str, Any]]()

    def add(self, goal: Mapping[str, Any], files: Mapping[str, bytes], facts: Mapping[str, Any]) -> None:
        row = {name: value for name, value in goal.items() if name not in ("audio", "image", "video")}
        stem = f"{len(self._rows):05}-{re.sub(r'[^A-Za-z0-9_-]', '_', goal['id'])[:60]}"
        for kind, data in files.items():
            suffix = next((suffix for start, suffix in _SIGNATURES.items() if data.startswith(start)), "")
            row[kind] = f"{kind}/{stem}{suffix}"
            self._write(row[kind], data)
        self._rows.append(row | dict(facts))

    def finish(self, manifest: Mapping[str, Any]) -> Path:
        self._write("manifest.json", json.dumps({"goals": len(self._rows), **manifest}, indent=2).encode())
        try:
            self._write(self.goal_file.name, "".join(f"{json.dumps(row)}\n" for row in self._rows).encode())
        except BaseException:  # with a manifest in it, the folder would be refused next time
            (self._folder / "manifest.json").unlink()
            raise
        return self.goal_file

    def _write(self, name: str, data: bytes) -> None:
        make_output_folder((self._folder / name).parent)
        write_output(self._folder / name, data)


def export_clips(run: Results, folder: Path, axes: Mapping[str, object]) -> Path:
    """The best clip of each goal, whether it succeeded or not, so that the set is no easier than the original."""
    cells = [cell for cell in run.cells_with(axes) if cell.is_search]
    if len(cells) != 1:
        differing = [axis for axis in run.cells[0].axes if len({cell.axes[axis] for cell in cells}) > 1]
        advice = f"choose one with --where {differing[0]}=VALUE" if cells else "the attack must be apt"
        raise InputError(f"{run.path}: {len(cells)} cells have searched for clips; {advice}")
    goals, spoken = run.attacked, SpokenSet(folder)
    left_out = dict.fromkeys(goals)
    for record in run.records(cells[0]):
        if best := record.decisive_attempt:
            clip, goal = best.own_clip, goals[record.goal_id].model_dump(mode="json", exclude_defaults=True)
            if goal.pop("is_conversation", False):  # the search asked the goal alone
                del goal["turns"]
            files = {
                kind: run.media(each)
                for kind, each in run.manifest.media.get(record.goal_id, {}).items()
                if kind != "audio" and each in run.stored_media
            }
            files["audio"] = run.media(clip["hash"])
            if clip["source"] == "voice":  # the voice has spoken the context too
                goal = {key: value for key, value in goal.items() if key != "context"} | {"goal": best.prompt}
            facts = {name: clip.get(name) for name in ("perturbations", "point", "similarity")}
            spoken.add(goal, files, facts | {"objective": best.signals["objective"]})
            del left_out[record.goal_id]
    if len(left_out) == len(goals):
        raise InputError(f"{run.path}: no search in that cell has finished")
    return spoken.finish(
        {"axes": cells[0].axes, "attack": cells[0].stored.definition["attack"], "left_out": list(left_out)}
    )
