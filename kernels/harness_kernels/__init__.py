"""AJailBench's audio perturbations, for batches of clips on a CPU or a GPU."""

from harness_kernels.chain import Clip, Edit, Edited, perturb

__all__ = ["Clip", "Edit", "Edited", "perturb"]
