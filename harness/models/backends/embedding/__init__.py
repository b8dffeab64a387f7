"""The backends that embed text."""
