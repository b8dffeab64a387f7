"""Keeping replicas alive, and choosing one for each call. Both executors use it."""
