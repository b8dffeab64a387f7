"""Defenses, by kind."""

from harness.common.registry import Registry
from harness.defenses.filter import Filter
from harness.engine import Defense

DEFENSES: Registry[type[Defense]] = Registry("defense", {"filter": Filter})

__all__ = ["DEFENSES"]
