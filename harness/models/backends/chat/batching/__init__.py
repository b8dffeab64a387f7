"""Continuous batching for transformers models: sequences join and leave a running batch at every step."""
