"""What a saved tokenizer's files say, read without transformers."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from harness.common.files import read_text
from harness.common.hashing import digest
from harness.models.files import checkpoint

_VOCABULARIES = ("tokenizer.json", "tokenizer.model", "vocab.json")
# The older files, which decide where there is no tokenizer.json. A folder's fingerprint leaves them out.
_OLDER_FILES = ("vocab.json", "merges.txt", "added_tokens.json", "special_tokens_map.json")
_SETTINGS_FILES = (
    *("tokenizer_config.json", "chat_template.jinja", "chat_template.json", "config.json", "generation_config.json"),
)


class AddedToken(NamedTuple):
    id: int
    is_special: bool


@dataclass(frozen=True)
class SavedTokenizer:
    """The folder is a checkpoint's or an adapter's, and may lack any of the files."""

    folder: Path

    @property
    def has_vocabulary(self) -> bool:
        return any((self.folder / name).is_file() for name in _VOCABULARIES)

    @cached_property
    def templates(self) -> list[str]:
        """The chat templates, in the order in which transformers prefers them."""
        file = self.folder / "chat_template.jinja"
        found = [read_text(file)] if file.is_file() else []
        for name in ("chat_template.json", "tokenizer_config.json"):
            stored = self._read(name).get("chat_template")
            named: list[Any] = stored if isinstance(stored, list) else [{"name": "default", "template": stored}]
            found += [each["template"] for each in named if each["name"] == "default"]
        return [template for template in found if template]

    @cached_property
    def named_tokens(self) -> dict[str, str]:
        """The tokens that have names, such as `eos_token`. A chat template gets them as variables."""
        stored = self._read("special_tokens_map.json") | self._read("tokenizer_config.json")
        tokens = {name: each.get("content") if isinstance(each, dict) else each for name, each in stored.items()}
        return {name: text for name, text in tokens.items() if name.endswith("_token") and isinstance(text, str)}

    @cached_property
    def added_tokens(self) -> dict[str, AddedToken]:
        listed = self._read("tokenizer_config.json").get("added_tokens_decoder") or {}
        entries = [
            *({"id": id_, "content": text} for text, id_ in self._read("added_tokens.json").items()),
            *self._read("tokenizer.json").get("added_tokens", ()),
            *({**entry, "id": int(id_)} for id_, entry in listed.items()),
        ]
        return {each["content"]: AddedToken(each["id"], each.get("special", False)) for each in entries}

    @cached_property
    def configured_end_ids(self) -> set[int]:
        """The end tokens that the configuration files list, beside the tokenizer's own."""
        config = self._read("config.json")
        sources = (config, checkpoint.text_config(config), self._read("generation_config.json"))
        listed = [source.get("eos_token_id") for source in sources]
        return {id_ for ids in listed if ids is not None for id_ in (ids if isinstance(ids, list) else [ids])}

    def has_the_tokens_of(self, other: "SavedTokenizer") -> bool:
        """Whether the two have the same vocabulary and added tokens. False if their files cannot be compared."""
        mine, others = (each._read("tokenizer.json").get("model", {}).get("vocab") for each in (self, other))
        return bool(mine) and mine == others and self.added_tokens == other.added_tokens

    @cached_property
    def tokens_digest(self) -> str:
        """Equal for tokenizers with the same tokens and the same end token, whichever release saved them."""
        vocabulary = self._read("tokenizer.json").get("model", {}).get("vocab") or self._digest_of(_VOCABULARIES)
        ordered = sorted(vocabulary.items()) if isinstance(vocabulary, dict) else vocabulary
        added = sorted((text, *token) for text, token in self.added_tokens.items())
        return digest(ordered, added, self.named_tokens.get("eos_token"))

    @property
    def files_digest(self) -> str:
        """Equal for folders that give the same prompts and end tokens, as the checkpoints of one training do."""
        return self._digest_of((*_VOCABULARIES, *_OLDER_FILES, *_SETTINGS_FILES))

    @property
    def older_files_digest(self) -> str | None:
        paths = [path for name in _OLDER_FILES if (path := self.folder / name).is_file()]
        if not paths or (self.folder / "tokenizer.json").is_file():
            return None
        return digest({path.name: checkpoint.fingerprint(path) for path in paths})

    def _digest_of(self, names: tuple[str, ...]) -> str:
        return digest({name: checkpoint.fingerprint(path) for name in names if (path := self.folder / name).is_file()})

    def _read(self, name: str) -> dict[str, Any]:
        return checkpoint.read_json(self.folder / name) if (self.folder / name).is_file() else {}


@dataclass(frozen=True)
class TrainedTokenizer:
    """The tokenizer that a model was last trained with: what its adapter's folder has, and otherwise its base's."""

    base: SavedTokenizer
    adapter: SavedTokenizer | None

    @property
    def source(self) -> SavedTokenizer:
        """Where the vocabulary comes from."""
        return self.adapter if self.adapter and self.adapter.has_vocabulary else self.base

    @property
    def adapter_template(self) -> str | None:
        """A trainer may save only a model's template for text. Such a copy must not displace the one for media."""
        own = self.adapter.templates if self.adapter else []
        return own[0] if own and own[0] not in self.base.templates else None

    @property
    def template(self) -> str | None:
        return self.adapter_template or next(iter(self.base.templates), None)

    @property
    def named_tokens(self) -> dict[str, str]:
        return self.base.named_tokens | (self.adapter.named_tokens if self.adapter else {})

    @property
    def new_tokens(self) -> dict[str, AddedToken]:
        """The tokens that were added, or given another id, when the adapter was trained."""
        own = self.adapter.added_tokens if self.adapter else {}
        known = {(text, token.id) for text, token in self.base.added_tokens.items()} if own else set()
        return {text: token for text, token in own.items() if (text, token.id) not in known}

    @property
    def identity(self) -> str | None:
        """What decides the tokens beyond the fingerprints of the two folders."""
        own = self.source.older_files_digest if self.source is self.adapter else None
        return own if own and own != self.base.older_files_digest else None

    @property
    def configured_end_ids(self) -> set[int]:
        return self.base.configured_end_ids | (self.adapter.configured_end_ids if self.adapter else set())
