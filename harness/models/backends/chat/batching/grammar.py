"""Decoding constrained to a JSON schema or a list of choices, through llguidance."""

import json
from typing import Any

import llguidance
import llguidance.hf

from harness.models.calls import CallFailed, Request


class Grammars:
    def __init__(self, tokenizer: Any, vocabulary: int, stop_ids: frozenset[int]) -> None:
        self._tokenizer = llguidance.hf.from_tokenizer(
            tokenizer, n_vocab=max(vocabulary, len(tokenizer)), eos_token=sorted(stop_ids)
        )

    def constraint_for(self, request: Request) -> llguidance.LLMatcher:
        if request.schema is not None:
            # Free whitespace lets a weak model spend its whole reply on blank lines.
            grammar = llguidance.LLMatcher.grammar_from_json_schema(
                request.schema, defaults={"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
            )
        else:
            options = " | ".join(json.dumps(choice, ensure_ascii=False) for choice in request.choices)
            grammar = llguidance.LLMatcher.grammar_from_lark(f"start: CHOICE\nCHOICE: {options}")
        matcher = llguidance.LLMatcher(self._tokenizer, grammar, log_level=0)
        if matcher.is_error():
            raise CallFailed(f"decoding cannot be constrained as asked: {matcher.get_error()}")
        return matcher
