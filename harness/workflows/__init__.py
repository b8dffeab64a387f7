"""Work with models that is not a run: judging again, calibrating, recording speech and checking a model."""
