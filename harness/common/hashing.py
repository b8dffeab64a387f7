"""Content hashes. They are stored in run folders, so what they return must never change."""

from hashlib import blake2b

import orjson


def digest(*parts: object) -> str:
    """128 bits that identify JSON-like values, whatever the order of their keys."""
    return blake2b(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS), digest_size=16).hexdigest()


def derive_seed(*parts: object) -> int:
    """A seed of 31 bits, the widest that every OpenAI-compatible server accepts."""
    return int(digest(*parts)[:8], 16) >> 1
