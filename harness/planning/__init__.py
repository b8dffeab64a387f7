"""What happens before a run starts: its plan, the checks of the machine, and the downloads."""
