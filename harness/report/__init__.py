"""Reading a run: rates with their intervals, tables, transcripts and exports."""
