"""The options of a run, and where their values come from."""
