"""Carrying out a run: its driver and workers, in one process, on Ray or under Slurm."""
