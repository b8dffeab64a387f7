"""Turning an attack's prompts into speech, perturbing it, and checking that it still says the same."""
