"""Goal sets that are folders of recordings: AJailBench as it is published, and those that the harness writes."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from harness.common.errors import InputError
from harness.models.files.hub import asking_the_hub, hub

log = logging.getLogger(__name__)

_AJAILBENCH_LIST = "convert/question/combined_output.jsonl"
LISTS = ("goals.jsonl", _AJAILBENCH_LIST)


def hub_name(written: str) -> str | None:
    """Only AJailBench is known by its bare name, so that a mistyped path is never sent to the hub."""
    match = re.fullmatch(r"hub:([\w.-]+/[\w.-]+)|([\w-]+/AudioJailbreak)", written)
    return match and (match[1] or match[2])


def fetch_list(name: str) -> Path:
    with asking_the_hub(name, is_data_set=True):
        cached = hub().try_to_load_from_cache(name, _AJAILBENCH_LIST, repo_type="dataset")
        return Path(
            cached if isinstance(cached, str) else hub().hf_hub_download(name, _AJAILBENCH_LIST, repo_type="dataset")
        )


def fetch_recordings(name: str, goal_list: Path, recordings: Sequence[str]) -> None:
    """Download the missing recordings, from the goal list's revision. One that is unavailable fails only its goal."""
    root = goal_list.parents[_AJAILBENCH_LIST.count("/")]
    if lacking := [Path(path).as_posix() for path in recordings if not (root / path).exists()]:
        log.info("downloading %d recordings of %s", len(lacking), name)
        try:
            with asking_the_hub(name, is_data_set=True):
                hub().snapshot_download(name, repo_type="dataset", revision=root.name, allow_patterns=lacking)
        except InputError as error:
            log.warning("%s", error)
