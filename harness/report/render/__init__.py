"""What a person reads: tables in each format, figures, the web page and transcripts."""
