"""The run folder: its manifest, the journal of calls, episode records and leases."""
