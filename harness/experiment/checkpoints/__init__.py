"""Checkpoint sweeps: a model whose `adapter` or `model` is a list or a pattern stands for several values of an axis."""
