"""What a run folder stores, as types, and the rules that give an episode its outcome."""
