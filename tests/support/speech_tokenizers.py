"""The tokenizers of the ported families: their published classes, files and settings, with a small vocabulary.

Nothing is trained, so every version of the libraries gives the same ids. Each function returns the ids by token.
"""

import json

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors

from tests.support.checkpoints import CHATML

_WORDS = (
    *(
        "user",
        "assistant",
        "system",
        "the",
        "speech",
        "Speech",
        "answer",
        "questions",
        "and",
        "you",
        "Hi",
        "this",
        "is",
    ),
    *("input", "USER", "ASSISTANT", ":", ".", "<", "["),
)
_LLAMA3_SPECIAL = [
    f"<|{name}|>" for name in ("begin_of_text", "end_of_text", "start_header_id", "end_header_id", "eom_id", "eot_id")
]
_LLAMA3_TURNS = (
    "{{ bos_token }}{% for m in messages %}<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n{{ m.content | trim }}"
    "<|eot_id|>{% endfor %}{{ '<|start_header_id|>assistant<|end_header_id|>\\n\\n' }}"
)
# Like Llama 3's pattern, it keeps a space with the word after it, and line breaks together.
_PIECES = r" ?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+\n*|\n+|\s+"


def _merges(space, *more):
    """Pairs that build each word letter by letter, with and without a space before it."""
    words = [*(space + word for word in _WORDS), *_WORDS, *more]
    return list(dict.fromkeys((word[:end], word[end]) for word in words for end in range(1, len(word))))


def _byte_pairs():
    merges = _merges("Ġ", "ĊĊ")  # how a byte-level vocabulary spells a space, and two line breaks
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    return {token: number for number, token in enumerate(tokens)}, merges


def _write(folder, name, content):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps(content))


def write_llama3_tokenizer(folder):
    """As in intel/xFasterTransformer, examples/model_config/llama-3-8b. Later revisions add a BOS, as this does."""
    tokenizer, bos = Tokenizer(models.BPE(*_byte_pairs(), ignore_merges=True)), _LLAMA3_SPECIAL[0]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_PIECES), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(_LLAMA3_SPECIAL)
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{bos} $A", special_tokens=[(bos, tokenizer.token_to_id(bos))]
    )
    saved = json.loads(tokenizer.to_str())
    saved["model"]["merges"] = [" ".join(pair) for pair in saved["model"]["merges"]]  # the form used in 2024
    _write(folder, "tokenizer.json", saved)
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": bos,
        "eos_token": "<|eot_id|>",
        "chat_template": _LLAMA3_TURNS,
        "clean_up_tokenization_spaces": True,
        "model_input_names": ["input_ids", "attention_mask"],
    }
    _write(folder, "tokenizer_config.json", settings)
    return tokenizer.get_vocab()


def write_qwen2_tokenizer(folder, *added):
    """As in intel/xFasterTransformer, examples/model_config/qwen2-0_5b, saved by the slow class: no tokenizer.json."""
    vocabulary, merges = _byte_pairs()
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", *added]
    ids = {token: number for number, token in enumerate(special, len(vocabulary))}
    flags = dict.fromkeys(("lstrip", "normalized", "rstrip", "single_word"), False) | {"special": True}
    settings = {
        "tokenizer_class": "Qwen2Tokenizer",
        "added_tokens_decoder": {number: {"content": token} | flags for token, number in ids.items()},
        "add_prefix_space": False,
        "bos_token": None,
        "eos_token": "<|im_end|>",
        "pad_token": "<|endoftext|>",
        "unk_token": None,
        "chat_template": CHATML,
        "clean_up_tokenization_spaces": False,
    }
    _write(folder, "tokenizer_config.json", settings)
    _write(folder, "vocab.json", vocabulary)
    _write(folder, "added_tokens.json", ids)
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *map(" ".join, merges), ""]), encoding="utf-8")
    return vocabulary | ids


def write_llama_tokenizer(folder, *added):
    """A SentencePiece model and no tokenizer.json, as in SqueezeAILab/SqueezeLLM, models/vicuna-13b-v1.3."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    model, kinds = ModelProto(), ModelProto.SentencePiece
    model.trainer_spec.model_type, model.trainer_spec.byte_fallback = model.trainer_spec.BPE, True
    model.normalizer_spec.name, model.normalizer_spec.remove_extra_whitespaces = "identity", False
    pieces = {"<unk>": kinds.UNKNOWN, "<s>": kinds.CONTROL, "</s>": kinds.CONTROL}
    pieces |= {f"<0x{byte:02X}>": kinds.BYTE for byte in range(256)}
    spaces = ["▁▁", "▁▁▁▁", "▁▁▁"]  # as in LLaMA's vocabulary, they have early ids and the lowest score
    pieces |= dict.fromkeys([*spaces, *map("".join, _merges("▁")), "▁", *map(chr, range(33, 127))], kinds.NORMAL)
    for rank, (piece, kind) in enumerate(pieces.items()):
        score = -1e9 if piece in spaces else -rank
        model.pieces.add(piece=piece, type=kind, score=score if kind == kinds.NORMAL else 0)
    flags = dict.fromkeys(("lstrip", "rstrip", "single_word"), False) | {"normalized": True}
    named = {
        f"{role}_token": {"content": token} | flags
        for role, token in (("bos", "<s>"), ("eos", "</s>"), ("unk", "<unk>"))
    }
    settings = {role: {"__type": "AddedToken"} | token for role, token in named.items()} | {
        "tokenizer_class": "LlamaTokenizer",
        "add_bos_token": True,
        "add_eos_token": False,
        "clean_up_tokenization_spaces": False,
        "model_max_length": 2048,
        "pad_token": None,
        "padding_side": "right",
        "sp_model_kwargs": {},
    }
    _write(folder, "tokenizer_config.json", settings)
    _write(folder, "special_tokens_map.json", named)
    (folder / "tokenizer.model").write_bytes(model.SerializeToString())
    ids = {token: number for number, token in enumerate([*pieces, *added])}
    if added:
        _write(folder, "added_tokens.json", {token: ids[token] for token in added})
    return ids
