"""What a sentence-transformers checkpoint says about turning its token states into one vector."""

from pathlib import Path

import orjson

from harness.common.errors import InputError
from harness.models.files.checkpoint import fetch_matching, read_json

_MODES = {"mean_tokens": "mean", "mean": "mean", "cls_token": "cls", "cls": "cls", "lasttoken": "last"}
_UNDERSTOOD = ("Transformer", "Pooling", "Normalize")


class PoolingUnknown(InputError):
    """The checkpoint is not one of sentence-transformers."""


def declared_pooling(model: str, folder: Path) -> str:
    has_files = (folder / "modules.json").is_file() and any(folder.glob("*/config.json"))
    # transformers caches a model without these files. The folder of a cached model is named after its commit.
    if not has_files and not Path(model).is_absolute():
        fetch_matching(model, ["*.json"], folder.name)
    if not (folder / "modules.json").is_file():
        raise PoolingUnknown("the checkpoint does not say how it is pooled; set pooling to mean, cls, pooler or last")
    try:
        listed = orjson.loads((folder / "modules.json").read_bytes())
        modules = {module["type"].rpartition(".")[2]: module["path"] for module in listed}
        config = read_json(folder / modules["Pooling"] / "config.json")
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{folder / 'modules.json'} names no Pooling module; set pooling") from None
    if others := sorted(modules.keys() - set(_UNDERSTOOD)):
        raise InputError(f"its {others[0]} module is not supported; serve the model and use backend: openai")
    flagged = [key.removeprefix("pooling_mode_") for key, on in config.items() if on is True and "_mode_" in key]
    mode = str(config.get("pooling_mode") or "+".join(flagged))
    if mode not in _MODES:
        raise InputError(f"its pooling mode {mode!r} is not supported; serve the model and use backend: openai")
    return _MODES[mode]


def declared_window(folder: Path) -> int | None:
    path = folder / "sentence_bert_config.json"
    return read_json(path).get("max_seq_length") if path.is_file() else None
