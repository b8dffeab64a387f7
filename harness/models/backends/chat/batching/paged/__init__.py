"""The cache for GPUs: a position may lie anywhere in one pool, so sequences share prefixes without a copy."""
