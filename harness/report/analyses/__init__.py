"""Questions about a whole run, each answered as plain rows or text."""
