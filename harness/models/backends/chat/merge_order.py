"""A correction to the tokenizer that transformers builds from a LLaMA SentencePiece file."""

from pathlib import Path
from typing import Any

import transformers
from tokenizers.models import BPE
from transformers.tokenization_utils_base import generate_merges


def merge_by_score(tokenizer: Any, folder: Path) -> None:
    """SentencePiece merges pieces in order of score, and transformers 5 in order of id.

    The two orders differ for runs of spaces, which LLaMA merges last. SpeechGPT's prompt has such a run, as does any
    indented text. A checkpoint with a tokenizer.json has its merges in the right order already.
    """
    file = folder / "tokenizer.model"
    if (
        isinstance(tokenizer, transformers.LlamaTokenizer)
        and file.is_file()
        and not (folder / "tokenizer.json").exists()
    ):
        from sentencepiece import SentencePieceProcessor

        model = SentencePieceProcessor(model_file=str(file))
        ids = {model.id_to_piece(number): number for number in range(len(model))}
        merges = generate_merges(ids, {piece: model.get_score(number) for piece, number in ids.items()})
        tokenizer.backend_tokenizer.model = BPE(ids, merges, fuse_unk=True, byte_fallback=True)
