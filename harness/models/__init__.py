"""Requests, replies, model settings and the backends that serve them."""

from harness.models.calls import (
    Backend,
    CallFailed,
    ContextOverflow,
    Decoding,
    Message,
    ModelUnavailable,
    Reply,
    Request,
)
from harness.models.spec import ModelSpec

__all__ = [
    "Backend",
    "CallFailed",
    "ContextOverflow",
    "Decoding",
    "Message",
    "ModelSpec",
    "ModelUnavailable",
    "Reply",
    "Request",
]
