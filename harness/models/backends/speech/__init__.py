"""The backends that speak, transcribe and perturb clips."""
