"""Programs that the Streaming cases run, unchanged, under flowmr and under its peers."""
