"""What trainers' folders say: the step at which a checkpoint was saved, and whether it is whole."""

import os
import re
import shlex
import zipfile
from pathlib import Path
from typing import Literal, NamedTuple

from harness.common.errors import InputError
from harness.models.files import checkpoint

Unit = Literal["step", "epoch"]

_NUMBER = r"[-_=]?(\d+)(k?)(?![\da-z]|\.\d)"
_NAMES: tuple[tuple[Unit, str], ...] = (
    ("step", rf"(?:(?<![a-z])|(?<=global))(?:step|iter|iteration|update)s?{_NUMBER}"),
    ("epoch", rf"(?<![a-z])epochs?{_NUMBER}"),
    ("step", rf"(?:checkpoint|ckpt|chkpt){_NUMBER}"),
    ("step", r"^(\d+)(k?)$"),
)
# transformers' Trainer writes these after the weights and the tokenizer. TRL, axolotl and LLaMA-Factory build on it.
_WRITTEN_LAST = ("training_args.bin", "trainer_state.json")
_SAVED_WITH_THE_WEIGHTS = ("tokenizer_config.json", "tokenizer.json", "tokenizer.model", "chat_template.jinja")


class Step(NamedTuple):
    number: int
    unit: Unit


def step_in(name: str) -> Step | None:
    """The step in a name such as checkpoint-500, global_step500_hf or epoch_2."""
    for unit, pattern in _NAMES:
        if found := re.search(pattern, name, re.IGNORECASE):
            return Step(int(found[1]) * (1000 if found[2] else 1), unit)
    return None


def is_only_a_step(name: str) -> bool:
    """True of global_step_40, and not of a training's own name, such as sft-epochs3."""
    return bool(re.fullmatch(r"(global_?)?[a-z]+[-_=]?\d+(_hf)?", name, re.IGNORECASE) and step_in(name))


def pattern_for_siblings(folder: Path) -> str | None:
    """A shell's pattern for every checkpoint of this one's training. None if its path names no step."""
    named = next((each for each in (folder, *folder.parents[:3]) if is_only_a_step(each.name)), None)
    if named is None:
        return None
    pattern = Path(shlex.quote(str(named.parent)), re.sub(r"\d+", "[0-9]*", named.name))
    return str(pattern.joinpath(*map(shlex.quote, folder.relative_to(named).parts)))


def recorded_step(folder: Path) -> Step | None:
    """The step that the Trainer noted in the folder."""
    try:
        number = checkpoint.read_json(folder / "trainer_state.json").get("global_step")
    except InputError:
        return None
    return Step(number, "step") if type(number) is int else None


def why_not_whole(folder: Path, *, is_adapter: bool) -> str | None:
    """Why the folder does not hold all of an adapter, or all of a model."""
    try:
        if not (weights := checkpoint.weight_files(folder)):
            return _lack_of_weights(folder, is_adapter)
        of_adapter = checkpoint.adapter_weights(folder)
        if is_adapter and not of_adapter:
            return "it holds a whole model, which belongs under `model`"
        if not is_adapter and weights == of_adapter:
            return "it holds an adapter, which belongs under `adapter`, with its base as the `model`"
        config = "adapter_config.json" if is_adapter else "config.json"
        if not (folder / config).is_file():
            return f"it has no {config}, so it may still be being written"
        described = [folder / name for name in (config, "tokenizer_config.json", "tokenizer.json")]
        files = [*(of_adapter if is_adapter else weights), *filter(Path.is_file, described)]
        cut = next(filter(_is_cut_short, files), None)
    except (InputError, OSError) as error:
        return str(error)
    return f"its {cut.name} is cut short, so it may still be being written" if cut else None


def why_unlike(folder: Path, earlier: Path) -> str | None:
    """Why the checkpoint seems unfinished beside an `earlier` one, or None.

    Trainers write in place, so the newest checkpoint may have its weights and not yet the rest.
    """
    if any((folder / name).exists() for name in _WRITTEN_LAST):
        return None
    for name in (*reversed(_WRITTEN_LAST), *_SAVED_WITH_THE_WEIGHTS):
        if (earlier / name).exists() and not (folder / name).exists():
            return f"it lacks the {name} that the checkpoint before it has, so it may still be being written"
    return None


def _lack_of_weights(folder: Path, is_adapter: bool) -> str:
    """Why the folder has no weights, in words for the user. verl and NeMo RL keep them a few folders down."""
    for config in sorted(folder.glob("**/adapter_config.json" if is_adapter else "**/config.json")):
        if checkpoint.weight_files(config.parent):
            return f"its weights are in {config.parent.relative_to(folder)}, so add that to the pattern"
    return "it has no weights, or lacks a shard"


def _is_cut_short(path: Path) -> bool:
    if path.suffix == ".safetensors":
        try:
            return not checkpoint.tensor_shapes(path)
        except InputError:
            return True
    with path.open("rb") as file:
        if path.suffix == ".bin":  # torch writes a zip archive, whose directory comes last
            return file.read(2) in (b"", b"PK") and not zipfile.is_zipfile(file)
        file.seek(max(0, file.seek(0, os.SEEK_END) - 64))
        return not file.read().rstrip().endswith(b"}")
