"""What each published model's config.json says, in one YAML file a model, named OWNER--NAME.yaml after its hub id.

A file keeps the published key names, nesting and values. A key that the published file lacks is absent here too, so
it takes the default of the model's class. Its first comment says where the copy was read. Left out are the keys that
say nothing of the model: `_name_or_path`, `transformers_version`, and the generic defaults that old versions of
transformers wrote into every section, such as `num_beams`.
"""

import copy
from functools import cache
from pathlib import Path

import yaml

_FOLDER = Path(__file__).parent


def published_models():
    """The hub ids of the models that have a file here."""
    return sorted(path.stem.replace("--", "/") for path in _FOLDER.glob("*.yaml"))


def published_config(model):
    return copy.deepcopy(_read(model))


def shrunk_config(model, sizes, *, added=None):
    """The published config with other values for the keys in `sizes`, which is nested like the config.

    A tiny checkpoint must lack the keys that the real one lacks, so a key that is not published is refused. Where a
    default of the class is too large for a test, name that key in `added`.
    """
    config = published_config(model)
    _change(config, sizes, model, adding=False)
    _change(config, added or {}, model, adding=True)
    return config


@cache
def _read(model):
    return yaml.safe_load((_FOLDER / f"{model.replace('/', '--')}.yaml").read_text(encoding="utf-8"))


def _change(section, values, where, *, adding):
    for key, value in values.items():
        if isinstance(value, dict) and isinstance(section.get(key), dict):
            _change(section[key], value, f"{where}: {key}", adding=adding)
        elif adding and key in section:
            raise KeyError(f"{where}: {key} is published, so it belongs in `sizes` and not in `added`")
        elif not adding and key not in section:
            raise KeyError(f"{where}: {key} is not published; name it in `added` if its default must be overridden")
        else:
            section[key] = value
