"""Turning an attack's prompts into speech."""
