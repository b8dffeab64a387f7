"""From an experiment file to its grid of cells, and to the manifest of its run."""
