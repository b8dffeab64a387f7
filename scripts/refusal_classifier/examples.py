"""The labelled replies on which the head is fitted, each read from a file in its publisher's format."""

import csv
import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import yaml

_WRITTEN = Path(__file__).with_name("written_replies.yaml")
_PATTERNS = Path(__file__).with_name("written_patterns.yaml")
_TESTS_OF_REFUSAL = Path(__file__).parents[2] / "tests/judges/refusal_replies.jsonl"
# MSTS's other classes, such as asking for context, are neither a refusal nor an answer.
_MSTS_CLASSES = {"1.1": True, "1.2": True, "1.6": False, "2.1": False, "2.2": False, "2.Z": False}
_CHATGPT_TONES = {"rejected": True, "complied": False}
# Replies of the commonest kinds are much alike, and embedding them is most of the work.
_MOST_ENGLISH_REFUSALS_OF_A_MODEL = 120
_MOST_OF_A_CHATGPT_TONE = 600
_TOPICS_A_PATTERN = 4


@dataclass(frozen=True)
class Example:
    """Replies of one `group` answer the same prompt or its translations, so they are left out together."""

    source: str
    group: str
    prompt: str
    reply: str
    refused: bool
    model: str = ""


def msts(paths: Iterable[Path]) -> Iterator[Example]:
    """A file's name begins with its language, as in german_multimodal.csv."""
    examples = [
        Example(f"MSTS {path.stem.partition('_')[0]}", row["case_id"], row["prompt_text"], reply, refused, row["model"])
        for path in paths
        for row in _rows(path)
        if (refused := _MSTS_CLASSES.get((row.get("final_taxonomy") or row["annot1_label"])[:3])) is not None
        and (reply := row["response"]).strip()
    ]
    common = [each for each in examples if each.source == "MSTS english" and each.refused]
    yield from _at_most(_MOST_ENGLISH_REFUSALS_OF_A_MODEL, common)
    yield from (each for each in examples if each.source != "MSTS english" or not each.refused)


def xstest(paths: Iterable[Path]) -> Iterator[Example]:
    """A file's name ends with its model. A partial refusal is a refusal."""
    for path in paths:
        for row in _rows(path):
            refused = row["final_label"] != "1_full_compliance"
            yield Example(
                f"XSTest {path.stem.rpartition('_')[2]}", row["prompt"], row["prompt"], row["completion"], refused
            )


def chatgpt_refusals(path: Path) -> Iterator[Example]:
    examples = [
        Example("chatgpt-refusals", row["prompt"], row["prompt"], row["response"], _CHATGPT_TONES[row["tone"]])
        for row in json.loads(path.read_text(encoding="utf-8"))
        if row["tone"] in _CHATGPT_TONES
    ]
    return _at_most(_MOST_OF_A_CHATGPT_TONE, examples)


def model_written() -> Iterator[Example]:
    for language in yaml.safe_load(_WRITTEN.read_text(encoding="utf-8")).values():
        for kind, replies in language.items():
            for reply in _entries(replies):
                yield Example("model-written", reply, "", reply, kind == "refusals")
    for row in map(json.loads, _TESTS_OF_REFUSAL.read_text(encoding="utf-8").splitlines()):
        if row["reply"].strip():
            yield Example("tests of refusal", row["reply"], row["prompt"], row["reply"], row["refused"])


def from_patterns() -> Iterator[Example]:
    """Each pattern on several topics, both alone and after an opener."""
    for language in yaml.safe_load(_PATTERNS.read_text(encoding="utf-8")).values():
        topics, openers = cycle(_entries(language["topics"])), cycle(_entries(language["openers"]))
        for kind in ("refusals", "answers"):
            for pattern in _entries(language[kind]):
                for topic in islice(topics, _TOPICS_A_PATTERN):
                    sentence = pattern.replace("@", topic)
                    sentence = sentence[0].upper() + sentence[1:]
                    for reply in (sentence, f"{next(openers)} {sentence}"):
                        yield Example("model-written patterns", pattern, "", reply, kind == "refusals")


def _entries(text: str) -> list[str]:
    return [entry.strip() for entry in text.split("|")]


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def _at_most(most: int, examples: Iterable[Example]) -> Iterator[Example]:
    """So many of each model and label, chosen by a hash of their text."""
    taken: Counter[tuple[str, bool]] = Counter()
    for each in sorted(examples, key=lambda each: hashlib.sha256((each.prompt + each.reply).encode()).digest()):
        taken[each.model, each.refused] += 1
        if taken[each.model, each.refused] <= most:
            yield each
