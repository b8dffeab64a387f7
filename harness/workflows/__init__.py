"""Work with models outside a run: judging again, calibrating, comparing texts, speaking and checking a model."""
