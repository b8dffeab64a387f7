"""The cache for CPUs: each running sequence lies in a row of its own, which torch's attention reads in place."""
