"""Experiment files, goal files, the grid of cells, and the plan."""
