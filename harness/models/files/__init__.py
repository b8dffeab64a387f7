"""A model's files: finding them on this machine, downloading them, and reading what they declare."""
