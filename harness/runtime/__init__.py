"""Carrying out an experiment: placing models, scheduling episodes and sharing their calls."""
